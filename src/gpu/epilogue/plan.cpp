#include "gpu/candidates.hpp"
#include "gpu/lib/epilogue.hpp"
#include "gpu/lib/streaming.hpp"
#include "ops/axes.hpp"

namespace lamina::gpu {
namespace {

// How the work-items cover the results; pass.cl explains the words.
struct Cut {
  int channels = 1;
  int run = 1;
  bool packed = true;
  int burst = 1;
  int group_size = 0;
  int64_t team_size = 0;
  int64_t sets = 0;
  int64_t segment_steps = 0;
  int64_t share_steps = 0;

  int64_t shares() const { return ceil_div(segment_steps, share_steps); }
};

Views full_tensors(const ops::EpiloguePass& pass) {
  const ops::Epilogue& epilogue = pass.epilogue;
  Views views = {pass.result};
  for (const Operand& stream : epilogue.streams()) views.push_back(stream);
  if (epilogue.saved && !epilogue.has_mask()) views.push_back(epilogue.saved);
  return views;
}

Cut cut_for(const ops::EpiloguePass& pass, const Accelerator& device) {
  const Operand& result = pass.result;
  const Views views = full_tensors(pass);
  Cut cut;
  if (pass.epilogue.has_mask() && !pass.epilogue.mirrored) {
    cut.channels = 8;
    cut.packed = lie_in_packs(views, 1, 8);
  } else if (pass.interleaved()) {
    // The norm and the totals of eight channels would take the registers of too many work-items.
    cut.channels = std::min(pack_width(views, 1, result.dtype), pass.epilogue.norm.x ? 4 : 8);
  } else {
    cut.run = pack_width(views, result.rank() - 1, result.dtype);
  }
  cut.burst = cut.channels * cut.run * std::ssize(views) > 8 ? 2 : 4;
  // The totals of eight channels in float64 would overfill a small local memory.
  cut.group_size =
      std::min(streaming_group_size(device), result.dtype == DType::float64 ? 64 : 256);
  cut.segment_steps = result.count() / result.shape[1] / pass.segments() / cut.run;

  // A team needs a member for each of its totals.
  const int64_t most_teams = cut.group_size / (2 * cut.channels);
  const int64_t packs = result.shape[1] / cut.channels;
  int64_t teams = cut.group_size / power_of_two_above(ceil_div(cut.segment_steps, cut.burst));
  if (pass.interleaved()) {
    teams = std::min({power_of_two_above(packs), most_teams, int64_t{32}});
    // Teams that no channel is left for would idle.
    while (teams > 4 && round_up(packs, teams) > packs + packs / 8) teams /= 2;
  }
  teams = std::clamp<int64_t>(teams, 1, most_teams);
  cut.team_size = cut.group_size / teams;
  cut.sets = ceil_div(packs, teams);

  // Several waves of groups, so that the last one, which may be part empty, counts for little.
  const int64_t groups = 4 * saturating_items(device) / cut.group_size;
  const int64_t shares = std::max<int64_t>(1, groups / (cut.sets * pass.segments()));
  cut.share_steps = round_up(ceil_div(cut.segment_steps, shares), cut.team_size * cut.burst);
  return cut;
}

Executor prepare(const ops::EpiloguePass& pass, const Cut& cut, Accelerator& device) {
  const Operand& result = pass.result;
  Views views = full_tensors(pass);
  if (pass.epilogue.has_mask()) views.push_back(pass.epilogue.saved);
  StreamingKernel kernel(device, "gpu/epilogue/pass.cl", "epilogue_pass", result.dtype,
                         need_wide_indices(views), cut.group_size);
  const ops::Axes size = ops::sizes_of(result);
  kernel.program.define("T", result.dtype)
      .define("SEVERAL_FRAMES", size.d > 1)
      .define("INTERLEAVED", pass.interleaved())
      .define("CHANNELS", cut.channels)
      .define("RUN", cut.run)
      .define("PACKED", cut.packed)
      .define("BURST", cut.burst)
      .define("CHANGES_RESULTS", pass.changes_results());
  kernel.arguments.integer(result.shape[1]).index(cut.segment_steps).index(cut.share_steps);
  kernel.arguments.integer(log2_of(cut.team_size)).divisor(cut.sets).divisor(cut.shares());
  kernel.arguments.divisor(size.w / cut.run).divisor(size.h).divisor(size.d);
  IndexFields strides(kernel.wide);
  const auto [n, c, d, h, w] = ops::strides_of(result);
  strides.add({n, c, d, h, w});
  const Grid grid{.groups = pass.segments() * cut.shares() * cut.sets,
                  .group_size = cut.group_size,
                  .starts_early = device.capabilities().can_start_early()};
  return [=, arguments = kernel.arguments,
          compiled = EpilogueKernel(kernel.program, pass.epilogue, result.dtype)](
             Stream& stream, const Call& call) {
    arguments.launch(compiled.in(call), stream, grid, {call[result], strides}, 1, 0);
  };
}

}  // namespace

Candidates candidates(const ops::EpiloguePass& problem, Accelerator& device) {
  const Cut cut = cut_for(problem, device);
  const Candidate pass{"epilogue", streaming_seconds(device, problem.bytes()), 0,
                       [=, &device] { return prepare(problem, cut, device); }};
  const Operand& totals = problem.epilogue.totals;
  const int64_t parts = totals ? problem.segments() / totals.shape[1] * cut.shares() : 0;
  return {with_joined_totals(pass, problem.epilogue, parts, device)};
}

}  // namespace lamina::gpu
