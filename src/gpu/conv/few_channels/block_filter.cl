// The start of backward_data by blocks; blocks.cpp has the method.
//
// Tiling: one work-item for each element written.
// Limit: memory.

// The filter tap through which the dy row `lowest + tap` of a block reaches the block's pixel i.
FUNCTION bool find_tap(int i, int tap, int pad, int lowest, int stride, int dilation, int taps,
                       int* found) {
  const int distance = i + pad - (lowest + tap) * stride;
  *found = distance / dilation;
  return distance >= 0 && distance % dilation == 0 && *found < taps;
}
#define FIND_TAP(axis, i, tap, found)                                                        \
  find_tap(i, tap, PAD_##axis - SHIFT_##axis, LOWEST_##axis, STRIDE_##axis, DILATION_##axis, \
           FILTER_##axis, found)

// Writes the forward filter (pixel of the block and c, tap, k).
KERNEL void conv_block_filter(INPUT(T, w), OUTPUT(T, blocked), real alpha, real beta, int count,
                              index_t w_k, index_t w_c, index_t w_t, index_t w_r, index_t w_s) {
  LOCATE(w);
  LOCATE(blocked);
  const int number = group_id() * GROUP_SIZE + local_id();
  if (number >= count) return;
  const int k = number % PADDED_FILTERS;
  const int tap = number / PADDED_FILTERS % (TAPS_D * TAPS_H * TAPS_W);
  const int row = number / PADDED_FILTERS / (TAPS_D * TAPS_H * TAPS_W);
  const int pixel = row / GROUP_INPUTS;
  int t, r, s;
  const bool reaches = FIND_TAP(D, pixel / BLOCK_W / BLOCK_H, tap / TAPS_W / TAPS_H, &t) &&
                       FIND_TAP(H, pixel / BLOCK_W % BLOCK_H, tap / TAPS_W % TAPS_H, &r) &&
                       FIND_TAP(W, pixel % BLOCK_W, tap % TAPS_W, &s);
  blocked[number] = k < GROUP_OUTPUTS && reaches
                        ? w[k * w_k + row % GROUP_INPUTS * w_c + t * w_t + r * w_r + s * w_s]
                        : 0;
}
