#include <limits>

#include "core/error.hpp"
#include "core/loop_nest.hpp"
#include "gpu/candidates.hpp"
#include "gpu/lib/arguments.hpp"
#include "gpu/lib/program.hpp"
#include "gpu/lib/streaming.hpp"

namespace lamina::gpu {
namespace {

constexpr int channel_axis = 1;
constexpr int64_t max_held_window = 11;

// What the two kernels share.
struct Setup {
  Setup(const ops::Lrn& problem, Accelerator& device, const char* path, const char* entry)
      : forward(problem.pass == ops::Pass::forward),
        result(problem.result()),
        x(problem.x),
        dy(forward ? Operand{} : problem.y),
        denominator(problem.denominator),
        tensors{result, x, dy ? dy : x, denominator ? denominator : x},
        wide(need_wide_indices(tensors)),
        group_size(streaming_group_size(device)),
        program(device, path, entry, group_size),
        arguments(x.dtype, wide) {
    const bool stays_positive =
        problem.k >= std::numeric_limits<float>::min() && problem.scale >= 0;
    program.compute_as(x.dtype)
        .wide_indices(wide)
        .define("T", x.dtype)
        .define("FORWARD", forward)
        .define("EXACT_POWER", !stays_positive || problem.power == 0);
    arguments.real(problem.scale).real(problem.power).real(problem.k);
    arguments.index(x.shape[channel_axis]);
    for (const Layout& tensor : tensors) arguments.index(tensor.strides[channel_axis]);
  }

  // One iteration for each run of channels, in the result's order.
  Views runs(int64_t run) const {
    Views views = tensors;
    views.push_back(coordinate(x.shape, channel_axis));
    return simplify_loops(stepped(views, channel_axis, run));
  }

  bool forward;
  Operand result, x, dy, denominator;
  Views tensors;  // x stands for the absent ones
  bool wide;
  int group_size;
  Program program;
  Arguments arguments;
};

Executor prepare_runs(const ops::Lrn& problem, Accelerator& device) {
  Setup setup(problem, device, "gpu/lrn/run.cl", "lrn_run");
  // Along the finest axis, a longer run than one pack would leave gaps in each access.
  const int width = pack_width(setup.tensors, channel_axis, setup.x.dtype);
  const int run = width > 1 ? width : finest_axis(setup.result) == channel_axis ? 2 : 16;
  const auto kernel = setup.program.define("BELOW", problem.below)
                          .define("ABOVE", problem.above)
                          .define("SAVED", static_cast<bool>(setup.denominator))
                          .define("WHOLE_RUNS", setup.x.shape[channel_axis] % run == 0)
                          .define("WIDTH", width)
                          .define("RUN", run)
                          .compile();
  const Loops runs(setup.runs(run), setup.wide);
  const Grid grid{ceil_div(runs.count(), setup.group_size), setup.group_size};
  return [=](Stream& stream, const Call& call) {
    setup.arguments.launch(
        *kernel, stream, grid,
        {call[setup.result], call[setup.x], call[setup.dy], call[setup.denominator], runs},
        call.alpha, call.beta);
  };
}

Executor prepare_direct(const ops::Lrn& problem, Accelerator& device) {
  Setup setup(problem, device, "gpu/lrn/direct.cl", "lrn_direct");
  const auto kernel = setup.program.compile();
  const Views views = setup.runs(1);
  const Loops elements(views, setup.wide);
  const int axis = finest_axis(views.back());
  const int64_t terms_stride =
      axis < 0 ? 0 : Layout::packed(setup.x.dtype, views[0].shape).strides[axis];
  setup.arguments.integer(static_cast<bool>(setup.denominator));
  setup.arguments.index(problem.below).index(problem.above).index(terms_stride);
  const Grid grid{ceil_div(elements.count(), setup.group_size), setup.group_size};
  return [=](Stream& stream, const Call& call) {
    const auto launch = [&](int32_t writes_terms) {
      setup.arguments.launch(*kernel, stream, grid,
                             {call[setup.result], call[setup.x], call[setup.dy],
                              call[setup.denominator], call.workspace, writes_terms, elements},
                             call.alpha, call.beta);
    };
    if (!setup.forward) launch(1);
    launch(0);
  };
}

}  // namespace

Candidates candidates(const ops::Lrn& problem, Accelerator& device) {
  const bool forward = problem.pass == ops::Pass::forward;
  const int64_t window = problem.below + 1 + problem.above;
  const int64_t bytes = problem.x.bytes() * ((forward ? 2 : 3) + (problem.denominator ? 1 : 0));
  const int64_t terms_bytes = problem.x.count() * size_of(accumulator_of(problem.x.dtype));
  const double seconds = streaming_seconds(device, bytes);
  return {{.name = "channel_runs",
           .seconds = seconds,
           .prepare = [=, &device] { return prepare_runs(problem, device); },
           .refusal = window <= max_held_window
                          ? ""
                          : concat("holds windows of at most ", max_held_window, " channels")},
          {.name = "direct",
           .seconds = seconds * (forward ? 1 : 2) * (1 + static_cast<double>(window) / 4),
           .workspace_bytes = forward ? 0 : terms_bytes,
           .prepare = [=, &device] { return prepare_direct(problem, device); }}};
}

}  // namespace lamina::gpu
