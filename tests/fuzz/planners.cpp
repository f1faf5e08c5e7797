// Any call of a planner is refused with a reason, or gives a plan with sane figures. A small plan
// is run twice, on memory of exactly its tensors' size, and must give the same bits. Some
// inputs make a list of such plans instead.
//
// With LAMINA_TEST_DEVICE, that device's candidates are listed, and none is compiled.
#include "fuzz/small_plans.hpp"

namespace lamina::test {
namespace {

void log_arguments(const Operation& call) {
  if (std::getenv("LAMINA_LOG") == nullptr) return;
  for (const OptionalTensor& operand : call.operands()) {
    const lamina_tensor view = operand.value_or(Tensor()).view();
    std::fprintf(stderr, "type %d, size/stride", view.dtype);
    for (int axis = 0; axis < std::min<int>(view.rank, LAMINA_MAX_RANK); ++axis) {
      std::fprintf(stderr, " %ld/%ld", view.shape[axis], view.strides[axis]);
    }
    std::fputc('\n', stderr);
  }
}

void run_twice(Arguments& in, const Plan& plan, const Operation& call) {
  static const Stream stream{Device("cpu")};
  const Scaling scaling{in.real(1), in.real(0)};
  const Memory& values = any_contents(in);
  const bool in_place = in.one_in(6);
  const auto run = [&](uint8_t workspace_byte) {
    std::vector<Memory> tensors;
    std::vector<lamina_address> addresses;
    for (const OptionalTensor& operand : call.operands()) {
      const Extent extent = extent_of(operand);
      Memory& memory = tensors.emplace_back(values.begin(), values.begin() + extent.bytes);
      addresses.push_back({memory.data(), extent.before});
    }
    if (in_place && tensors.front().size() == tensors.back().size()) {
      addresses.back().base = addresses.front().base;
    }
    Memory scratch(plan.workspace_bytes(), workspace_byte);
    const lamina_workspace workspace{{scratch.data(), 0}, std::ssize(scratch)};
    const lamina_status status =
        lamina_plan_execute(plan.handle(), stream.handle(), addresses.data(), addresses.size(),
                            scaling.alpha, scaling.beta, &workspace);
    const bool may_be_refused = in_place || scaling.alpha != 1 || scaling.beta != 0;
    expect(status == LAMINA_OK || (status == LAMINA_INVALID_ARGUMENT && may_be_refused),
           "a plan runs", lamina_last_error());
    return tensors;
  };
  expect(run(0) == run(0xff), "what the workspace held does not matter", plan.name().c_str());
}

// The last worker takes every task, so that the far end of the workspace is used.
void run_backwards(void* /*context*/, int64_t count, lamina_range_body body, void* argument) {
  while (count-- > 0) body(count, count + 1, argument);
}

void fuzz(Arguments in) {
  static const char* const name = std::getenv("LAMINA_TEST_DEVICE");
  static const Device device(name != nullptr ? name : "cpu");
  lamina_tuning_clear();
  lamina_set_parallel_for(run_backwards, nullptr);
  check(lamina_set_num_threads(in.pick({1, 2, 5, 64, 1024})));
  if (in.one_in(12) && device.name() == "cpu") return fuzz_list(in);
  const Operation call = any_call(in);
  log_arguments(call);
  if (device.name() != "cpu") {
    expect(!plan_of(device, call, {"none"}), "an unknown candidate is refused");
    return;
  }

  const int64_t most_workspace = in.one_in(16) ? in.size() : -1;
  std::optional<Plan> plan = plan_of(device, call, {"", most_workspace});
  if (!plan) return;
  expect(plan->flops() >= 0 && plan->bytes() >= 0, "the work is not negative");
  expect(most_workspace < 0 || plan->workspace_bytes() <= most_workspace, "the workspace fits");
  std::vector<Candidate> candidates = plan->candidates();
  std::erase_if(candidates, [](const Candidate& one) { return !one.refusal.empty(); });
  for (const Candidate& one : candidates) {
    expect(std::isfinite(one.estimated_seconds) && one.estimated_seconds >= 0 &&
               one.workspace_bytes >= 0,
           "a candidate's figures are sane", one.name.c_str());
  }

  if (!is_small(*plan, call)) return;
  const std::string& forced = candidates[in.integer(0, std::ssize(candidates) - 1)].name;
  if (forced != plan->name()) plan = plan_of(device, call, {forced});
  if (plan && is_small(*plan, call)) run_twice(in, *plan, call);
}

}  // namespace
}  // namespace lamina::test

int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t count) {
  lamina::test::fuzz(lamina::test::Arguments({bytes, count}));
  return 0;
}
