// Finishes a filter gradient by adding its partial sums in a fixed order.
//
// The kernels before it multiply by the zeros that fill out their tiles, which turns an infinity
// into NaN. So a sum that is not finite is worked out again from the images.
//
// Tiling: SLICES work-items share the parts of each result.
// Limit: latency; the partial sums are still in the cache.
#include "gpu/conv/narrow/sweep.cl"

#define LANES (GROUP_SIZE / SLICES)

// Every work-item of the group calls it, and gets the total over its lane's slices.
FUNCTION real sum_slices(LOCAL real* scratch, real value) {
  scratch[local_id()] = value;
  group_barrier();
  real total = 0;
  UNROLL
  for (int slice = 0; slice < SLICES; ++slice) total += scratch[slice * LANES + local_id() % LANES];
  return total;
}

KERNEL void narrow_sum_parts(GRADIENT_PARAMETERS) {
  SHARED real scratch[2][GROUP_SIZE];
  BEGIN_SWEEP;
  LOCATE(partials);
  LOCATE(gradient);
  const int slice = local_id() / LANES;
  const int result = group_id() * LANES + local_id() % LANES;
  const int channel = result % TARGET_CHANNELS;
  const int i = result / TARGET_CHANNELS % SOURCE_GROUP;
  const int tap = result / TARGET_CHANNELS / SOURCE_GROUP;
  const int r = tap / COLUMN_TAPS;
  const int s = tap % COLUMN_TAPS;

  real sum = 0;
  if (result < GRADIENT_SIZE) {
    _Pragma("unroll 8") for (int part = slice; part < splits; part += SLICES) {
      sum += partials[(index_t)part * GRADIENT_SIZE + result];
    }
  }
  sum = sum_slices(scratch[0], sum);

  const bool spoiled = !isfinite(sum);
  real again = 0;
  for (index_t line = slice; spoiled && line < (index_t)batch * to.height; line += SLICES) {
    const int image = line / to.height;
    const int p = line % to.height;
    const int row = MEETS(ROW, p, r);
    const int source_channel = channel / TARGET_GROUP * SOURCE_GROUP + i;
    for (int q = 0; q < to.width; ++q) {
      const int column = MEETS(COLUMN, q, s);
      if (!within(row, from.height) || !within(column, from.width)) continue;
      again += TO_REAL(ELEMENT, source[PIXEL_OFFSET(from, image, source_channel, row, column)]) *
               TO_REAL(ELEMENT, target[PIXEL_OFFSET(to, image, channel, p, q)]);
    }
  }
  again = sum_slices(scratch[1], again);

  if (slice > 0 || result >= GRADIENT_SIZE) return;
  STORE_SCALED(ELEMENT, gradient + FILTER_OFFSET(channel, i, r, s), spoiled ? again : sum, alpha,
               beta);
}
