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

// Writes the forward filter (pixel of the block and c, tap row, tap column, k).
KERNEL void conv_block_filter(INPUT(T, w), OUTPUT(T, blocked), real alpha, real beta, int count,
                              index_t w_k, index_t w_c, index_t w_r, index_t w_s) {
  LOCATE(w);
  LOCATE(blocked);
  const int number = group_id() * GROUP_SIZE + local_id();
  if (number >= count) return;
  const int k = number % PADDED_FILTERS;
  const int tap = number / PADDED_FILTERS % (TAPS_H * TAPS_W);
  const int row = number / PADDED_FILTERS / (TAPS_H * TAPS_W);
  const int pixel = row / GROUP_INPUTS;
  int r, s;
  const bool reaches_h = find_tap(pixel / BLOCK_W, tap / TAPS_W, PAD_H - SHIFT_H, LOWEST_H,
                                  STRIDE_H, DILATION_H, FILTER_H, &r);
  const bool reaches_w = find_tap(pixel % BLOCK_W, tap % TAPS_W, PAD_W - SHIFT_W, LOWEST_W,
                                  STRIDE_W, DILATION_W, FILTER_W, &s);
  blocked[number] = k < GROUP_OUTPUTS && reaches_h && reaches_w
                        ? w[k * w_k + row % GROUP_INPUTS * w_c + r * w_r + s * w_s]
                        : 0;
}
