// The end of a pass by overlap-add; overlap_add.cpp has the method.
//
// Tiling: one work-item for each result. Neighbours follow the order of the products in memory.
// Limit: memory; each product is read once.
#include "gpu/conv/phases.cl"
#include "gpu/lib/epilogue.cl"

#define TARGET_GROUP (BACKWARD ? GROUP_INPUTS : GROUP_OUTPUTS)

// Without dilation, a long stride needs no search.
FUNCTION int first_backward_tap(int padded, int taps, int stride, int dilation, int step) {
  return dilation == 1 && padded >= 0 ? padded % stride
                                      : first_tap(padded, taps, stride, dilation, step);
}

// The taps that may reach a result along the axis D, H or W, and the source pixel that each meets.
#define FOR_EACH_TAP(axis, tap, position)                                                       \
  for (int tap = BACKWARD ? first_backward_tap(position + PAD_##axis, FILTER_##axis,            \
                                               STRIDE_##axis, DILATION_##axis, TAP_STEP_##axis) \
                          : 0;                                                                  \
       tap < FILTER_##axis; tap += TAP_STEP_##axis)
#define SOURCE(axis, tap, position)                                           \
  (BACKWARD ? (position + PAD_##axis - tap * DILATION_##axis) / STRIDE_##axis \
            : position * STRIDE_##axis - PAD_##axis + tap * DILATION_##axis)

KERNEL void conv_overlap_add(INPUT(real, products), OUTPUT(T, result), real alpha, real beta,
                             index_t count, DIVISOR(width), DIVISOR(height), DIVISOR(depth),
                             int source_depth, int source_height, int source_width, index_t from_n,
                             index_t from_c, index_t from_d, index_t from_h, index_t from_w,
                             index_t to_n, index_t to_c, index_t to_d, index_t to_h, index_t to_w,
                             EPILOGUE_PARAMETERS(INPUT)) {
  LOCATE(products);
  LOCATE(result);
  BEGIN_EPILOGUE;
  const index_t number = (index_t)group_id() * GROUP_SIZE + local_id();
  if (number >= count) return;
  const index_t pixel = CHANNELS_FASTEST ? number / TARGET_GROUP : number;
  const index_t line = DIVIDE(pixel, width);
  const index_t frame = DIVIDE(line, height);
  const index_t plane = DIVIDE(frame, depth);
  const int w = pixel - line * width, h = line - frame * height, d = frame - plane * depth;
  const int i = (CHANNELS_FASTEST ? number : plane) % TARGET_GROUP;
  const index_t groups = CHANNELS_FASTEST ? plane : plane / TARGET_GROUP;
  const int group = groups % GROUPS;
  const index_t n = groups / GROUPS;

  real sum = 0;
  NO_UNROLL FOR_EACH_TAP(D, t, d) {
    const int z = SOURCE(D, t, d);
    if ((u32)z >= (u32)source_depth) continue;
    NO_UNROLL FOR_EACH_TAP(H, r, h) {
      const int p = SOURCE(H, r, h);
      if ((u32)p >= (u32)source_height) continue;
      const index_t first_row = ((group * FILTER_D + t) * FILTER_H + r) * FILTER_W;
      const index_t start = n * from_n + z * from_d + p * from_h;
      _Pragma("unroll 8") FOR_EACH_TAP(W, s, w) {
        const int q = SOURCE(W, s, w);
        const index_t row = (first_row + s) * TARGET_GROUP + i;
        sum += (u32)q < (u32)source_width ? products[start + row * from_c + q * from_w] : 0;
      }
    }
  }
  const int channel = group * TARGET_GROUP + i;
  const real value = finish_sum(sum, terms_at(epilogue, channel, h, w));
  STORE_SCALED(T, result + (n * to_n + channel * to_c + d * to_d + h * to_h + w * to_w), value,
               alpha, beta);
}
