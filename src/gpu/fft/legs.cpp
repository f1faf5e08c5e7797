// The passes of a leg whose axis is too long for one tile, or has too large a prime factor.
#include <numeric>

#include "gpu/fft/router.hpp"
#include "gpu/lib/streaming.hpp"

namespace lamina::gpu::fft {
namespace {

// Few lengths, so that few kernels serve every large prime.
int64_t padded_length(int64_t length) {
  int64_t best = max_elements;
  for (const int64_t odd : {1, 3, 5}) {
    best = std::min(best, odd * power_of_two_above(ceil_div(2 * length - 1, odd)));
  }
  return best;
}

Sizes even_factors(int64_t length, int count) {
  Sizes factors(count, 1);
  const Sizes primes = ops::prime_factors(length);
  for (auto prime = primes.rbegin(); prime != primes.rend(); ++prime) {
    *std::ranges::min_element(factors) *= *prime;
  }
  std::ranges::sort(factors);
  return factors;
}

// The pass over factors[index] of a long axis, which reads and writes the same points.
Pass pass_over_factor(const Router& router, const Leg& leg, const Sizes& factors, size_t index) {
  const auto product = [](auto first, auto last) {
    return std::accumulate(first, last, int64_t{1}, std::multiplies{});
  };
  const int64_t outer = product(factors.begin(), factors.begin() + static_cast<int64_t>(index));
  const int64_t inner = product(factors.begin() + static_cast<int64_t>(index) + 1, factors.end());
  Pass pass = router.pass_of(leg);
  Axis& points = pass.points[0];
  pass.split = true;
  pass.twist_order = factors[index] * inner;
  Axis blocks{outer};
  for (int view = 0; view < tensor_count; ++view) {
    blocks.strides[view] = points.strides[view] * pass.twist_order;
  }
  Axis neighbours{inner, points.strides};
  neighbours.strides[source_index] = neighbours.strides[result_index] = 1;
  pass.lines.insert(pass.lines.end(), {blocks, neighbours});
  points.size = factors[index];
  points.strides[source_index] = points.strides[result_index] = inner;
  return pass;
}

// The last pass over a long axis, which puts the frequencies in order.
Pass reordering_pass(const Router& router, const Leg& leg, const Sizes& factors) {
  Pass pass = router.pass_of(leg);
  Axis& points = pass.points[0];
  pass.split = true;
  int64_t span = points.size;
  int64_t weight = 1;
  for (const int64_t size : std::span(factors).first(factors.size() - 1)) {
    span /= size;
    Axis digit{size};
    for (int view = 0; view < tensor_count; ++view) {
      digit.strides[view] = points.strides[view] * (view == source ? span : weight);
    }
    digit.strides[result_index] = weight;
    pass.lines.push_back(digit);
    weight *= size;
  }
  points.size = factors.back();
  points.strides[source_index] = 1;
  points.strides[result_index] = weight;
  return pass;
}

// Cooley and Tukey's algorithm with a pass for each factor, or Bluestein's around two of those.
std::vector<Pass> split_passes(const Router& router, const Leg& leg, const Sizes& factors,
                               const Tensor& scratch, bool chirps) {
  Leg inside = leg_between(leg.axes, scratch, scratch);
  inside.real_length = leg.real_length;
  Leg opening = inside;
  opening.tensors[source] = leg.tensors[source];
  opening.in = leg.in;
  Leg closing = leg;
  closing.tensors[source] = scratch;
  closing.in = {};

  const size_t last = factors.size() - 1;
  std::vector<Pass> passes;
  for (size_t i = 0; i < last; ++i) {
    passes.push_back(pass_over_factor(router, i == 0 ? opening : inside, factors, i));
    passes.back().out.twists = true;
  }
  if (!chirps) {
    passes.push_back(reordering_pass(router, closing, factors));
    return passes;
  }
  Pass turn = pass_over_factor(router, inside, factors, last);
  turn.lines.end()[-2].strides[result_index] = factors[last];
  turn.round_trip = true;
  turn.convolution = factors;
  passes.push_back(turn);
  for (size_t i = last; i-- > 0;) {
    passes.push_back(pass_over_factor(router, i == 0 ? closing : inside, factors, i));
    passes.back().in.twists = true;
  }
  return passes;
}

}  // namespace

Pass unsplit_pass(const Router& router, Leg& leg) {
  const int64_t length = router.shape_of(leg)[leg.axes[0]];
  const bool chirps = length > 1 && ops::prime_factors(length).back() >
                                        router.pass_of(leg).largest_prime(router.device());
  const int64_t padded = chirps ? padded_length(length) : length;
  leg.in.chirps = leg.out.chirps = chirps;
  leg.out.conjugated ^= chirps;

  Pass whole = router.pass_of(leg);
  if (chirps) {
    whole.points[0].size = padded;
    whole.round_trip = true;
    whole.convolution = {padded};
  }
  return whole;
}

bool add_leg(Router& router, Leg leg) {
  if (leg.axes.size() == 2) return router.add(router.pass_of(leg));
  const Pass whole = unsplit_pass(router, leg);
  if (router.add(whole)) return true;

  const int64_t padded = whole.points[0].size;
  const Tensor& scratch = router.scratch_along(leg.axes[0], padded);
  constexpr int max_factors = 8;
  for (int count = 2; count <= max_factors; ++count) {
    const Sizes factors = even_factors(padded, count);
    if (router.add(split_passes(router, leg, factors, scratch, leg.in.chirps))) return true;
  }
  return false;
}

// A tile of the second pass holds a few whole rows, and so can take the columns' last factor too.
bool add_long_columns(Router& router, const Leg& columns, const Leg& rows) {
  Leg trial = columns;
  if (unsplit_pass(router, trial).tile(router.device()) || trial.in.chirps) return false;

  const int64_t length = router.shape()[columns.axes[0]];
  Leg both = rows;
  both.axes = {columns.axes[0], rows.axes[0]};
  both.tensors[source] = router.scratch_along(columns.axes[0], length);
  both.in.conjugated = false;  // the first pass leaves the conjugate, if that is wanted
  constexpr int64_t most_rows = 16;
  for (int64_t count = most_rows; count > 1; --count) {
    if (length % count != 0) continue;
    const Sizes factors = {length / count, count};
    Pass second = reordering_pass(router, both, factors);
    second.length = length;
    second.points[1].strides[source_index] = second.points[1].strides[result_index] = 1;
    const Pass first = split_passes(router, columns, factors, both.tensors[source], false)[0];
    if (router.add({first, second})) return true;
  }
  return false;
}

}  // namespace lamina::gpu::fft
