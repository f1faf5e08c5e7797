#include "api/plan_list/schedule.hpp"

#include <deque>
#include <map>

namespace lamina::api {
namespace {

constexpr size_t max_count = 1 << 20;            // of steps, and of operands
constexpr int64_t max_bytes = int64_t{1} << 52;  // of an offset, and of the workspace

// What the steps ask of one temporary.
struct Demand {
  int64_t first_byte;  // a multiple of the alignment
  int64_t end_byte;
  size_t last_step;
  int slot = -1;  // once it has a place

  int64_t bytes() const { return end_byte - first_byte; }
};

// By the caller's numbers.
using Demands = std::map<int64_t, Demand>;

Step read_step(const lamina_step& step) {
  const std::shared_ptr<const Plan>& plan = non_null(step.plan, "plan").shared;
  const auto slots = plan->signature.slots();
  require(step.operand_count == slots.size(), "operand_count: this plan takes ", slots.size(),
          " places, got ", step.operand_count);
  plan->check_scaling(step.alpha, step.beta);
  non_null(step.operands, "operands");
  std::vector<lamina_place> places(slots.size(), {-1, 0});
  for (size_t i = 0; i < slots.size(); ++i) {
    if (!slots[i].used()) continue;
    const auto [slot, offset] = places[i] = step.operands[i];
    require(slot >= 0, slots[i].operand.name, ": the slot must not be negative, got ", slot);
    require(offset >= -max_bytes && offset <= max_bytes, slots[i].operand.name, ": the offset ",
            offset, " is past the limit of ", max_bytes);
  }
  return {plan, std::move(places), -1, step.alpha, step.beta};
}

bool reads_old_contents(const Signature::Slot& slot, double beta) {
  return !slot.written() || slot.role == Role::state ||
         (slot.role != Role::side_output && beta != 0);
}

void add_demands(const Step& step, size_t index, int operand_count, Demands& demands) {
  const auto slots = step.plan->signature.slots();
  for (size_t i = 0; i < slots.size(); ++i) {
    const int64_t number = step.places[i].slot;
    require(number < operand_count || demands.contains(number) ||
                !reads_old_contents(slots[i], step.beta),
            slots[i].operand.name, ": reads a temporary that no earlier step has written");
  }
  for (size_t i = 0; i < slots.size(); ++i) {
    const auto [number, offset] = step.places[i];
    if (number < operand_count) continue;
    const int64_t start = offset + slots[i].first_byte;
    const int64_t first = start - floor_mod(start, Temporaries::alignment);
    const int64_t end = offset + slots[i].end_byte;
    Demand& demand = demands.try_emplace(number, Demand{first, end, index}).first->second;
    demand = {std::min(demand.first_byte, first), std::max(demand.end_byte, end), index};
  }
}

// Memory whose last use is past. Two steps that share memory cannot run side by side, so where
// steps may, the latest of it rests before it serves again.
class SpentMemory {
 public:
  SpentMemory(Temporaries& temporaries, bool steps_overlap)
      : temporaries_(temporaries), most_bytes_(steps_overlap ? 64 << 20 : 0) {}

  void add(int slot, int64_t bytes) {
    if (bytes == 0 || bytes > most_bytes_) return temporaries_.release(slot);
    resting_.push_back({slot, bytes});
    for (bytes_ += bytes; bytes_ > most_bytes_ || resting_.size() > most_blocks;
         resting_.pop_front()) {
      temporaries_.release(resting_.front().slot);
      bytes_ -= resting_.front().bytes;
    }
  }

 private:
  static constexpr size_t most_blocks = 128;
  struct Block {
    int slot;
    int64_t bytes;
  };

  Temporaries& temporaries_;
  int64_t most_bytes_;
  int64_t bytes_ = 0;
  std::deque<Block> resting_;
};

// An input temporary that ends with this step, and that the new output at that place may overwrite.
// Its memory is in cache already.
const Demand* overwritable(const Step& step, size_t index, size_t place, const Demands& demands) {
  const auto slots = step.plan->signature.slots();
  if (slots[place].role != Role::in_place_output) return nullptr;
  const Demand& wanted = demands.at(step.places[place].slot);
  for (const auto& [number, offset] : step.places) {
    const auto found = demands.find(number);
    if (found == demands.end()) continue;
    const Demand& input = found->second;
    bool fits = input.slot >= 0 && input.last_step == index &&
                input.first_byte == wanted.first_byte && input.end_byte == wanted.end_byte;
    for (size_t i = 0; fits && i < slots.size(); ++i) {
      const Operand &a = slots[i].operand, &b = slots[place].operand;
      fits = step.places[i].slot != number ||
             (step.places[i].offset == step.places[place].offset && a.dtype == b.dtype &&
              a.shape == b.shape && a.strides == b.strides);
    }
    if (fits) return &input;
  }
  return nullptr;
}

// Each temporary gets memory from its first step to its last, and a step's scratch for that step.
void place_temporaries(Schedule& schedule, Demands& demands) {
  const auto add = [&](int64_t bytes) {
    const int slot = schedule.temporaries.add(bytes);
    if (schedule.temporaries.bytes() > max_bytes) {
      fail(LAMINA_UNSUPPORTED, "steps: need more than the limit of ", max_bytes, " bytes");
    }
    return slot;
  };
  SpentMemory spent(schedule.temporaries, has_graphs(*schedule.device));
  const bool on_host = schedule.device->accelerator() == nullptr;
  for (size_t index = 0; index < schedule.steps.size(); ++index) {
    Step& step = schedule.steps[index];
    int inherited = -1;
    for (size_t i = 0; i < step.places.size(); ++i) {
      if (step.places[i].slot < schedule.operand_count) continue;
      Demand& demand = demands.at(step.places[i].slot);
      if (demand.slot >= 0) continue;
      const Demand* input = on_host ? overwritable(step, index, i, demands) : nullptr;
      demand.slot = input != nullptr ? input->slot : add(demand.bytes());
      if (input != nullptr && demand.last_step > index) inherited = demand.slot;
    }
    std::map<int, int64_t> ending;  // the bytes of each slot
    for (lamina_place& place : step.places) {
      if (place.slot < schedule.operand_count) continue;
      const Demand& demand = demands.at(place.slot);
      if (demand.last_step == index && demand.slot != inherited)
        ending[demand.slot] = demand.bytes();
      place = {demand.slot, place.offset - demand.first_byte};
    }
    step.scratch_slot = add(step.plan->chosen.workspace_bytes);
    ending[step.scratch_slot] = step.plan->chosen.workspace_bytes;
    for (const auto& [slot, bytes] : ending) spent.add(slot, bytes);
  }
}

}  // namespace

Schedule make_schedule(std::span<const lamina_step> steps, size_t operand_count) {
  require(!steps.empty() && steps.size() <= max_count, "step_count: must be from 1 to ", max_count,
          ", got ", steps.size());
  require(operand_count <= max_count, "operand_count: must be at most ", max_count, ", got ",
          operand_count);
  const int first_temporary = static_cast<int>(operand_count);
  Schedule schedule{nullptr, first_temporary, {}, Temporaries(first_temporary)};
  Demands demands;
  for (size_t index = 0; index < steps.size(); ++index) {
    in_step(index, [&] {
      const Step& step = schedule.steps.emplace_back(read_step(steps[index]));
      if (index == 0) schedule.device = step.plan->device;
      require(step.plan->device == schedule.device, "plan: is for ", step.plan->device->name(),
              ", but the first is for ", schedule.device->name());
      add_demands(step, index, first_temporary, demands);
    });
  }
  place_temporaries(schedule, demands);
  return schedule;
}

}  // namespace lamina::api
