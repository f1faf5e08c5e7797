// The end of backward_data by blocks; blocks.cpp has the method.
//
// Tiling: one work-item for each pixel written.
// Limit: memory.
#include "gpu/lib/epilogue.cl"

// Moves each pixel from its block to dx. The blocked filter's zeros turn an infinity in dy into
// NaN for the whole block, so a value that is not finite is summed again directly.
KERNEL void conv_unblock(INPUT(STAGED, blocks), INPUT(T, dy), INPUT(T, w), OUTPUT(T, dx),
                         real alpha, real beta, index_t pixels, DIVISOR(low_digit),
                         DIVISOR(middle_digit), int out_height, int out_width, index_t block_n,
                         index_t block_c, index_t block_h, index_t block_w, index_t dx_n,
                         index_t dx_c, index_t dx_h, index_t dx_w, index_t dy_n, index_t dy_k,
                         index_t dy_p, index_t dy_q, index_t w_k, index_t w_c, index_t w_r,
                         index_t w_s, EPILOGUE_PARAMETERS(INPUT)) {
  LOCATE(blocks);
  LOCATE(dy);
  LOCATE(w);
  LOCATE(dx);
  BEGIN_EPILOGUE;
  const index_t number = (index_t)group_id() * GROUP_SIZE + local_id();
  if (number >= pixels) return;
  const index_t upper = DIVIDE(number, low_digit);
  const index_t high = DIVIDE(upper, middle_digit);
  const u32 middle = upper - high * middle_digit, low = number - upper * low_digit;
  const index_t n = BATCH_FASTEST ? low : high;
  const u32 row = BATCH_FASTEST ? high : middle;
  const u32 column = BATCH_FASTEST ? middle : low;
  const u32 shifted_row = row + SHIFT_H, shifted_column = column + SHIFT_W;
  const index_t channel_step = STAGED_PLANES ? block_c : 1;
  blocks +=
      n * block_n + shifted_row / BLOCK_H * block_h + shifted_column / BLOCK_W * block_w +
      (shifted_row % BLOCK_H * BLOCK_W + shifted_column % BLOCK_W) * GROUP_INPUTS * channel_step;
  dx += n * dx_n + (int)row * dx_h + (int)column * dx_w;

  real values[GROUP_INPUTS];
  UNROLL for (int c = 0; c < GROUP_INPUTS; ++c) values[c] =
      TO_REAL(STAGED, blocks[c * channel_step]);
  UNROLL for (int c = 0; c < GROUP_INPUTS; ++c) {
    real sum = values[c];
    if (!isfinite(sum)) {
      sum = 0;
      NO_UNROLL for (int tap = 0; tap < FILTER_H * FILTER_W; ++tap) {
        const int down = (int)row + PAD_H - tap / FILTER_W * DILATION_H;
        const int across = (int)column + PAD_W - tap % FILTER_W * DILATION_W;
        const int p = down / STRIDE_H, q = across / STRIDE_W;
        if (down % STRIDE_H != 0 || across % STRIDE_W != 0 || (u32)p >= (u32)out_height ||
            (u32)q >= (u32)out_width)
          continue;
        NO_UNROLL for (int k = 0; k < GROUP_OUTPUTS; ++k) {
          sum += TO_REAL(T, dy[n * dy_n + k * dy_k + p * dy_p + q * dy_q]) *
                 TO_REAL(T, w[k * w_k + c * w_c + tap / FILTER_W * w_r + tap % FILTER_W * w_s]);
        }
      }
    }
    const real value = finish_sum(sum, terms_at(epilogue, c, row, column));
    STORE_SCALED(T, dx + c * dx_c, value, alpha, beta);
  }
}
