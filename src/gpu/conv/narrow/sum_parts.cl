// Finishes a filter gradient by adding its partial sums.
//
// The kernels before it multiply by the zeros that fill out their tiles, which turns an infinity
// into NaN. So a sum that is not finite is worked out again from the images.
//
// Tiling: see parts.cl; WIDTH is 1.
// Limit: latency; the partial sums are still in the cache.
#include "gpu/conv/narrow/sweep.cl"
#include "gpu/conv/parts.cl"

KERNEL void narrow_sum_parts(GRADIENT_PARAMETERS) {
  SHARED Sums scratch[2][GROUP_SIZE];
  BEGIN_SWEEP;
  LOCATE(partials);
  LOCATE(gradient);
  const int slice = own_slice();
  const int result = own_result();
  const int channel = result % TARGET_CHANNELS;
  const int i = result / TARGET_CHANNELS % SOURCE_GROUP;
  const int tap = result / TARGET_CHANNELS / SOURCE_GROUP;
  const int t = VOLUMES ? tap / TAPS : 0;
  const int r = tap / COLUMN_TAPS - t * ROW_TAPS;
  const int s = tap % COLUMN_TAPS;

  const real sum = add_parts(partials, splits, GRADIENT_SIZE, scratch[0]).at[0];
  const bool spoiled = !isfinite(sum);
  Sums again = {{0}};
  for (index_t line = slice; spoiled && line < (index_t)batch * to.depth * to.height;
       line += SLICES) {
    const int image = line / to.height / to.depth;
    const int z = line / to.height % to.depth;
    const int frame = source_frame(from, z, t);
    const int p = line % to.height;
    const int row = MEETS(ROW, p, r);
    const int source_channel = channel / TARGET_GROUP * SOURCE_GROUP + i;
    for (int q = 0; q < to.width; ++q) {
      const int column = MEETS(COLUMN, q, s);
      if (frame < 0 || !within(row, from.height) || !within(column, from.width)) continue;
      again.at[0] +=
          TO_REAL(ELEMENT,
                  source[frame * from.d + PIXEL_OFFSET(from, image, source_channel, row, column)]) *
          TO_REAL(ELEMENT, target[z * to.d + PIXEL_OFFSET(to, image, channel, p, q)]);
    }
  }
  again = join_slices(again, scratch[1]);

  if (slice > 0 || result >= GRADIENT_SIZE) return;
  STORE_SCALED(ELEMENT, gradient + t * FILTER_FRAME + FILTER_OFFSET(channel, i, r, s),
               spoiled ? again.at[0] : sum, alpha, beta);
}
