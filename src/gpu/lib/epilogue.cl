// Turns a kernel's sums into its results, by the formula in ops/epilogue.hpp. EpilogueKernel
// defines the constants and passes the arguments. This file has the scale, the shift and the
// activation, which every kernel applies; fusion.cl has the rest.
//
// A kernel fetches a result's Terms when it suits, and hands them back with the sum.
#include "gpu/lib/activations.cl"

#if WIDE_EPILOGUE
typedef i64 epilogue_index_t;
#else
typedef int epilogue_index_t;
#endif

typedef struct {
  epilogue_index_t n, c, d, h, w;
} Strides;

typedef struct {
  Strides shift, residual, saved, norm_x;
  epilogue_index_t scale, norm_scale, norm_bias;
  epilogue_index_t mean_n, mean_group, inverse_std_n, inverse_std_group;
} EpilogueStrides;

typedef struct {
  EpilogueStrides strides;
  real parameter;  // of the activation
  GLOBAL const SCALE_TYPE* scale;
  GLOBAL const SHIFT_TYPE* shift;
  GLOBAL const STREAM_TYPE* residual;
  GLOBAL SAVED_TYPE* saved;
  GLOBAL const STREAM_TYPE* norm_x;
  GLOBAL const real* mean;
  GLOBAL const real* inverse_std;
  GLOBAL const NORM_SCALE_TYPE* norm_scale;
  GLOBAL const NORM_BIAS_TYPE* norm_bias;
  GLOBAL real* parts;  // of the totals
} Epilogue;

// A kernel's last parameters, with READ as INPUT or AWAITED. BEGIN_EPILOGUE gathers them.
#define SIMPLE_PARAMETERS(READ)                                                         \
  EpilogueStrides epilogue_strides, real activation_parameter, READ(SCALE_TYPE, scale), \
      READ(SHIFT_TYPE, shift)
#if SIMPLE_EPILOGUE
#define EPILOGUE_PARAMETERS SIMPLE_PARAMETERS
#define BEGIN_EPILOGUE \
  LOCATE(scale);       \
  LOCATE(shift);       \
  const Epilogue epilogue = {epilogue_strides, activation_parameter, scale, shift}
#else
#define EPILOGUE_PARAMETERS(READ)                                                    \
  SIMPLE_PARAMETERS(READ), READ(STREAM_TYPE, residual), IN_PLACE(SAVED_TYPE, saved), \
      READ(STREAM_TYPE, norm_x), READ(real, mean), READ(real, inverse_std),          \
      READ(NORM_SCALE_TYPE, norm_scale), READ(NORM_BIAS_TYPE, norm_bias), IN_PLACE(real, parts)
#define BEGIN_EPILOGUE                                                                         \
  LOCATE(scale);                                                                               \
  LOCATE(shift);                                                                               \
  LOCATE(residual);                                                                            \
  LOCATE(saved);                                                                               \
  LOCATE(norm_x);                                                                              \
  LOCATE(mean);                                                                                \
  LOCATE(inverse_std);                                                                         \
  LOCATE(norm_scale);                                                                          \
  LOCATE(norm_bias);                                                                           \
  LOCATE(parts);                                                                               \
  const Epilogue epilogue = {                                                                  \
      epilogue_strides, activation_parameter, scale,     shift, residual, saved, norm_x, mean, \
      inverse_std,      norm_scale,           norm_bias, parts}
#endif

// What the formula reads for one result, besides its sum.
typedef struct {
  real scale, shift, parameter;
} Terms;

FUNCTION Terms no_terms(void) {
  const Terms terms = {1, 0, 0};
  return terms;
}

FUNCTION Terms terms_at(Epilogue e, int channel, int row, int column) {
  Terms terms = no_terms();
  const Strides shift = e.strides.shift;
  const epilogue_index_t offset =
      SHIFT_IS_VECTOR ? channel : channel * shift.c + row * shift.h + column * shift.w;
  if (HAS_SCALE) terms.scale = TO_REAL(SCALE_TYPE, e.scale[channel * e.strides.scale]);
  if (HAS_SHIFT) terms.shift = TO_REAL(SHIFT_TYPE, e.shift[offset]);
  terms.parameter = e.parameter;
  return terms;
}

// For a kernel that refuses an epilogue which varies by position. Its tiles may overhang the
// channels.
FUNCTION Terms channel_terms(Epilogue e, int channel, bool exists) {
  Terms terms = exists ? terms_at(e, channel, 0, 0) : no_terms();
  terms.parameter = e.parameter;
  return terms;
}

FUNCTION real scaled_and_shifted(real sum, Terms terms) {
  if (HAS_SCALE) return HAS_SHIFT ? fma(sum, terms.scale, terms.shift) : sum * terms.scale;
  return HAS_SHIFT ? sum + terms.shift : sum;
}

// An epilogue that is not simple has more to do before its activation.
FUNCTION real activated(real value, Terms terms) {
  return SIMPLE_EPILOGUE ? activate(ACTIVATION, value, terms.parameter) : value;
}

// For a sum that began at 0.
FUNCTION real finish_sum(real sum, Terms terms) {
  return activated(scaled_and_shifted(sum, terms), terms);
}

// A sum that begins at start_of_sum saves an addition.
FUNCTION real start_of_sum(Terms terms) { return HAS_SCALE ? 0 : terms.shift; }
FUNCTION real finish_started_sum(real sum, Terms terms) {
  return HAS_SCALE ? finish_sum(sum, terms) : activated(sum, terms);
}
