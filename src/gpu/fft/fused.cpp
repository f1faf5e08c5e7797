// The routes that operate on a spectrum: filters, projections and their gradients.
#include <utility>

#include "gpu/fft/router.hpp"

namespace lamina::gpu::fft {
namespace {

bool move_to_spectrum(Router& router, Leg& turn, View view, const std::vector<int>& axes) {
  const Tensor from = std::exchange(turn.tensors[view], router.spectrum_of(view));
  return add_leg(router, Leg{axes, {turn.tensors[view], from}, turn.in});
}

// An inverse leg that takes over the turn's result.
Leg way_back(Router& router, Leg& turn, const std::vector<int>& axes) {
  const Tensor to = std::exchange(turn.tensors[result], router.spectrum_of(source));
  Leg back{
      axes, {to, router.spectrum_of(source)}, {.conjugated = true}, std::exchange(turn.out, {})};
  back.out.conjugated = true;
  return back;
}

void keep_terms(Router& router, const Tensor& terms, const Sizes& shape) {
  router.route().terms_offset = terms.location.workspace_offset;
  router.route().terms = {router.problem().complex_type(),
                          {shape.data(), shape.data() + shape.size()},
                          {terms.strides.data(), terms.strides.data() + shape.size()}};
}

// If the result is a sum, the leg writes its terms in the place of the spectrum.
Leg leaving_terms(Router& router, Leg leg) {
  if (router.problem().sums())
    keep_terms(router, leg.tensors[result] = router.spectrum_of(source), router.shape());
  return leg;
}

// Unless the result has room for every term, they go to the workspace.
void place_terms(Router& router, Leg& turn, int64_t first_size) {
  Sizes shape = router.shape();
  shape[0] = first_size;
  const Sizes strides = tensor_of(router.problem().y).strides;
  bool sums = false;
  for (size_t axis = 0; axis < shape.size(); ++axis) sums |= shape[axis] > 1 && strides[axis] == 0;
  if (sums) keep_terms(router, turn.tensors[result] = router.temporary(shape), shape);
}

// A pass whose lines each add up a run of the batch's first axis, if that is summed.
Pass summing_pass(const Router& router, const Leg& turn, bool paired, int64_t runs) {
  Pass pass = router.pass_of(turn);
  pass.paired = paired;
  Axis& batch = pass.lines[0];
  if (batch.size == 1 || router.problem().y.batch_strides[0] != 0) return pass;
  pass.terms = batch;
  pass.terms_per_line = ceil_div(batch.size, runs);
  batch = {runs, {batch.strides[result]}};
  batch.strides[source_index] = pass.terms_per_line;
  return pass;
}

bool add_summing_pass(Router& router, Leg turn, bool paired) {
  // The tile is chosen for the order that the terms will have, which is the source's.
  Leg trial = turn;
  trial.tensors[result] = turn.tensors[source];
  const Pass unsplit = summing_pass(router, trial, paired, router.shape()[0]);
  const std::optional<Tile> tile = unsplit.tile(router.device());
  if (!tile) return false;
  int64_t runs = router.shape()[0];
  if (unsplit.sums()) {
    // As many as fill the device once, but none so long that its rounding errors add up.
    constexpr int64_t longest_run = 128;
    const int64_t percent = tile->cluster > 1 ? 85 : 100;  // clusters cannot use every unit
    const int64_t room = int64_t{router.device().compute_units} * tile->resident_groups *
                         tile->lines() * percent / 100 / tile->cluster /
                         (unsplit.line_count() / runs);
    runs = ceil_div(runs, std::min(longest_run, ceil_div(runs, std::max<int64_t>(room, 1))));
  }
  const Route before = router.route();
  place_terms(router, turn, runs);
  if (router.add(summing_pass(router, turn, paired, runs))) return true;
  router.route() = before;
  return false;
}

bool add_correlation(Router& router, Leg turn) {
  if (add_summing_pass(router, turn, true)) return true;
  if (!move_to_spectrum(router, turn, other, turn.axes)) return false;
  if (add_summing_pass(router, turn, false)) return true;
  place_terms(router, turn, router.shape()[0]);
  return add_leg(router, turn);
}

}  // namespace

bool add_round_trip(Router& router, Leg turn) {
  const auto add_at_once = [&](bool paired) {
    Pass pass = router.pass_of(turn);
    pass.round_trip = pass.out.conjugated = true;
    pass.paired = paired;
    return router.add(pass);
  };
  if (router.problem().dy) {
    if (add_at_once(true)) return true;
    if (!move_to_spectrum(router, turn, other, turn.axes)) return false;
  }
  if (add_at_once(false)) return true;
  const Leg back = way_back(router, turn, turn.axes);
  return add_leg(router, turn) && add_leg(router, back);
}

// Rows, then columns with the operation, then rows back; or whole frames at once.
bool add_fused(Router& router) {
  const ops::Fft& problem = router.problem();
  constexpr std::array operations = {Operation::none, Operation::multiply, Operation::correlate,
                                     Operation::project, Operation::project_gradient};
  const bool has_rows = router.legs().size() == 2;
  Leg turn{router.legs()[0]};
  turn.operation = operations[static_cast<int>(problem.pass)];
  turn.in = router.end_at(problem.x, false);
  turn.tensors = {tensor_of(problem.y), tensor_of(problem.dy ? problem.dy : problem.x),
                  problem.dy ? tensor_of(problem.x) : Tensor{}, tensor_of(problem.factor),
                  tensor_of(problem.dmodulus)};
  for (const View view : {source, other}) {
    if (has_rows && turn.tensors[view].location &&
        !move_to_spectrum(router, turn, view, router.legs()[1]))
      return false;
  }
  if (has_rows) turn.in = {};
  if (problem.pass == ops::FftPass::filter_gradient) return add_correlation(router, turn);

  turn.out = router.end_at(problem.y, true);
  if (!has_rows) return add_round_trip(router, leaving_terms(router, turn));
  const Leg rows = way_back(router, turn, router.legs()[1]);
  if (!add_round_trip(router, turn)) return false;
  return (problem.sums() && add_summing_pass(router, rows, false)) ||
         add_leg(router, leaving_terms(router, rows));
}

}  // namespace lamina::gpu::fft
