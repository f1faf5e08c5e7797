// The activations and their gradients, for the element-wise kernel, the epilogues and the norms.
// In float each takes at most two of the device's quick functions and some twenty other
// instructions, which hide behind the traffic of a 16-bit tensor.
#include "gpu/lib/function_ids.cl"
#include "gpu/lib/real_math.cl"

// These continue the list of function_ids.cl.
enum {
  silu_id = masked_fill_id + 1,
  gelu_id,
  gelu_tanh_id,
  sigmoid_id,
  leaky_relu_id,
  relu6_id,
  hardswish_id,
  hardsigmoid_id,
  backward_id = 256
};

#ifdef WIDE_REALS
#define LITERAL(number) (number)
FUNCTION real expm1_of_negative(real x) { return expm1(x); }
FUNCTION real tanh_of_positive(real x) {
  const real e = expm1(-2 * x);
  return -e / (2 + e);
}
FUNCTION real bell(real x) { return exp(x * x / -2); }
FUNCTION real normal_below(real x, real bell_of_x) { return erfc(x * -0.7071067811865476) / 2; }
#else
#define LITERAL(number) (number##f)

// Half the instructions of expm1, which would be the limit in 16-bit types.
FUNCTION real expm1_of_negative(real x) {
  real series = 1.0f / 40320;
  series = series * x + 1.0f / 5040;
  series = series * x + 1.0f / 720;
  series = series * x + 1.0f / 120;
  series = series * x + 1.0f / 24;
  series = series * x + 1.0f / 6;
  series = series * x + 1.0f / 2;
  const real near_zero = series * (x * x) + x;
  const real far = quick_exp2(x * LOG2_E) - 1;
  return x > -0.5f ? near_zero : far;
}

// As in cpu/simd/activations.hpp.
FUNCTION real tanh_of_positive(real x) {
  const real square = x * x;
  real p = 0.000119528035f;
  p = p * square - 0.000833176135f;
  p = p * square + 0.00306528457f;
  p = p * square - 0.00858346745f;
  p = p * square + 0.0217790492f;
  p = p * square - 0.0539515838f;
  p = p * square + 0.133331805f;
  p = p * square - 0.333333284f;
  const real e = quick_exp2(x * (-2 * LOG2_E));
  return x < 1 ? x + x * (square * p) : 1 - 2 * e * quick_reciprocal(1 + e);
}

// exp(-x^2 / 2)
FUNCTION real bell(real x) { return power_of_four(x * x * (LOG2_E / -4)); }

// The standard normal distribution function, as in cpu/simd/activations.hpp.
FUNCTION real normal_below(real x, real bell_of_x) {
  const real t = quick_reciprocal(1 + fabs(x) * (1.0f / 3));
  real p = -0.024833886f;
  p = p * t + 0.13908659f;
  p = p * t - 0.28961006f;
  p = p * t + 0.23834717f;
  p = p * t - 0.065603845f;
  p = p * t + 0.12460475f;
  p = p * t + 0.11135647f;
  p = p * t + 0.13370442f;
  p = p * t + 0.13294841f;
  const real tail = p * t * bell_of_x;
  return x < 0 ? tail : 1 - tail;
}
#endif

#if SHORT_RESULTS
// A convolution has less time to spare than a pass over memory. Its 16-bit results take these,
// which fit the logarithm of the tail. They err by under 1e-6 * (1 + |x|), and by under a twentieth
// of the spacing of either 16-bit type, however small the result.
FUNCTION real gelu(real x) {
  const real a = fabs(x);
  real p = -1.0157778e-09f;
  p = p * a + 7.41342134e-08f;
  p = p * a - 2.36825986e-06f;
  p = p * a + 4.38610186e-05f;
  p = p * a - 0.000528049772f;
  p = p * a + 0.00442205695f;
  p = p * a - 0.0272296164f;
  p = p * a - 0.229032442f;
  p = p * a - 0.575703263f;
  p = p * a - 0.499987513f;
  const real tail = power_of_four(p);
  return x * (x < 0 ? tail : 1 - tail);
}

FUNCTION real gelu_slope(real x) {
  const real a = fabs(x);
  real p = -3.65829866e-11f;
  p = p * a + 2.89778446e-09f;
  p = p * a - 1.00952363e-07f;
  p = p * a + 2.04325192e-06f;
  p = p * a - 2.68003168e-05f;
  p = p * a + 0.00024154922f;
  p = p * a - 0.00155717938f;
  p = p * a + 0.00744226994f;
  p = p * a - 0.0273758434f;
  p = p * a - 0.280383766f;
  p = p * a - 0.191585883f;
  p = p * a - 0.294202566f;
  const real tail = (0.751791525f - a) * power_of_four(p);
  return x < 0 ? tail : 1 - tail;
}
#else
FUNCTION real gelu(real x) { return x * normal_below(x, bell(x)); }

FUNCTION real gelu_slope(real x) {
  const real height = bell(x);
  return normal_below(x, height) + x * height * LITERAL(0.3989422804014327);
}
#endif

// A probability and 1 less it, each accurate however small it is.
typedef struct {
  real below, above;
} Odds;

FUNCTION Odds logistic(real x) {
  const real e = real_exp(-fabs(x));
  const real large = real_reciprocal(1 + e);
  const real small = e * large;
  const Odds odds = {x < 0 ? small : large, x < 0 ? large : small};
  return odds;
}

// For SiLU, which is near x or has a slope near 1 wherever `above` is small.
FUNCTION Odds rough_logistic(real x) {
#if SHORT_RESULTS
  // The scale keeps the lower tail from being flushed, and costs only bits that these results lack.
  const real scale = 1.0f / 65536 / 65536;
  const real below = quick_reciprocal(scale + quick_exp2(x * -LOG2_E - 32)) * scale;
  const Odds odds = {below, 1 - below};
  return odds;
#else
  return logistic(x);
#endif
}

// The tanh form of GELU is x * logistic(x * (GELU_LINEAR + GELU_CUBIC * x^2)). The square stops
// where that has long levelled off, so that it stays finite.
#define GELU_LINEAR LITERAL(1.5957691216057308)
#define GELU_CUBIC LITERAL(0.07135481627260025)
FUNCTION real gelu_square(real x) { return fmin(x * x, (real)10000); }

#define ONE_SIXTH LITERAL(0.16666666666666666)
FUNCTION real clamped_to_six(real x) { return x < 0 ? 0 : x > 6 ? 6 : x; }

// id is a constant, here and below. copy_id stands for no activation.
FUNCTION real activate(int id, real x, real parameter) {
  switch (id) {
    case relu_id:
      return x < 0 ? 0 : x;
    case elu_id:
      return x <= 0 ? parameter * expm1_of_negative(x) : x;
    case tanh_id:
      return copysign(tanh_of_positive(fabs(x)), x);
    case silu_id:
      return x * rough_logistic(x).below;
    case gelu_id:
      return gelu(x);
    case gelu_tanh_id:
      return x * logistic(x * (GELU_LINEAR + GELU_CUBIC * gelu_square(x))).below;
    case sigmoid_id:
      return logistic(x).below;
    case leaky_relu_id:
      return x > 0 ? x : x * parameter;
    case relu6_id:
      return clamped_to_six(x);
    case hardswish_id:
      return x * (clamped_to_six(x + 3) * ONE_SIXTH);
    case hardsigmoid_id:
      return clamped_to_six(x + 3) * ONE_SIXTH;
    default:
      return x;
  }
}

// dy times the derivative at x.
FUNCTION real activation_gradient(int id, real dy, real x, real parameter) {
  switch (id) {
    case relu_id:
      return x <= 0 ? 0 : dy;
    case elu_id:
      return x <= 0 ? dy * (parameter * real_exp(x)) : dy;
    case tanh_id: {
      const Odds odds = logistic(2 * x);
      return dy * (4 * odds.below * odds.above);
    }
    case silu_id: {
      const Odds odds = rough_logistic(x);
      return dy * (odds.below * (1 + x * odds.above));
    }
    case gelu_id:
      return dy * gelu_slope(x);
    case gelu_tanh_id: {
      const real square = gelu_square(x);
      const Odds odds = logistic(x * (GELU_LINEAR + GELU_CUBIC * square));
      const real steepness = GELU_LINEAR + 3 * GELU_CUBIC * square;
      return dy * (odds.below + odds.below * odds.above * steepness * x);
    }
    case sigmoid_id: {
      const Odds odds = logistic(x);
      return dy * (odds.below * odds.above);
    }
    case leaky_relu_id:
      return x > 0 ? dy : dy * parameter;
    case relu6_id:
      return x > 0 && x < 6 ? dy : 0;
    case hardswish_id:
      return x <= -3 ? 0 : x >= 3 ? dy : dy * ((x + 1.5f) * (2 * ONE_SIXTH));
    case hardsigmoid_id:
      return fabs(x) < 3 ? dy * ONE_SIXTH : 0;
    default:
      return dy;
  }
}

// For an activation of two slopes: whether the gradient passes unchanged at x, and the gradient
// given only that.
FUNCTION bool gate_bit(int id, real x) { return activation_gradient(id, 1, x, 0) != 0; }
FUNCTION real gated_by_bit(int id, real dy, bool bit, real parameter) {
  return bit ? dy : activation_gradient(id, dy, -1, parameter);
}
