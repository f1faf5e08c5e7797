// The part of an epilogue that is not simple: see ops/epilogue.hpp. It starts from what finish_sum
// gives. The kernel reads each result's Streams in its own way, and leaves the totals as parts, for
// join_totals.cl.
#include "gpu/lib/epilogue.cl"
#include "gpu/lib/sums.cl"

#define SAVES_VALUES (HAS_SAVED && !HAS_MASK && !MIRRORED)
#define SAVES_MASK (HAS_MASK && !MIRRORED)
#define READS_SAVED_VALUES (HAS_SAVED && !HAS_MASK && MIRRORED)
#define READS_MASK (HAS_MASK && MIRRORED)
#define HAS_MOMENTS (HAS_TOTALS && !MIRRORED)

// What the formula reads at a result's own place.
typedef struct {
  real residual, saved, norm_x;
  bool bit;
} Streams;

// The earlier norm of one channel in one image.
typedef struct {
  real mean, slope, bias;
} EarlierNorm;

FUNCTION EarlierNorm earlier_norm(Epilogue e, int image, int channel) {
  const int group = channel / NORM_GROUP_CHANNELS;
  const EpilogueStrides s = e.strides;
  EarlierNorm norm = {0, 1, 0};
  if (HAS_MEAN) norm.mean = e.mean[image * s.mean_n + group * s.mean_group];
  if (HAS_INVERSE_STD)
    norm.slope = e.inverse_std[image * s.inverse_std_n + group * s.inverse_std_group];
  if (HAS_NORM_SCALE) norm.slope *= TO_REAL(NORM_SCALE_TYPE, e.norm_scale[channel * s.norm_scale]);
  if (HAS_NORM_BIAS) norm.bias = TO_REAL(NORM_BIAS_TYPE, e.norm_bias[channel * s.norm_bias]);
  return norm;
}

FUNCTION real with_residual(real value, Streams streams) {
  return HAS_RESIDUAL ? value + streams.residual : value;
}

FUNCTION real result_of(real value, Streams streams, EarlierNorm norm, real parameter) {
  if (!MIRRORED) return SIMPLE_EPILOGUE ? value : activate(ACTIVATION, value, parameter);
  if (HAS_MASK) return gated_by_bit(ACTIVATION, value, streams.bit, parameter);
  const real z = HAS_SAVED ? streams.saved : fma(streams.norm_x - norm.mean, norm.slope, norm.bias);
  return activation_gradient(ACTIVATION, value, z, parameter);
}

// Moments are those of the results as they are stored, which is what a norm will read. Their centre
// must already be near the results.
FUNCTION void add_to_totals(Sums* totals, real result, Streams streams, EarlierNorm norm) {
  const real term = MIRRORED ? result : result - totals->centre;
  totals->first += term;
  if (!MIRRORED) totals->second += term * term;
  if (HAS_NORM_X) totals->second += term * (streams.norm_x - norm.mean);
}

FUNCTION Sums joined_totals(Sums a, Sums b) {
  return MIRRORED ? joined_sums(a, b) : joined_moments(a, b);
}
