// A list of plans gives the bits of its steps run one by one, however its temporaries come and go.
// A spoilt list is refused with a reason, or stays inside its workspace.
#include "fuzz/small_plans.hpp"

namespace lamina::test {
namespace {

struct Step {
  Plan plan;
  std::vector<lamina_place> places;
  Scaling scaling{};
};

// Each tensor of each call has a slot of the caller's.
struct Program {
  std::vector<Step> steps;
  std::vector<Memory> slots;
};

Program any_program(Arguments& in, const Device& device) {
  Program program;
  for (int64_t tries = in.integer(1, 6); tries > 0; --tries) {
    const Operation call = any_call(in);
    const std::optional<Plan> plan = plan_of(device, call, {});
    if (!plan || !is_small(*plan, call)) continue;
    Step& step = program.steps.emplace_back(Step{*plan, {}});
    const Memory& values = any_contents(in);
    for (const OptionalTensor& operand : call.operands()) {
      const Extent extent = extent_of(operand);
      step.places.push_back({std::ssize(program.slots), extent.before});
      program.slots.emplace_back(values.begin(), values.begin() + extent.bytes);
    }
  }
  return program;
}

std::vector<lamina_address> addresses_of(std::vector<Memory>& slots) {
  std::vector<lamina_address> addresses;
  addresses.reserve(slots.size());
  for (Memory& memory : slots) addresses.push_back({memory.data(), 0});
  return addresses;
}

std::vector<Memory> one_by_one(Program program, const Stream& stream) {
  for (const Step& step : program.steps) {
    std::vector<lamina_address> addresses;
    addresses.reserve(step.places.size());
    for (const auto [slot, offset] : step.places)
      addresses.push_back({program.slots[slot].data(), offset});
    check(lamina_plan_execute(step.plan.handle(), stream.handle(), addresses.data(),
                              addresses.size(), 1, 0, nullptr));
  }
  return std::move(program.slots);
}

// Moves some tensors to temporaries. Each is copied there at some time before its step, and back at
// some time after it, so the results stay the same whichever tensors the step writes.
void add_temporaries(Arguments& in, const Device& device, Program& program) {
  std::vector<Step>& steps = program.steps;
  const int64_t operands = std::ssize(program.slots), spacing = in.pick({1, 3, 1 << 24});
  for (int64_t slot = 0; slot < operands; ++slot) {
    if (program.slots[slot].empty() || in.one_in(3)) continue;
    const int64_t temporary = operands + slot * spacing;
    int64_t user = 0;
    for (int64_t i = 0; i < std::ssize(steps); ++i) {
      const auto place = std::ranges::find(steps[i].places, slot, &lamina_place::slot);
      if (place == steps[i].places.end()) continue;
      place->slot = temporary;
      user = i;
    }
    const Tensor bytes = Tensor::wrap(nullptr, {std::ssize(program.slots[slot])}, LAMINA_UINT8);
    const Plan move(device, copy(bytes, bytes));
    const auto moving = [&](int64_t from, int64_t to) {
      return Step{move, {{from, 0}, {from, 0}, {from, 0}, {to, 0}}};
    };
    steps.insert(steps.begin() + in.integer(user + 1, std::ssize(steps)), moving(temporary, slot));
    steps.insert(steps.begin() + in.integer(0, user), moving(slot, temporary));
  }
}

// Never into a slot of the caller's, whose size the library cannot know.
void spoil_a_step(Arguments& in, Program& program) {
  Step& step = program.steps[in.integer(0, std::ssize(program.steps) - 1)];
  if (step.places.empty() || in.one_in(8)) return step.places.resize(in.integer(0, 1), {-1, 0});
  if (in.one_in(4)) step.scaling = {in.real(2), in.real(1)};
  const int64_t operands = std::ssize(program.slots);
  step.places[in.integer(0, std::ssize(step.places) - 1)] = {
      in.one_in(4) ? in.pick<int64_t>({-1, INT64_MIN, INT64_MAX, int64_t{1} << 32})
                   : operands + in.integer(0, operands),
      in.one_in(4) ? in.pick<int64_t>({INT64_MIN, INT64_MAX, int64_t{1} << 50, -(int64_t{1} << 50)})
                   : in.integer(-40, 40) * in.pick({1, 16})};
}

bool succeeds(lamina_status status, bool may_be_refused) {
  const bool is_refusal = status == LAMINA_INVALID_ARGUMENT && *lamina_last_error() != 0;
  expect(status == LAMINA_OK || (is_refusal && may_be_refused), "a list runs", lamina_last_error());
  return status == LAMINA_OK;
}

}  // namespace

void fuzz_list(Arguments& in) {
  static const Device device("cpu");
  static const Stream stream(device);
  Program program = any_program(in, device);
  if (program.steps.empty()) return;
  const std::vector<Memory> expected = one_by_one(program, stream);
  add_temporaries(in, device, program);
  const int64_t faults = in.one_in(3) ? in.integer(1, 3) : 0;
  for (int64_t i = 0; i < faults; ++i) spoil_a_step(in, program);

  std::vector<lamina_step> steps;
  steps.reserve(program.steps.size());
  for (const auto& [plan, places, scaling] : program.steps)
    steps.push_back({plan.handle(), places.data(), places.size(), scaling.alpha, scaling.beta});
  lamina_plan_list* made = nullptr;
  if (!succeeds(lamina_plan_list_create(steps.data(), steps.size(), program.slots.size(), &made),
                faults > 0))
    return;
  const std::shared_ptr<lamina_plan_list> list(made, lamina_plan_list_destroy);
  program.steps.clear();  // the list keeps what it needs

  const int64_t bytes = lamina_plan_list_workspace_bytes(made);
  expect(bytes >= 0, "a list's workspace is not negative");
  if (bytes > 256 * most_bytes) return;
  Memory scratch(bytes, 0xff);
  const lamina_workspace workspace{{scratch.data(), 0}, bytes};
  const std::vector<Memory> before = program.slots;
  const std::vector<lamina_address> addresses = addresses_of(program.slots);
  if (!succeeds(lamina_plan_list_execute(made, stream.handle(), addresses.data(), addresses.size(),
                                         &workspace),
                faults > 0)) {
    expect(program.slots == before, "a refused list writes nothing", lamina_last_error());
  } else if (faults == 0) {
    expect(program.slots == expected, "a list gives the bits of its steps");
  }
}

}  // namespace lamina::test
