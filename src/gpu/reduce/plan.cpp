#include "core/loop_nest.hpp"
#include "gpu/candidates.hpp"
#include "gpu/lib/numbers.hpp"
#include "gpu/lib/streaming.hpp"
#include "ops/reduce.hpp"

namespace lamina::gpu {
namespace {

using ops::Reduction;

// One launch of reduce.cl.
struct Stage {
  explicit Stage(const ops::Reduce& problem);

  bool is_summed(int axis) const { return y.strides[axis] == 0; }
  int output_width() const { return along_terms ? 1 : width; }
  int64_t part_stride() const { return outputs * output_width(); }
  // In packs.
  int64_t size(int axis) const { return x.shape[axis] / (axis == x.rank() - 1 ? width : 1); }
  // How far apart, along the burst axis, the loads of one burst are.
  int64_t burst_step(int axis) const { return ceil_div(size(axis), burst); }

  ops::Reduce problem;
  Layout x;
  Layout y;          // of one part
  bool along_terms;  // x's finest axis is summed
  int width;
  int burst;            // loads in flight
  int burst_axis = -1;  // none when nothing is summed
  int64_t outputs = 1;  // in packs
  int64_t bursts = 1;   // of one output
  int64_t team_size = 1;
  int64_t parts = 1;
};

DType widest_input(const ops::Reduce& problem) {
  return problem.factor && is_complex(problem.factor.dtype) ? problem.factor.dtype
                                                            : problem.x.dtype;
}

int width_for(const ops::Reduce& problem, bool along_terms) {
  if (problem.reduction == Reduction::powers) return 1;  // arithmetic is the limit
  Views packed{problem.x};
  if (problem.factor) packed.push_back(problem.factor);
  if (!along_terms) packed.push_back(problem.y);
  return pack_width(packed, problem.x.rank() - 1, widest_input(problem));
}

int burst_for(const ops::Reduce& problem, int width) {
  if (problem.reduction == Reduction::powers) return 2;
  if (width * size_of(widest_input(problem)) == max_alignment) return 4;
  return problem.reduction == Reduction::sum && !problem.has_complex_terms() ? 16 : 8;
}

Stage::Stage(const ops::Reduce& problem)
    : problem(problem),
      x(problem.x),
      y(problem.y),
      along_terms(is_summed(x.rank() - 1)),
      width(width_for(problem, along_terms)),
      burst(burst_for(problem, width)) {
  // The outermost summed axis, unless another fills its bursts much better.
  const auto fullness = [&](int axis) {
    return static_cast<double>(size(axis)) / static_cast<double>(burst * burst_step(axis));
  };
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (is_summed(axis) && (burst_axis < 0 || fullness(axis) > 1.25 * fullness(burst_axis)))
      burst_axis = axis;
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    (is_summed(axis) ? bursts : outputs) *= axis == burst_axis ? burst_step(axis) : size(axis);
  }
}

// Gives each output enough work-items to fill the device: in one team if that is quick enough, else
// in several, each with its own part of the terms.
Stage share_out(const ops::Reduce& problem, bool may_split, const Accelerator& device) {
  Stage stage(problem);
  const int64_t group_size = streaming_group_size(device);
  const int64_t wanted = std::min(ceil_div(saturating_items(device), stage.outputs), stage.bursts);
  // The team, when neighbouring work-items are to read this many bytes in a row.
  const auto team_for = [&](int64_t run_bytes) {
    int64_t lanes = std::min<int64_t>(32, run_bytes / (stage.width * size_of(stage.x.dtype)));
    if (stage.along_terms) {
      return std::min(group_size,
                      power_of_two_above(std::max(wanted, std::min(lanes, stage.bursts))));
    }
    while (4 * round_up(stage.outputs, lanes) > 5 * stage.outputs && lanes > 1) lanes /= 2;
    return std::min(power_of_two_above(wanted), group_size / lanes);
  };
  constexpr int64_t line_bytes = 128;
  constexpr int64_t sector_bytes = 32;
  constexpr int64_t bursts_worth_a_launch = 6;
  stage.team_size = team_for(line_bytes);
  if (wanted < 2 * stage.team_size) return stage;
  if (may_split && stage.bursts > bursts_worth_a_launch * team_for(sector_bytes)) {
    stage.parts = wanted / stage.team_size;
  } else if (!stage.along_terms) {
    stage.team_size = team_for(sector_bytes);
  }
  return stage;
}

// The workspace holds the parts one after another, each packed. The first stage sees it as its y.
Layout one_part(const Stage& stage) {
  Dims kept = stage.x.shape;
  for (int axis = 0; axis < kept.size(); ++axis) {
    if (stage.is_summed(axis)) kept[axis] = 1;
  }
  const DType part = accumulator_of(part_of(stage.x.dtype));
  return Layout::packed(stage.problem.has_complex_terms() ? complex_of(part) : part, kept)
      .broadcast_to(stage.x.shape);
}

// The second stage, in which the parts take the place of a summed axis. A norm is the norm of its
// parts' norms, unless it counts.
ops::Reduce reduction_of_parts(const Stage& first) {
  Views views{one_part(first), first.y};
  int parts_axis = 0;
  for (int axis = 0; axis < first.x.rank(); ++axis) {
    if (!first.is_summed(axis)) continue;
    views = without_axis(views, axis);
    parts_axis = axis;
  }
  for (Layout& view : views) view.shape[parts_axis] = first.parts;
  views[0].strides[parts_axis] = first.part_stride();
  views = simplify_loops(views);
  const ops::Reduce& whole = first.problem;
  const bool adds = !whole.is_norm() || whole.reduction == Reduction::nonzeros;
  return {{views[0]}, {views[1]}, {}, adds ? Reduction::sum : whole.reduction, whole.p};
}

int total_reals(const ops::Reduce& problem) {
  if (problem.reduction == Reduction::squares) return 3;
  return problem.reduction == Reduction::powers || problem.has_complex_terms() ? 2 : 1;
}

using StageLaunch =
    std::function<void(Stream&, Address x, Address factor, Address y, double alpha, double beta)>;

StageLaunch prepare_stage(const Stage& stage, Accelerator& device) {
  const ops::Reduce& problem = stage.problem;
  const Views views{stage.x, stage.y, problem.factor ? problem.factor : stage.x};
  StreamingKernel kernel(device, "gpu/reduce/reduce.cl", "reduce", part_of(stage.x.dtype),
                         need_wide_indices(views));
  define_numbers(kernel.program, "X", stage.x.dtype);
  define_numbers(kernel.program, "F", views[2].dtype);
  define_numbers(kernel.program, "Y", stage.y.dtype)
      .define("REDUCTION", static_cast<int64_t>(problem.reduction))
      .define("TOTAL_REALS", total_reals(problem))
      .define("WIDTH", stage.width)
      .define("OUTPUT_WIDTH", stage.output_width())
      .define("BURST", stage.burst);

  Views kept = stepped(views, stage.x.rank() - 1, stage.width);
  Views summed{kept[0], nowhere(kept[0].shape), kept[2]};
  int64_t length = 1, step = 1, stride = 0, factor_stride = 0;  // of the burst axis
  if (const int axis = stage.burst_axis; axis >= 0) {
    length = stage.size(axis);
    step = stage.burst_step(axis);
    stride = summed[0].strides[axis];
    factor_stride = summed[2].strides[axis];
    summed[1] = coordinate(summed[0].shape, axis);
    for (Layout& view : summed) view.shape[axis] = step;
  }
  for (int axis = 0; axis < stage.x.rank(); ++axis) {
    Views& other = stage.is_summed(axis) ? kept : summed;
    other = without_axis(other, axis);
  }
  const Loops outputs(simplify_loops(kept), kernel.wide);
  const Loops bursts(simplify_loops(summed), kernel.wide);

  const int64_t groups_per_part = ceil_div(stage.outputs * stage.team_size, kernel.group_size);
  kernel.arguments.real(problem.p).integer(log2_of(stage.team_size)).integer(stage.along_terms);
  kernel.arguments.index(length).index(step).index(step * stride).index(step * factor_stride);
  kernel.arguments.index(stage.parts).index(stage.part_stride()).divisor(groups_per_part);
  const StreamingLaunch launch = kernel.compile(groups_per_part * stage.parts * kernel.group_size);
  return [=](Stream& stream, Address x, Address factor, Address y, double alpha, double beta) {
    launch(stream, {x, factor, y, outputs, bursts}, alpha, beta);
  };
}

double seconds_of(const Stage& stage, const Accelerator& device) {
  const auto items = static_cast<double>(stage.outputs * stage.team_size * stage.parts);
  const double idleness =
      std::max(1.0, static_cast<double>(saturating_items(device)) / (2 * items));
  const double launch = streaming_seconds(device, 0);
  return launch + (streaming_seconds(device, stage.x.bytes()) - launch) * idleness;
}

Candidate one_stage(const ops::Reduce& problem, Accelerator& device) {
  const Stage stage = share_out(problem, false, device);
  const auto prepare = [=, &device]() -> Executor {
    return [=, launch = prepare_stage(stage, device)](Stream& stream, const Call& call) {
      launch(stream, call[problem.x], call[problem.factor], call[problem.y], call.alpha, call.beta);
    };
  };
  return {.name = "one_stage", .seconds = seconds_of(stage, device), .prepare = prepare};
}

Candidate two_stages(const ops::Reduce& problem, Accelerator& device) {
  Stage first = share_out(problem, true, device);
  if (first.parts == 1) return Candidate::refused("two_stages", "one team for each sum is enough");
  const Stage second = share_out(reduction_of_parts(first), false, device);
  first.y = one_part(first);
  const auto prepare = [=, &device]() -> Executor {
    return [=, sum_parts = prepare_stage(first, device), add_parts = prepare_stage(second, device)](
               Stream& stream, const Call& call) {
      sum_parts(stream, call[problem.x], call[problem.factor], call.workspace, 1, 0);
      add_parts(stream, call.workspace, {}, call[problem.y], call.alpha, call.beta);
    };
  };
  return {.name = "two_stages",
          .seconds = seconds_of(first, device) + seconds_of(second, device),
          .workspace_bytes = second.x.bytes(),
          .prepare = prepare};
}

}  // namespace

Candidates candidates(const ops::Reduce& problem, Accelerator& device) {
  return {one_stage(problem, device), two_stages(problem, device)};
}

}  // namespace lamina::gpu
