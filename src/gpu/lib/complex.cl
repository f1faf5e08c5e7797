// Complex numbers whose parts are `real`. A tensor of that precision is an array of Complex, each
// of which moves in one access.
#include "gpu/lib/real_math.cl"

typedef struct __attribute__((aligned(2 * sizeof(real)))) {
  real re;
  real im;
} Complex;

FUNCTION Complex make_complex(real re, real im) {
  const Complex z = {re, im};
  return z;
}

FUNCTION Complex complex_conjugate(Complex z) { return make_complex(z.re, -z.im); }
FUNCTION Complex complex_add(Complex a, Complex b) {
  return make_complex(a.re + b.re, a.im + b.im);
}
FUNCTION Complex complex_subtract(Complex a, Complex b) {
  return make_complex(a.re - b.re, a.im - b.im);
}
FUNCTION Complex complex_scale(Complex z, real factor) {
  return make_complex(z.re * factor, z.im * factor);
}
FUNCTION Complex complex_multiply(Complex a, Complex b) {
  return make_complex(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
}
FUNCTION real squared_modulus(Complex z) { return z.re * z.re + z.im * z.im; }

// ---- Functions that square their argument, and so first bring it to where that is safe

#ifdef WIDE_REALS
#define MODERATE_LIMIT 0x1p400
#define MODERATING_STEP 0x1p700
#else
#define MODERATE_LIMIT 0x1p44f
#define MODERATING_STEP 0x1p88f
#endif

FUNCTION real larger_part(Complex z) { return fmax(fabs(z.re), fabs(z.im)); }

// A power of two that takes size, or with `undo` brings it back from, where its square is normal.
FUNCTION real moderating_factor(real size, bool undo) {
  const real up = undo ? 1 / MODERATING_STEP : MODERATING_STEP;
  const real down = undo ? MODERATING_STEP : 1 / MODERATING_STEP;
  return size > MODERATE_LIMIT ? down : size < 1 / MODERATE_LIMIT ? up : 1;
}

FUNCTION Complex moderated(Complex z) {
  return complex_scale(z, moderating_factor(larger_part(z), false));
}

FUNCTION real complex_modulus(Complex z) {
  const real size = larger_part(z);
  const real modulus = sqrt(squared_modulus(moderated(z))) * moderating_factor(size, true);
  return size == REAL_INFINITY ? size : modulus;
}

// z / |z|, and 0 for 0.
FUNCTION Complex complex_sign(Complex z) {
  z = moderated(z);
  const real square = squared_modulus(z);
  return complex_scale(z, square == 0 ? 0 : rsqrt(square));
}
