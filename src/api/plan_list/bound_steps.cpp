#include "api/plan_list/bound_steps.hpp"

#include <utility>

namespace lamina::api {
namespace {

// Memory that a step touches, gaps included.
struct Access {
  uintptr_t first;
  uintptr_t end;
  bool writes;
};

std::vector<Access> accesses_of(const Plan& plan, const Call& call) {
  std::vector<Access> accesses;
  const auto add = [&](Address address, int64_t first, int64_t end, bool writes) {
    const auto start = reinterpret_cast<uintptr_t>(pointer_to(address));
    if (end > first) accesses.push_back({start + first, start + end, writes});
  };
  for (const Signature::Slot& slot : plan.signature.slots())
    add(call[slot.operand], slot.first_byte, slot.end_byte, slot.written());
  add(call.workspace, 0, plan.chosen.workspace_bytes, true);
  return accesses;
}

bool order_matters(const std::vector<Access>& one, const std::vector<Access>& other) {
  for (const Access& a : one) {
    for (const Access& b : other) {
      if ((a.writes || b.writes) && a.first < b.end && b.first < a.end) return true;
    }
  }
  return false;
}

bool is_same(Address a, Address b) { return a.base == b.base && a.offset == b.offset; }

}  // namespace

BoundSteps::BoundSteps(const Schedule& schedule)
    : schedule_(schedule), calls_(schedule.steps.size()) {
  size_t address_count = 0;
  for (const Step& step : schedule.steps) address_count += step.places.size();
  addresses_.resize(address_count);
}

void BoundSteps::bind(const Call& call) {
  const std::vector<Address> slots = schedule_.temporaries.addresses_in(call);
  const int64_t workspace_bytes = schedule_.temporaries.bytes();
  const bool same_workspace = workspace_ && is_same(*workspace_, call.workspace);
  workspace_ = call.workspace;
  Address* next = addresses_.data();
  for (size_t index = 0; index < calls_.size(); ++index) {
    const Step& step = schedule_.steps[index];
    const std::span own(next, step.places.size());
    bool checked = same_workspace;
    for (const auto& [slot, offset] : step.places) {
      const Address address = slot < 0 ? Address{} : slots[slot] + offset;
      checked &= is_same(std::exchange(*next++, address), address);
    }
    if (checked) continue;
    in_step(index, [&] {
      step.plan->signature.check_addresses(own);
      for (size_t i = 0; workspace_bytes > 0 && i < own.size(); ++i) {
        if (step.places[i].slot < schedule_.operand_count)
          step.plan->signature.check_apart(i, own[i], call.workspace, workspace_bytes);
      }
    });
    calls_[index] = {own, slots[step.scratch_slot], step.alpha, step.beta};
  }
}

void BoundSteps::queue(Stream& stream) const {
  for (size_t i = 0; i < calls_.size(); ++i) schedule_.steps[i].plan->executor(stream, calls_[i]);
}

// A task names only the earlier ones that it does not already wait for through another.
std::vector<GraphTask> BoundSteps::tasks() const {
  std::vector<GraphTask> tasks;
  std::vector<std::vector<Access>> accesses;
  for (size_t i = 0; i < calls_.size(); ++i) {
    const Plan& plan = *schedule_.steps[i].plan;
    accesses.push_back(accesses_of(plan, calls_[i]));
    GraphTask task{[&plan, &call = calls_[i]](Stream& stream) { plan.executor(stream, call); }, {}};
    std::vector<bool> awaited(i);
    for (size_t earlier = i; earlier-- > 0;) {
      if (!awaited[earlier]) {
        if (!order_matters(accesses[i], accesses[earlier])) continue;
        task.after.push_back(earlier);
      }
      for (const size_t before : tasks[earlier].after) awaited[before] = true;
    }
    tasks.push_back(std::move(task));
  }
  return tasks;
}

}  // namespace lamina::api
