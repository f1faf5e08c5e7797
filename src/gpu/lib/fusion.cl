// The part of an epilogue that is not simple: see ops/epilogue.hpp. It starts from what finish_sum
// gives. A kernel reads each result's Streams in its own way, or leaves that to fuse_pack.
// totals.cl has the rest.
#include "gpu/lib/epilogue.cl"
#include "gpu/lib/pack.cl"

#define SAVES_VALUES (HAS_SAVED && !HAS_MASK && !MIRRORED)
#define SAVES_MASK (HAS_MASK && !MIRRORED)
#define READS_SAVED_VALUES (HAS_SAVED && !HAS_MASK && MIRRORED)
#define READS_MASK (HAS_MASK && MIRRORED)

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

// Finishes an aligned pack of results, for an epilogue that is in step with them: see
// ops/epilogue.hpp. The offset is the pack's in the result, and the width is a constant.
FUNCTION void fuse_pack(Epilogue e, index_t offset, real* values, int width) {
#if !SIMPLE_EPILOGUE && !HAS_MASK
  u32 residual[MAX_PACK_WORDS], saved[MAX_PACK_WORDS];
  if (HAS_RESIDUAL) LOAD_PACK(residual, e.residual + offset, width);
  if (READS_SAVED_VALUES) LOAD_PACK(saved, e.saved + offset, width);
  real before[8];
  UNROLL for (int i = 0; i < 8; ++i) {
    if (i >= width) break;
    const Streams streams = {HAS_RESIDUAL ? UNPACK(STREAM_TYPE, residual, i) : 0,
                             READS_SAVED_VALUES ? UNPACK(STREAM_TYPE, saved, i) : 0};
    before[i] = with_residual(values[i], streams);
    if (SAVES_VALUES) PACK(STREAM_TYPE, saved, before, i, width);
    values[i] = result_of(before[i], streams, earlier_norm(e, 0, 0), e.parameter);
  }
  if (SAVES_VALUES) STORE_PACK(e.saved + offset, saved, width);
#endif
}
