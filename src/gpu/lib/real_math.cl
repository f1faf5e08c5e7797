// Constants and functions of `real`. In float they are the device's quick ones.

#define REAL_INFINITY ((real)float_from_bits(0x7f800000))
#define REAL_NAN ((real)float_from_bits(0x7fc00000))

#ifdef WIDE_REALS
#define REAL_LOWEST (-1.7976931348623157e308)
FUNCTION real real_exp(real value) { return exp(value); }
FUNCTION real real_exp2(real value) { return exp2(value); }
FUNCTION real real_log2(real value) { return log2(value); }
FUNCTION real real_reciprocal(real value) { return 1 / value; }
#else
#define REAL_LOWEST (-3.40282347e38f)
FUNCTION real real_exp(real value) { return quick_exp2(value * 1.44269504f); }
FUNCTION real real_exp2(real value) { return quick_exp2(value); }
FUNCTION real real_log2(real value) { return quick_log2(value); }
FUNCTION real real_reciprocal(real value) { return quick_reciprocal(value); }
#endif
