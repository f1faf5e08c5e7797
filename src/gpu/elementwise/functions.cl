// The element-wise functions, one element at a time. FUNCTION_ID picks one.
#include "gpu/lib/activations.cl"
#include "gpu/lib/numbers.cl"

FUNCTION real half_plane_of(Complex z) {
  const bool on_axis = fabs(z.re) <= (real)1 / 1000000 && z.im != 0;
  return (on_axis ? z.im : z.re) < 0 ? -1 : 1;
}

// Smith's method, which squares nothing. Its sums may double a value, so huge ones are quartered.
FUNCTION Number quotient_of(Number a, Number b) {
  if (b.is_real) return make_number(a.z.re / b.z.re, a.z.im / b.z.re, a.is_real);
  const real shrink = fmax(larger_part(a.z), larger_part(b.z)) > REAL_LOWEST / -4 ? 0.25f : 1.0f;
  Complex top = complex_scale(a.z, shrink);
  Complex bottom = complex_scale(b.z, shrink);
  if (fabs(bottom.re) < fabs(bottom.im)) {
    top = make_complex(top.im, -top.re);
    bottom = make_complex(bottom.im, -bottom.re);
  }
  const real slope = bottom.im == 0 ? 0 : bottom.im / bottom.re;
  const real divisor = bottom.re + bottom.im * slope;
  return make_number((top.re + top.im * slope) / divisor, (top.im - top.re * slope) / divisor,
                     false);
}

// By division, so that a number on an axis has a sign of exactly unit length.
FUNCTION Complex sign_of(Number a) {
  if (a.is_real) return make_complex(a.z.re > 0 ? 1 : a.z.re < 0 ? -1 : a.z.re, 0);
  const Complex z = moderated(a.z);
  const real length = sqrt(squared_modulus(z));
  return length == 0 ? make_complex(0, 0) : make_complex(z.re / length, z.im / length);
}

FUNCTION Complex polar_of(real length, real angle) {
  return make_complex(length * cos(angle), length * sin(angle));
}

// The modulus may be out of range although both parts are not, so it is never formed.
FUNCTION Number logarithm_of(Complex z) {
  const real factor = moderating_factor(larger_part(z), false);
  real size = log(sqrt(squared_modulus(complex_scale(z, factor))));
  if (factor != 1) size -= log(factor);
  return make_number(size, atan2(z.im, z.re), false);
}

// Likewise, a large modulus is applied in halves.
FUNCTION Complex exponential_of(Complex z) {
  const bool large = z.re > 64;
  const real size = exp(large ? z.re / 2 : z.re);
  return complex_scale(polar_of(size, z.im), large ? size : 1);
}

FUNCTION Complex power_of(Number a, Number b) {
  if (b.z.re == 2 && b.z.im == 0) return product_of(a, a).z;
  if (Y_PARTS == 1) return make_complex(pow(a.z.re, b.z.re), 0);
  if (b.z.re == 0 && b.z.im == 0) return make_complex(1, 0);
  if (a.z.re == 0 && a.z.im == 0 && b.z.re > 0) return make_complex(0, 0);
  return exponential_of(product_of(b, logarithm_of(a.z)).z);
}

enum { bernoulli_id = hardsigmoid_id + 1 };

FUNCTION u32 scrambled(u32 x) {
  x = (x ^ x >> 16) * 0x85ebca6bU;
  x = (x ^ x >> 13) * 0xc2b2ae35U;
  return x ^ x >> 16;
}

FUNCTION real bernoulli_of(float a, float b, real probability) {
  const u32 hash = scrambled(scrambled(bits_of(a)) + scrambled(~bits_of(b)));
  return (real)(hash >> 8) < probability * 16777216 ? 1 : 0;
}

// In a gradient, a is dy.
FUNCTION real of_reals(real a, real b, real scalar) {
  switch (FUNCTION_ID) {
    case bernoulli_id:
      return bernoulli_of((float)a, (float)b, scalar);
    case relu_backward_id:
    case elu_backward_id:
      return activation_gradient(FUNCTION_ID - 1, a, b, scalar);
    case elu_backward_from_output_id:
      return b <= 0 ? a * (b + scalar) : a;
    case tanh_backward_id:
      return a * ((1 - b) * (1 + b));
    case abs_backward_id:
      return b > 0 ? a : b < 0 ? -a : scalar * a;
    default:
      return FUNCTION_ID < backward_id
                 ? activate(FUNCTION_ID, a, scalar)
                 : activation_gradient(FUNCTION_ID - backward_id, a, b, scalar);
  }
}

FUNCTION Complex apply(Number a, Number b, Number c, Number scalar) {
  switch (FUNCTION_ID) {
    case fill_id:
      return scalar.z;
    case copy_id:
      return a.z;
    case abs_id:
      return make_complex(modulus_of(a), 0);
    case abs_squared_id:
      return make_complex(square_of(a), 0);
    case angle_id:
      return make_complex(atan2(a.z.im, a.z.re), 0);
    case real_id:
      return make_complex(a.z.re, 0);
    case imag_id:
      return make_complex(a.z.im, 0);
    case half_plane_id:
      return make_complex(half_plane_of(a.z), 0);
    case conj_id:
      return conjugate_of(a).z;
    case sign_id:
      return sign_of(a);
    case add_id:
      return complex_add(a.z, b.z);
    case subtract_id:
      return complex_subtract(a.z, b.z);
    case multiply_id:
      return product_of(a, b).z;
    case divide_id:
      return quotient_of(a, b).z;
    case power_id:
      return power_of(a, b);
    case polar_id:
      return polar_of(a.z.re, b.z.re);
    case with_real_id:
      return make_complex(b.z.re, a.z.im);
    case with_imag_id:
      return make_complex(a.z.re, b.z.re);
    case add_scaled_id:
      return complex_add(a.z, product_of(scalar, b).z);
    case addcmul_id:
      return complex_add(a.z, product_of(product_of(scalar, b), c).z);
    case addcdiv_id:
      return complex_add(a.z, product_of(scalar, quotient_of(b, c)).z);
    case masked_fill_id:
      return b.z.re != 0 ? scalar.z : a.z;
    default:
      return make_complex(of_reals(a.z.re, b.z.re, scalar.z.re), 0);
  }
}
