// The routes of real signals. Along their last axis, one complex line does the work of two.
#include <utility>

#include "gpu/fft/router.hpp"

namespace lamina::gpu::fft {
namespace {

// An even line of the real ends is taken as half as many pairs.
Pass mirroring_pass(const Router& router, const Leg& leg) {
  const ops::Fft& problem = router.problem();
  Pass pass = router.pass_of(leg);
  pass.mirrors = true;
  pass.round_trip = pass.out.real_type.has_value();
  pass.in.conjugated = false;
  Axis& last = pass.points.back();
  last.size /= 2;
  const auto pair_up = [&](End& end, View view, const Operand& operand) {
    if (!end.real_type) return;
    const Sizes& strides = leg.tensors[view].strides;
    end.pair_stride = strides.back();
    end.packed_pairs = strides.back() == 1 && operand.alignment >= 2 * size_of(operand.dtype) &&
                       std::all_of(strides.begin(), strides.end() - 1,
                                   [](int64_t stride) { return stride % 2 == 0; });
    last.strides[view] *= 2;
  };
  pair_up(pass.in, source, problem.x);
  pair_up(pass.out, result, problem.y);
  return pass;
}

// Two rows of one frame are taken as one complex line.
bool add_twins(Router& router, Leg leg) {
  if (leg.axes.size() > 1 || router.legs().size() == 1) return false;
  Pass pass = unsplit_pass(router, leg);
  Axis& rows = pass.lines.back();
  pass.twinned_rows = std::exchange(rows.size, ceil_div(rows.size, 2));
  pass.in.pair_stride = std::exchange(rows.strides[source], 2 * rows.strides[source]);
  pass.out.pair_stride = std::exchange(rows.strides[result], 2 * rows.strides[result]);
  rows.strides[result_index] = 2;
  const std::optional<Tile> tile = pass.tile(router.device());
  return tile && tile->cluster == 1 && router.add(pass);
}

// The innermost leg: from x to a spectrum, from one to y, or with the product from x to y.
bool add_real_leg(Router& router, const Tensor& from, const Tensor& to, bool multiplies = false) {
  const ops::Fft& problem = router.problem();
  const bool opens = from.location.slot == problem.x.slot && !problem.inverse;
  const bool closes = to.location.slot == problem.y.slot && !is_complex(problem.y.dtype);
  Leg leg = leg_between(router.legs().back(), from, to, !opens);
  leg.real_length = problem.lengths[problem.lengths.size() - 1];
  if (opens) leg.in = router.end_at(problem.x, false);
  if (closes) leg.out = router.end_at(problem.y, true);
  if (multiplies) {
    leg.operation = Operation::multiply;
    leg.tensors[factor] = tensor_of(problem.factor);
  }
  if (leg.real_length % 2 == 0 && router.add(mirroring_pass(router, leg))) return true;
  if (add_twins(router, leg)) return true;

  // Any other line is taken as complex.
  if (opens && closes) {
    Pass pass = router.pass_of(leg);
    pass.round_trip = pass.halved_factor = true;
    pass.inner_weight = 2;
    return router.add(pass);
  }
  End& spectrum = opens ? leg.out : leg.in;
  spectrum.halved = true;
  spectrum.limit = router.shape().back();
  return add_leg(router, leg);
}

}  // namespace

// The real axis comes first on the way to a spectrum, and last on the way back.
bool add_real(Router& router) {
  const ops::Fft& problem = router.problem();
  const std::vector<std::vector<int>>& legs = router.legs();
  const Tensor x = tensor_of(problem.x);
  const Tensor y = tensor_of(problem.y);
  const bool filters = problem.pass == ops::FftPass::filter;
  if (legs.size() == 1) {
    return add_real_leg(router, x, y, filters) ||
           (filters && add_real_leg(router, x, router.spectrum_of(source), true) &&
            add_real_leg(router, router.spectrum_of(source), y));
  }
  const Tensor spectrum = router.spectrum_of(source);
  if (!problem.inverse && !add_real_leg(router, x, spectrum)) return false;
  if (filters) {
    Leg turn{legs[0], {spectrum, spectrum, {}, tensor_of(problem.factor)}};
    turn.operation = Operation::multiply;
    return add_round_trip(router, turn) && add_real_leg(router, spectrum, y);
  }
  for (size_t i = 0; i + 1 < legs.size(); ++i) {
    const Tensor& from = problem.inverse && i == 0 ? x : spectrum;
    const Tensor& to = !problem.inverse && i + 2 == legs.size() ? y : spectrum;
    if (!add_leg(router, leg_between(legs[i], from, to, problem.inverse))) return false;
  }
  return !problem.inverse || add_real_leg(router, spectrum, y);
}

}  // namespace lamina::gpu::fft
