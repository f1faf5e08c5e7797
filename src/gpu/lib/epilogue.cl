// Turns a kernel's sums into its results, by the formula in ops/epilogue.hpp. EpilogueKernel
// defines the constants and passes the arguments.
//
// A kernel fetches a result's Terms when it suits, and hands them back with the sum. It never looks
// inside them, nor inside the Epilogue.
#include "gpu/lib/activations.cl"

#if WIDE_EPILOGUE
typedef i64 epilogue_index_t;
#else
typedef int epilogue_index_t;
#endif

typedef struct {
  GLOBAL const BIAS* bias;
  epilogue_index_t bias_c, bias_h, bias_w;
} Epilogue;

// A kernel's last parameters, with READ as INPUT or AWAITED. BEGIN_EPILOGUE gathers them.
#define EPILOGUE_PARAMETERS(READ) \
  READ(BIAS, bias), epilogue_index_t bias_c, epilogue_index_t bias_h, epilogue_index_t bias_w
#define BEGIN_EPILOGUE \
  LOCATE(bias);        \
  const Epilogue epilogue = {bias, bias_c, bias_h, bias_w}

// What the formula reads for one result, besides its sum.
typedef struct {
  real bias;
} Terms;

FUNCTION Terms no_terms(void) {
  const Terms terms = {0};
  return terms;
}

FUNCTION Terms terms_at(Epilogue e, int channel, int row, int column) {
  Terms terms = no_terms();
  const epilogue_index_t offset =
      BIAS_IS_VECTOR ? channel : channel * e.bias_c + row * e.bias_h + column * e.bias_w;
  if (HAS_BIAS) terms.bias = TO_REAL(BIAS, e.bias[offset]);
  return terms;
}

// For a kernel that refuses an epilogue which varies by position. Its tiles may overhang the
// channels.
FUNCTION Terms channel_terms(Epilogue e, int channel, bool exists) {
  return exists ? terms_at(e, channel, 0, 0) : no_terms();
}

// A sum that begins at start_of_sum, and not at 0, saves an addition.
FUNCTION real start_of_sum(Terms terms) { return terms.bias; }
FUNCTION real finish_started_sum(real sum, Terms terms) { return activate(ACTIVATION, sum, 0); }

// For a sum that began at 0.
FUNCTION real finish_sum(real sum, Terms terms) {
  return finish_started_sum(HAS_BIAS ? sum + terms.bias : sum, terms);
}
