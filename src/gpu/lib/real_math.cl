// Constants and functions of `real`. In float they rest on the device's quick ones, which may take
// a subnormal number for 0. real_exp and real_power keep subnormal results all the same, given a
// base that is normal. real_reciprocal is for sizes from 2^-126 to 2^126.

#define REAL_INFINITY ((real)float_from_bits(0x7f800000))
#define REAL_NAN ((real)float_from_bits(0x7fc00000))

#ifdef WIDE_REALS
#define REAL_LOWEST (-1.7976931348623157e308)
FUNCTION real real_exp(real value) { return exp(value); }
FUNCTION real real_power(real base, real exponent) { return exp2(exponent * log2(base)); }
FUNCTION real real_reciprocal(real value) { return 1 / value; }
#else
#define REAL_LOWEST (-3.40282347e38f)
#define LOG2_E 1.44269504f
// The root of any float is a normal number, and multiplication flushes nothing.
FUNCTION real power_of_four(real exponent) {
  const real root = quick_exp2(exponent);
  return root * root;
}
FUNCTION real real_exp(real value) { return power_of_four(value * (LOG2_E / 2)); }
FUNCTION real real_power(real base, real exponent) {
  return power_of_four(exponent / 2 * quick_log2(base));
}
FUNCTION real real_reciprocal(real value) { return quick_reciprocal(value); }
#endif
