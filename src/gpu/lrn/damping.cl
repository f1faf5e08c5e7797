// The damping of a response, across channels or within one; see ops/lrn.hpp.
//
// EXACT_POWER  a denominator may be 0 or negative, which the logarithm cannot take
#include "gpu/lib/real_math.cl"

// denominator^-power
FUNCTION real gain_of(real denominator, real power) {
  return EXACT_POWER ? pow(denominator, -power) : real_power(denominator, -power);
}

// What an element adds to the gradients of those in its window: dy * y / denominator, from dy and y
// or from dy * gain and x. In this order no factor leaves the range of float before the product
// does.
FUNCTION real term_of(real gradient, real response, real denominator) {
  if (EXACT_POWER) return gradient * (response / denominator);
  // A quarter of the largest float is within real_reciprocal's range.
  return gradient * (response * (real_reciprocal(denominator * 0.25f) * 0.25f));
}
