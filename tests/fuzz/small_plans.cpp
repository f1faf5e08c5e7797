#include "fuzz/small_plans.hpp"

#include "stress/allocations.hpp"
#include "support/random.hpp"

namespace lamina::test {

std::optional<Plan> plan_of(const Device& device, const Operation& call,
                            const PlanOptions& options) {
  try {
    // Tables grow with an axis, and there is no time to fill long ones.
    const MemoryShortage shortage({.largest = 1 << 16});
    return Plan(device, call, options);
  } catch (const Error& error) {
    expect(error.status() <= LAMINA_OUT_OF_MEMORY && *error.what() != 0,
           "a refusal is the caller's to mend, and has a reason", error.what());
    return std::nullopt;
  }
}

const Memory& any_contents(Arguments& in) {
  static const std::array<Memory, 3> kinds = [] {
    Random random("contents");
    std::array<Memory, 3> all;
    for (int64_t i = 0; i < most_bytes; ++i) {
      all[0].push_back(random.integer(0x3c, 0x40));
      all[1].push_back(i % 8 == 0 ? random.integer(0, 7) : 0);  // these suit indices
      all[2].push_back(random.integer(0, 255));
    }
    return all;
  }();
  return kinds.at(in.integer(0, 2));
}

Extent extent_of(const OptionalTensor& tensor) {
  if (!tensor || tensor->count() == 0) return {};
  const lamina_tensor& view = tensor->view();
  const int64_t element = lamina_dtype_size(view.dtype);
  Extent extent{view.address.offset, view.address.offset + element};
  for (int axis = 0; axis < view.rank; ++axis) {
    const int64_t reach = (view.shape[axis] - 1) * view.strides[axis] * element;
    extent = {extent.before + std::max<int64_t>(-reach, 0), extent.bytes + std::abs(reach)};
  }
  return extent;
}

bool is_small(const Plan& plan, const Operation& call) {
  constexpr double most_flops = 3e5;
  return plan.flops() <= most_flops && plan.workspace_bytes() <= 16 * most_bytes &&
         std::ranges::all_of(call.operands(), [](const OptionalTensor& tensor) {
           return !tensor || std::max(extent_of(tensor).bytes, tensor->bytes()) <= most_bytes;
         });
}

}  // namespace lamina::test
