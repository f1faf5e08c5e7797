// What both kernels of local response normalisation share; ops/lrn.hpp has the formulas.
//
// T            element type
// FORWARD      the pass
// EXACT_POWER  a denominator may be 0 or negative, which the logarithm cannot take
#define LOOP_VIEWS 5
#include "gpu/lib/loops.cl"
#include "gpu/lib/pack.cl"
#include "gpu/lib/real_math.cl"

enum { result_view, x_view, dy_view, denominator_view, channel_view };

#define LRN_PARAMETERS                                                                            \
  real alpha, real beta, real scale, real power, real k, index_t channels, index_t result_stride, \
      index_t x_stride, index_t dy_stride, index_t denominator_stride

// denominator^-power
FUNCTION real gain_of(real denominator, real power) {
  return EXACT_POWER ? pow(denominator, -power) : real_exp2(-power * real_log2(denominator));
}

// What a channel adds to the gradients of those in its window, from dy * gain. In this order no
// factor leaves the range of float before the product does.
FUNCTION real term_of(real scaled_dy, real x, real denominator) {
  return scaled_dy * (EXACT_POWER ? x / denominator : x * real_reciprocal(denominator));
}
