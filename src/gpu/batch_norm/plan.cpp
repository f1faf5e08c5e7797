#include "gpu/batch_norm/cut.hpp"
#include "gpu/candidates.hpp"

namespace lamina::gpu {
namespace {

using namespace batch_norm;

struct StepChoice {
  bool measures = false;
  bool gathers = false;
  bool finishes = false;
  bool applies = false;
};

int64_t workspace_bytes(const BatchNorm& p, const Cut& cut) {
  if (cut.shares == 1 || !has_sums(p)) return 0;
  return (1 + cut.shares) * p.channels() * 4 * size_of(accumulator_of(p.x.dtype));
}

// In the order of the kernel's parameters.
std::array<Operand, 8> vectors_of(const BatchNorm& p) {
  return {p.scale,  p.bias, p.running_mean, p.running_variance, p.saved_mean, p.saved_inverse_std,
          p.dscale, p.dbias};
}

IndexFields describe_vectors(const BatchNorm& p, bool wide_indices) {
  enum { absent, holds_elements, holds_reals };
  IndexFields fields(wide_indices);
  for (const Operand& vector : vectors_of(p)) {
    const int format = vector.dtype == p.x.dtype ? holds_elements : holds_reals;
    fields.add({vector ? format : absent, vector ? vector.strides[0] : 0});
  }
  return fields;
}

Executor prepare_launch(const BatchNorm& p, const Cut& cut, StepChoice steps, Accelerator& device) {
  const int channel_axis = p.channel_axis();
  const std::array<Operand, 8> vectors = vectors_of(p);
  Views all = views_of(p);
  std::ranges::copy_if(vectors, std::back_inserter(all),
                       [](const Operand& vector) { return static_cast<bool>(vector); });

  StreamingKernel kernel(device, "gpu/batch_norm/batch_norm.cl", "batch_norm", p.x.dtype,
                         need_wide_indices(all), cut.group_size);
  const bool walks = steps.measures || steps.applies;
  kernel.program.define("T", p.x.dtype)
      .define("FORWARD", p.pass == ops::Pass::forward)
      .define("TRAINING", p.training)
      .define("MEASURES", steps.measures)
      .define("GATHERS", steps.gathers)
      .define("FINISHES", steps.finishes)
      .define("APPLIES", steps.applies)
      .define("INTERLEAVED", cut.interleaved)
      .define("RAGGED", cut.ragged)
      .define("WIDTH", cut.width)
      .define("BURST", cut.burst)
      .define("DEPTH", walks ? channel_axis - 1 : 0);
  kernel.arguments.real(p.epsilon).real(p.momentum).real(1 - p.momentum).real(p.unbiasing());
  kernel.arguments.real(1 / static_cast<double>(p.values())).index(p.channels());
  kernel.arguments.index(p.x.shape[channel_axis - 1]);
  kernel.arguments.integer(log2_of(cut.team_size)).divisor(sets_of(p, cut)).integer(cut.shares);
  StreamingLaunch launch =
      kernel.compile(sets_of(p, cut) * (walks ? cut.shares : 1) * cut.group_size);
  launch.grid.starts_early = device.capabilities().can_start_early();

  const Loops loops(packs_of(p, cut), kernel.wide);
  IndexFields channel_strides(kernel.wide);
  for (const Layout& view : views_of(p)) channel_strides.add({view.strides[channel_axis]});
  channel_strides.add({0});
  return [=, fields = describe_vectors(p, kernel.wide)](Stream& stream, const Call& call) {
    launch(stream,
           {call[p.output], call[p.x], call[p.dy], call[vectors[0]], call[vectors[1]],
            call[vectors[2]], call[vectors[3]], call[vectors[4]], call[vectors[5]],
            call[vectors[6]], call[vectors[7]], call.workspace, loops, channel_strides, fields},
           call.alpha, call.beta);
  };
}

// For a pass that is given, or is itself finding, the statistics.
Executor prepare_pass(const BatchNorm& p, const Cut& cut, Accelerator& device) {
  const bool applies = static_cast<bool>(p.output);
  if (!has_sums(p) && !applies) return [](Stream&, const Call&) {};
  if (workspace_bytes(p, cut) == 0)
    return prepare_launch(p, cut, {.measures = has_sums(p), .finishes = true, .applies = applies},
                          device);

  std::vector<Executor> launches = {prepare_launch(p, cut, {.measures = true}, device)};
  if (applies && gathers_in_each_group(cut)) {
    launches.push_back(
        prepare_launch(p, cut, {.gathers = true, .finishes = true, .applies = true}, device));
  } else {
    launches.push_back(
        prepare_launch(p, cut_for_gathering(cut), {.gathers = true, .finishes = true}, device));
    if (applies) launches.push_back(prepare_launch(p, cut, {.applies = true}, device));
  }
  return [=](Stream& stream, const Call& call) {
    for (const Executor& launch : launches) launch(stream, call);
  };
}

using ChooseCut = Cut (*)(const BatchNorm&, const Accelerator&);

Candidate candidate(const char* name, const BatchNorm& p, ChooseCut choose_cut,
                    Accelerator& device) {
  const Cut cut = choose_cut(p, device);
  return {name, seconds_for(p, cut, device), workspace_bytes(p, cut),
          [=, &device] { return prepare_pass(p, cut, device); }};
}

// A forward pass without a result first leaves the statistics at the end of the workspace.
Candidate recomputing_candidate(const char* name, const BatchNorm& problem, ChooseCut choose_cut,
                                Accelerator& device) {
  BatchNorm p = problem;
  constexpr int operands = 8;  // of the planner, after which these two take their slots
  const Layout statistic = Layout::packed(accumulator_of(p.x.dtype), {p.channels()});
  p.saved_mean = {statistic, "mean", operands};
  p.saved_inverse_std = {statistic, "spread", operands + 1};
  const BatchNorm forward{.pass = ops::Pass::forward,
                          .x = p.x,
                          .saved_mean = p.saved_mean,
                          .saved_inverse_std = p.saved_inverse_std,
                          .training = true,
                          .epsilon = p.epsilon};
  const Candidate first = candidate(name, forward, choose_cut, device);
  const Candidate second = candidate(name, p, choose_cut, device);
  const int64_t offset = std::max(first.workspace_bytes, second.workspace_bytes);
  const int64_t bytes = statistic.bytes();
  const auto prepare = [=]() -> Executor {
    return [=, measure = first.prepare(), differentiate = second.prepare()](Stream& stream,
                                                                            Call call) {
      std::array<Address, operands + 2> addresses{};
      std::ranges::copy(call.addresses, addresses.begin());
      addresses[operands] = call.workspace + offset;
      addresses[operands + 1] = call.workspace + (offset + bytes);
      call.addresses = addresses;
      measure(stream, call);
      differentiate(stream, call);
    };
  };
  return {name, first.seconds + second.seconds, offset + 2 * bytes, prepare};
}

}  // namespace

Candidates candidates(const ops::BatchNorm& problem, Accelerator& device) {
  const auto make = problem.dy && problem.measures_batch() ? recomputing_candidate : candidate;
  Candidates all = {make("shares", problem, shared_channels, device)};
  if (has_sums(problem)) all.push_back(make("fused", problem, fused_channels, device));
  return all;
}

}  // namespace lamina::gpu
