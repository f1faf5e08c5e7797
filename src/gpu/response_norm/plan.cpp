#include "core/loop_nest.hpp"
#include "gpu/candidates.hpp"
#include "gpu/response_norm/tensors.hpp"

namespace lamina::gpu {
namespace response_norm {

Tensors::Tensors(const ops::ResponseNorm& problem)
    : result(problem.result()),
      x(problem.x),
      v(problem.v),
      y(problem.dx ? problem.y : Operand{}),
      dy(problem.dy),
      denominator(problem.denominator) {}

Views Tensors::views() const {
  Views all;
  for (const Operand& tensor : {result, x, v, y, dy, denominator})
    all.push_back(tensor ? tensor : result);
  return all;
}

int64_t Tensors::bytes() const {
  return result.bytes() * std::ranges::count_if(std::array{result, x, v, y, dy, denominator},
                                                &Operand::operator bool);
}

StreamingKernel start_kernel(const ops::ResponseNorm& problem, Accelerator& device,
                             const char* path, const char* entry, int group_size) {
  const Operand& result = problem.result();
  const bool forward = problem.pass == ops::Pass::forward;
  const ops::Damping& damping = problem.damping;
  StreamingKernel kernel(device, path, entry, result.dtype,
                         need_wide_indices(Tensors(problem).views()), group_size);
  kernel.program.define("T", result.dtype)
      .define("FORWARD", forward)
      .define("CONTRAST", problem.contrast)
      .define("GIVEN_V", static_cast<bool>(problem.v))
      .define("SAVES", forward && problem.denominator)
      .define("EXACT_POWER", !damping.allows_logarithm());
  kernel.arguments.real(damping.scale).real(damping.power).real(damping.k);
  kernel.arguments.integer(result.shape[h_axis]).integer(result.shape[w_axis]);
  return kernel;
}

namespace {

// As in staged.cl.
enum Step : int32_t {
  write_terms,
  sum_column,
  subtract_mean,
  damp,
  add_window_gradient,
  subtract_mean_gradient
};

// Those that follow a window sum.
std::vector<Step> steps_of(const ops::ResponseNorm& problem) {
  std::vector<Step> steps;
  if (problem.contrast) steps.push_back(subtract_mean);
  if (!problem.from_output()) steps.push_back(damp);
  if (problem.dx) steps.push_back(add_window_gradient);
  if (problem.dx && problem.contrast) steps.push_back(subtract_mean_gradient);
  return steps;
}

Executor prepare_staged(const ops::ResponseNorm& problem, Accelerator& device) {
  const Tensors t(problem);
  Views views = t.views();
  views.push_back(coordinate(t.result.shape, h_axis));
  views.push_back(coordinate(t.result.shape, w_axis));
  views = simplify_loops(views);
  StreamingKernel kernel = start_kernel(problem, device, "gpu/response_norm/staged.cl",
                                        "response_norm_staged", streaming_group_size(device));
  kernel.arguments.integer(problem.rows.before).integer(problem.rows.after);
  kernel.arguments.integer(problem.columns.before).integer(problem.columns.after);
  const Layout packed = Layout::packed(t.result.dtype, views[0].shape);
  for (const Layout& position : std::span(views).last(2)) {
    const int axis = finest_axis(position);
    kernel.arguments.index(axis < 0 ? 0 : packed.strides[axis]);
  }
  const Loops elements(views, kernel.wide);
  return [=, steps = steps_of(problem), launch = kernel.compile(elements.count())](
             Stream& stream, const Call& call) {
    const auto run = [&](Step step, int32_t mirrored) {
      launch(stream,
             {call[t.result], call[t.x], call[t.v], call[t.y], call[t.dy], call[t.denominator],
              call.workspace, step, mirrored, elements},
             call.alpha, call.beta);
    };
    run(write_terms, 0);
    for (const Step step : steps) {
      const int32_t mirrored = step >= add_window_gradient ? 1 : 0;
      run(sum_column, mirrored);
      run(step, mirrored);
    }
  };
}

Candidate staged_candidate(const ops::ResponseNorm& problem, Accelerator& device) {
  const Operand& result = problem.result();
  const int64_t array_bytes = result.count() * size_of(accumulator_of(result.dtype));
  const int arrays = !problem.dx ? 2 : problem.contrast ? 4 : 3;
  // Capped, so that the estimate cannot overflow. No other kernel takes such windows.
  const int64_t loads = std::min<int64_t>(problem.rows.size() + problem.columns.size(), 4096);
  return {.name = "staged",
          .seconds = (1 + 2 * problem.window_sums()) *
                     streaming_seconds(device, array_bytes * (2 + loads / 4)),
          .workspace_bytes = arrays * array_bytes,
          .prepare = [=, &device] { return prepare_staged(problem, device); }};
}

}  // namespace
}  // namespace response_norm

Candidates candidates(const ops::ResponseNorm& problem, Accelerator& device) {
  return {response_norm::sweep_candidate(problem, device),
          response_norm::staged_candidate(problem, device)};
}

}  // namespace lamina::gpu
