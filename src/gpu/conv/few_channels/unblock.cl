// The end of backward_data by blocks; blocks.cpp has the method.
//
// Tiling: one work-item for each pixel written.
// Limit: memory.
#include "gpu/lib/epilogue.cl"

// The output whose window starts this far into the padded input, or -1.
FUNCTION int output_at(int start, int stride, int outputs) {
  return start % stride == 0 && (u32)(start / stride) < (u32)outputs ? start / stride : -1;
}
#define OUTPUT_AT(axis, input, tap, outputs) \
  output_at((int)(input) + PAD_##axis - (tap)*DILATION_##axis, STRIDE_##axis, outputs)

// Moves each pixel from its block to dx. The blocked filter's zeros turn an infinity in dy into
// NaN for the whole block, so a value that is not finite is summed again directly.
KERNEL void conv_unblock(INPUT(STAGED, blocks), INPUT(T, dy), INPUT(T, w), OUTPUT(T, dx),
                         real alpha, real beta, index_t pixels, DIVISOR(low_digit),
                         DIVISOR(middle_digit), DIVISOR(high_digit), int out_depth, int out_height,
                         int out_width, index_t block_n, index_t block_c, index_t block_d,
                         index_t block_h, index_t block_w, index_t dx_n, index_t dx_c, index_t dx_d,
                         index_t dx_h, index_t dx_w, index_t dy_n, index_t dy_k, index_t dy_z,
                         index_t dy_p, index_t dy_q, index_t w_k, index_t w_c, index_t w_t,
                         index_t w_r, index_t w_s, EPILOGUE_PARAMETERS(INPUT)) {
  LOCATE(blocks);
  LOCATE(dy);
  LOCATE(w);
  LOCATE(dx);
  BEGIN_EPILOGUE;
  const index_t number = (index_t)group_id() * GROUP_SIZE + local_id();
  if (number >= pixels) return;
  const index_t upper = DIVIDE(number, low_digit);
  const index_t uppermost = DIVIDE(upper, middle_digit);
  const index_t top = VOLUMES ? DIVIDE(uppermost, high_digit) : 0;
  const u32 high = uppermost - top * high_digit;
  const u32 middle = upper - uppermost * middle_digit, low = number - upper * low_digit;
  const index_t n = BATCH_FASTEST ? low : VOLUMES ? top : high;
  const u32 frame = BATCH_FASTEST || !VOLUMES ? top : high;
  const u32 row = BATCH_FASTEST ? high : middle;
  const u32 column = BATCH_FASTEST ? middle : low;
  const u32 d = frame + SHIFT_D, h = row + SHIFT_H, v = column + SHIFT_W;
  const u32 pixel = (d % BLOCK_D * BLOCK_H + h % BLOCK_H) * BLOCK_W + v % BLOCK_W;
  const index_t channel_step = STAGED_PLANES ? block_c : 1;
  blocks += n * block_n + d / BLOCK_D * block_d + h / BLOCK_H * block_h + v / BLOCK_W * block_w +
            pixel * GROUP_INPUTS * channel_step;
  dx += n * dx_n + (int)frame * dx_d + (int)row * dx_h + (int)column * dx_w;

  real values[GROUP_INPUTS];
  UNROLL for (int c = 0; c < GROUP_INPUTS; ++c) values[c] =
      TO_REAL(STAGED, blocks[c * channel_step]);
  UNROLL for (int c = 0; c < GROUP_INPUTS; ++c) {
    real sum = values[c];
    if (!isfinite(sum)) {
      sum = 0;
      NO_UNROLL for (int tap = 0; tap < FILTER_D * FILTER_H * FILTER_W; ++tap) {
        const int t = tap / FILTER_W / FILTER_H, r = tap / FILTER_W % FILTER_H, s = tap % FILTER_W;
        const int z = OUTPUT_AT(D, frame, t, out_depth), p = OUTPUT_AT(H, row, r, out_height);
        const int q = OUTPUT_AT(W, column, s, out_width);
        NO_UNROLL for (int k = 0; (z | p | q) >= 0 && k < GROUP_OUTPUTS; ++k) {
          sum += TO_REAL(T, dy[n * dy_n + k * dy_k + z * dy_z + p * dy_p + q * dy_q]) *
                 TO_REAL(T, w[k * w_k + c * w_c + t * w_t + r * w_r + s * w_s]);
        }
      }
    }
    const real value = finish_sum(sum, terms_at(epilogue, c, row, column));
    STORE_SCALED(T, dx + c * dx_c, value, alpha, beta);
  }
}
