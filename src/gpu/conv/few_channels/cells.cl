// backward_data of a locally connected layer with a handful of input channels. A *cell* is
// STRIDE_H x STRIDE_W pixels of the padded image, which the same few output positions reach.
//
// Tiling: a work-item has one cell of IMAGES images, in every channel, and takes FILTERS channels
// of dy at a time. Neighbouring work-items share their weights, and neighbouring cells their dy.
// Limit: loads from the cache, one for about every twelve multiply-adds.
#include "gpu/lib/epilogue.cl"
#include "gpu/lib/pack.cl"

#define CELL_VALUES (STRIDE_H * STRIDE_W * GROUP_INPUTS)
#define CHANNEL_OF(value) ((value) % GROUP_INPUTS)
#define COLUMN_OF(value) ((value) / GROUP_INPUTS % STRIDE_W)
#define ROW_OF(value) ((value) / GROUP_INPUTS / STRIDE_W)

// Adds the part of one position, whose tap (r, s) meets the cell's first pixel.
FUNCTION void add_position(real sums[][IMAGES], GLOBAL const T* dy, index_t dy_k, GLOBAL const T* w,
                           int r, int s) {
  u32 gradients[FILTERS][PACK_WORDS(T, IMAGES)];
  UNROLL for (int k = 0; k < FILTERS; ++k) LOAD_PACK(gradients[k], dy + k * dy_k, IMAGES);
  w += (index_t)r * W_R + (index_t)s * W_S;
  u32 weights[CELL_VALUES][PACK_WORDS(T, FILTERS)];
  UNROLL for (int i = 0; i < CELL_VALUES; ++i) {
    const index_t offset =
        (index_t)CHANNEL_OF(i) * W_C + (index_t)ROW_OF(i) * W_R + (index_t)COLUMN_OF(i) * W_S;
    CLEAR_PACK(weights[i]);
    if (r + ROW_OF(i) < FILTER_H && s + COLUMN_OF(i) < FILTER_W)
      LOAD_PACK(weights[i], w + offset, FILTERS);
  }
  UNROLL for (int i = 0; i < CELL_VALUES; ++i) {
    if (r + ROW_OF(i) >= FILTER_H || s + COLUMN_OF(i) >= FILTER_W) continue;
    UNROLL for (int j = 0; j < FILTERS * IMAGES; ++j) {
      const int k = j / IMAGES, n = j % IMAGES;
      sums[i][n] += UNPACK(T, weights[i], k) * UNPACK(T, gradients[k], n);
    }
  }
}

KERNEL void conv_cells(INPUT(T, dy), INPUT(T, w), OUTPUT(T, dx), real alpha, real beta,
                       index_t items, DIVISOR(packs), DIVISOR(cells_across), int height, int width,
                       int out_height, int out_width, int pad_h, int pad_w, index_t dy_n,
                       index_t dy_k, index_t dy_p, index_t dy_q, index_t dx_n, index_t dx_c,
                       index_t dx_h, index_t dx_w, index_t w_p, index_t w_q,
                       EPILOGUE_PARAMETERS(INPUT)) {
  LOCATE(dy);
  LOCATE(w);
  LOCATE(dx);
  BEGIN_EPILOGUE;
  const index_t item = (index_t)group_id() * GROUP_SIZE + local_id();
  if (item >= items) return;
  const index_t cell = DIVIDE(item, packs);
  const index_t cell_row = DIVIDE(cell, cells_across);
  const index_t image = (item - cell * packs) * IMAGES;
  // The last position that reaches the cell.
  const int last_p = (int)cell_row + pad_h / STRIDE_H;
  const int last_q = (int)(cell - cell_row * cells_across) + pad_w / STRIDE_W;

  real sums[CELL_VALUES][IMAGES];
  UNROLL for (int i = 0; i < CELL_VALUES * IMAGES; ++i) sums[i / IMAGES][i % IMAGES] = 0;
  NO_UNROLL for (int r = 0, p = last_p; r < FILTER_H && p >= 0; r += STRIDE_H, --p) {
    if (p >= out_height) continue;
    NO_UNROLL for (index_t k = 0; k < GROUP_OUTPUTS; k += FILTERS) {
      UNROLL for (int s = 0; s < FILTER_W; s += STRIDE_W) {
        const int q = last_q - s / STRIDE_W;
        if ((u32)q >= (u32)out_width) continue;
        add_position(sums, dy + (image * dy_n + k * dy_k + p * dy_p + q * dy_q), dy_k,
                     w + (p * w_p + q * w_q + k * W_K), r, s);
      }
    }
  }

  UNROLL for (int i = 0; i < CELL_VALUES; ++i) {
    const int c = CHANNEL_OF(i);
    const int row = last_p * STRIDE_H + ROW_OF(i) - pad_h;
    const int column = last_q * STRIDE_W + COLUMN_OF(i) - pad_w;
    if ((u32)row >= (u32)height || (u32)column >= (u32)width) continue;
    const Terms terms = terms_at(epilogue, c, row, column);
    UNROLL for (int n = 0; n < IMAGES; ++n) sums[i][n] = finish_sum(sums[i][n], terms);
    UNROLL for (int n = 0; n < IMAGES; n += RESULT_WIDTH) {
      GLOBAL T* target = dx + ((image + n) * dx_n + c * dx_c + row * dx_h + column * dx_w);
      STORE_SCALED_VALUES(T, target, sums[i] + n, RESULT_WIDTH, alpha, beta);
    }
  }
}
