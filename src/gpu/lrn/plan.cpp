#include <numeric>

#include "core/error.hpp"
#include "core/loop_nest.hpp"
#include "gpu/candidates.hpp"
#include "gpu/lib/streaming.hpp"
#include "ops/lrn.hpp"

namespace lamina::gpu {
namespace {

constexpr int channel_axis = 1;
constexpr int64_t max_held_window = 11;
constexpr int64_t max_held_block = 32;

// In the order of the kernels' parameters.
struct Tensors {
  explicit Tensors(const ops::Lrn& problem)
      : result(problem.result()),
        x(problem.x),
        dy(problem.dy),
        y(problem.dx ? problem.y : Operand{}),
        denominator(problem.denominator) {}

  // x stands for the absent ones.
  Views views() const { return {result, x, dy ? dy : x, y ? y : x, denominator ? denominator : x}; }

  // One iteration for each run of channels, in the result's order.
  Views runs(int64_t run) const {
    Views all = views();
    all.push_back(coordinate(x.shape, channel_axis));
    return simplify_loops(stepped(all, channel_axis, run));
  }

  Operand result, x, dy, y, denominator;
};

// With all that formulas.cl needs.
StreamingKernel start_kernel(const ops::Lrn& problem, Accelerator& device, const char* path,
                             const char* entry) {
  const Tensors t(problem);
  const Views views = t.views();
  StreamingKernel kernel(device, path, entry, problem.x.dtype, need_wide_indices(views));
  const ops::Damping& damping = problem.damping;
  kernel.program.define("T", problem.x.dtype)
      .define("FORWARD", problem.pass == ops::Pass::forward)
      .define("FROM_OUTPUT", static_cast<bool>(t.y))
      .define("EXACT_POWER", !damping.allows_logarithm());
  kernel.arguments.real(damping.scale).real(damping.power).real(damping.k);
  kernel.arguments.index(problem.x.shape[channel_axis]);
  for (const Layout& view : views) kernel.arguments.index(view.strides[channel_axis]);
  return kernel;
}

// Along the finest axis, a run longer than a pack leaves gaps in each access. Across it, a run is
// long enough to spread the cost of its halo, which is wider in the backward pass. It holds
// whole blocks.
int run_length(const ops::Lrn& problem, int width) {
  const bool small_halo = problem.pass == ops::Pass::forward || problem.block > 0;
  int wanted = small_halo && !is_16_bit(problem.x.dtype) ? 8 : 16;
  if (finest_axis(problem.result()) == channel_axis) wanted = std::max(width, 2);
  return static_cast<int>(round_up(wanted, std::lcm(std::max<int64_t>(problem.block, 1), width)));
}

Executor prepare_runs(const ops::Lrn& problem, Accelerator& device) {
  const Tensors t(problem);
  int width = pack_width(t.views(), channel_axis, t.x.dtype);
  while (std::lcm(problem.block, width) > max_held_block) width /= 2;
  const int run = run_length(problem, width);
  StreamingKernel kernel = start_kernel(problem, device, "gpu/lrn/run.cl", "lrn_run");
  kernel.program.define("BELOW", problem.below)
      .define("ABOVE", problem.above)
      .define("BLOCK", problem.block)
      .define("SAVED", static_cast<bool>(t.denominator))
      .define("WIDTH", width)
      .define("RUN", run)
      .define("WHOLE_RUNS", t.x.shape[channel_axis] % run == 0);
  const Loops runs(t.runs(run), kernel.wide);
  StreamingLaunch launch = kernel.compile(runs.count());
  start_early_and_apart(launch.grid, device);
  return [=](Stream& stream, const Call& call) {
    launch(stream, {call[t.result], call[t.x], call[t.dy], call[t.y], call[t.denominator], runs},
           call.alpha, call.beta);
  };
}

Executor prepare_direct(const ops::Lrn& problem, Accelerator& device) {
  const Tensors t(problem);
  const Views views = t.runs(1);
  const int axis = finest_axis(views.back());
  const int64_t terms_stride =
      axis < 0 ? 0 : Layout::packed(t.x.dtype, views[0].shape).strides[axis];
  StreamingKernel kernel = start_kernel(problem, device, "gpu/lrn/direct.cl", "lrn_direct");
  kernel.arguments.integer(static_cast<bool>(t.denominator));
  kernel.arguments.index(problem.below)
      .index(problem.above)
      .index(problem.block)
      .index(terms_stride);
  const Loops elements(views, kernel.wide);
  return [=, launch = kernel.compile(elements.count())](Stream& stream, const Call& call) {
    const auto run = [&](int32_t writes_terms) {
      launch(stream,
             {call[t.result], call[t.x], call[t.dy], call[t.y], call[t.denominator], call.workspace,
              writes_terms, elements},
             call.alpha, call.beta);
    };
    if (t.dy) run(1);
    run(0);
  };
}

}  // namespace

Candidates candidates(const ops::Lrn& problem, Accelerator& device) {
  const bool forward = problem.pass == ops::Pass::forward;
  const int64_t window = problem.window();
  const int64_t longest = problem.block > 0 ? max_held_block : max_held_window;
  const int64_t bytes = problem.x.bytes() * ((forward ? 2 : 3) + (problem.denominator ? 1 : 0));
  const int64_t terms_bytes = problem.x.count() * size_of(accumulator_of(problem.x.dtype));
  const double seconds = streaming_seconds(device, bytes);
  return {{.name = "channel_runs",
           .seconds = seconds,
           .prepare = [=, &device] { return prepare_runs(problem, device); },
           .refusal =
               window <= longest ? "" : concat("holds windows of at most ", longest, " channels")},
          {.name = "direct",
           .seconds = seconds * (forward ? 1 : 2) * (1 + static_cast<double>(window) / 4),
           .workspace_bytes = forward ? 0 : terms_bytes,
           .prepare = [=, &device] { return prepare_direct(problem, device); }}};
}

}  // namespace lamina::gpu
