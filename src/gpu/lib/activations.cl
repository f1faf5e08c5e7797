// The activations and their gradients, for the element-wise kernel and for every epilogue.
#include "gpu/lib/function_ids.cl"
#include "gpu/lib/real_math.cl"

#ifdef WIDE_REALS
FUNCTION real expm1_of_negative(real x) { return expm1(x); }
#else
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
#endif

FUNCTION real tanh_of(real x) {
  const real e = expm1_of_negative(-2 * fabs(x));
  return copysign(e * real_reciprocal(2 + e), x);
}

// id is a constant. In a gradient, a is dy.
FUNCTION real real_function(int id, real a, real b, real scalar) {
  switch (id) {
    case relu_id:
      return a < 0 ? 0 : a;
    case relu_backward_id:
      return b <= 0 ? 0 : a;
    case elu_id:
      return a <= 0 ? scalar * expm1_of_negative(a) : a;
    case elu_backward_id:
      return b <= 0 ? a * (scalar * real_exp(b)) : a;
    case elu_backward_from_output_id:
      return b <= 0 ? a * (b + scalar) : a;
    case tanh_id:
      return tanh_of(a);
    case tanh_backward_id:
      return a * ((1 - b) * (1 + b));
    default:
      return b > 0 ? a : b < 0 ? -a : scalar * a;
  }
}
