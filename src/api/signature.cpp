#include "api/signature.hpp"

#include "api/tensors.hpp"
#include "core/error.hpp"
#include "core/overlap.hpp"
#include "device/accelerator.hpp"

namespace lamina::api {
namespace {

template <class T>
void append_bytes(std::string& key, const T* values, size_t count) {
  key.append(reinterpret_cast<const char*>(values), count * sizeof(T));
}

bool same_view(const Layout& a, const Layout& b) {
  return size_of(a.dtype) == size_of(b.dtype) && a.shape == b.shape && a.strides == b.strides;
}

auto copy_names(std::initializer_list<Parameter> parameters, const char* const* callers_names) {
  auto names = std::make_shared<std::vector<std::string>>();
  names->reserve(parameters.size());
  for (const Parameter& parameter : parameters) {
    const char* name = callers_names[names->size()];
    names->emplace_back(name != nullptr ? name : parameter.name);
  }
  return names;
}

}  // namespace

Signature::Signature(Device& device, std::initializer_list<Parameter> parameters,
                     const char* const* callers_names)
    : bases_are_handles_(device.accelerator() != nullptr &&
                         device.accelerator()->capabilities().language == Language::opencl) {
  slots_.reserve(parameters.size());
  if (callers_names != nullptr) callers_names_ = copy_names(parameters, callers_names);
  for (const auto& [own_name, tensor, role] : parameters) {
    const int index = static_cast<int>(slots_.size());
    const char* name = callers_names_ ? (*callers_names_)[index].c_str() : own_name;
    Slot& slot = slots_.emplace_back(Slot{{}, role});
    if (tensor == nullptr && !slot.required()) continue;

    Operand& operand = slot.operand = read_tensor(tensor, name, index);
    if (operand.empty()) continue;
    const int size = static_cast<int>(size_of(operand.dtype));
    operand.alignment = alignment_of(tensor->address);
    require(operand.alignment >= size, name, ": the address is not a multiple of ", size,
            ", the size of ", operand.dtype);
    // The CPU kernels take any alignment, so their plans need not tell addresses apart.
    if (device.accelerator() == nullptr) operand.alignment = size;
    require(!slot.written() || !may_overlap_itself(operand), name, ": the strides ",
            operand.strides, " of the shape ", operand.shape, " let elements of an output overlap");
    const Reach reach = operand.reach();
    slot.first_byte = reach.lowest * size;
    slot.end_byte = (reach.highest + 1) * size;
  }
}

bool Signature::has_empty_operand() const {
  return std::ranges::any_of(slots_, [](const Slot& slot) { return slot.operand && !slot.used(); });
}

std::vector<Operand> Signature::used_as(std::initializer_list<Role> roles) const {
  std::vector<Operand> operands;
  for (const Slot& slot : slots_) {
    if (slot.used() && std::ranges::count(roles, slot.role) > 0) operands.push_back(slot.operand);
  }
  return operands;
}

double Signature::bytes() const {
  double bytes = 0;
  for (const Slot& slot : slots_) {
    bytes += static_cast<double>(std::min(slot.operand.bytes(), slot.end_byte - slot.first_byte));
  }
  return bytes;
}

void Signature::append_to_key(std::string& key) const {
  for (const Slot& slot : slots_) {
    const Operand& operand = slot.operand;
    const std::array heading = {operand.slot, static_cast<int>(operand.dtype), operand.rank(),
                                operand.alignment};
    append_bytes(key, heading.data(), heading.size());
    append_bytes(key, operand.shape.begin(), operand.rank());
    append_bytes(key, operand.strides.begin(), operand.rank());
    key.append(operand.name).push_back('\0');
  }
}

std::string Signature::describe() const {
  std::string text;
  for (const Slot& slot : slots_) {
    if (slot.operand)
      text += concat(text.empty() ? "" : ", ", slot.operand.name, " ", slot.operand);
  }
  return text;
}

int Signature::alignment_of(Address address) const {
  if (bases_are_handles_) address.base = nullptr;
  const uintptr_t bits = reinterpret_cast<uintptr_t>(pointer_to(address)) | max_alignment;
  return static_cast<int>(bits & -bits);
}

bool Signature::collide(const Slot& a, Address address_a, const Slot& b, Address address_b) const {
  if (bases_are_handles_ && address_a.base != address_b.base) return false;
  const auto distance = static_cast<int64_t>(reinterpret_cast<uintptr_t>(pointer_to(address_b)) -
                                             reinterpret_cast<uintptr_t>(pointer_to(address_a)));
  if (distance >= a.end_byte - b.first_byte || distance <= a.first_byte - b.end_byte) return false;
  if (a.role == Role::in_place_output && !b.written() && distance == 0 &&
      same_view(a.operand, b.operand)) {
    return false;
  }
  return may_overlap(a.operand, b.operand, distance);
}

void Signature::check_addresses(std::span<const Address> addresses) const {
  require(addresses.size() == slots_.size(), "operand_count: this plan takes ", slots_.size(),
          " addresses, got ", addresses.size());
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (!slots_[i].used()) continue;
    const Operand& operand = slots_[i].operand;
    require(addresses[i].base != nullptr, operand.name, ": the address is NULL");
    require(alignment_of(addresses[i]) >= operand.alignment, operand.name,
            ": the plan was made for an address aligned to ", operand.alignment, " bytes");
    for (size_t j = 0; slots_[i].written() && j < slots_.size(); ++j) {
      if (j == i || !slots_[j].used()) continue;
      require(!collide(slots_[i], addresses[i], slots_[j], addresses[j]), operand.name,
              ": overlaps ", slots_[j].operand.name);
    }
  }
}

void Signature::check_workspace(const lamina_workspace& workspace, int64_t needed) const {
  require(workspace.bytes >= needed, "workspace: this plan needs ", needed, " bytes, got ",
          workspace.bytes);
  require(workspace.address.base != nullptr, "workspace: the address is NULL");
  require(alignment_of(workspace.address) == max_alignment, "workspace: must be aligned to ",
          max_alignment, " bytes");
}

void Signature::check_apart(size_t slot, Address address, Address workspace, int64_t bytes) const {
  if (!slots_[slot].used()) return;
  const Slot scratch{{Layout::packed(DType::uint8, {bytes})}, Role::output, 0, bytes};
  require(!collide(scratch, workspace, slots_[slot], address), "workspace: overlaps ",
          slots_[slot].operand.name);
}

}  // namespace lamina::api
