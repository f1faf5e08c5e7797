// Which part of which product a work-group computes. Tiles are TILE_ROWS x TILE_COLUMNS, and the
// reduction is walked in steps of STEP_LENGTH.
#include "gpu/conv/product/geometry.cl"

typedef struct {
  Product product;
  index_t matrix;  // of partial sums
  index_t first_row;
  int first_column;
  index_t first_term;
  int steps;
} Tile;

// Of the taps *first, *first + step and so on, each `move` from the last, keeps those that lie
// between lowest and highest from the first. Returns their number.
FUNCTION int clip_axis(int* first, int taps, int step, int move, int lowest, int highest) {
  const int count = *first < taps ? (taps - *first - 1) / step + 1 : 0;
  const int begin = lowest <= 0 ? 0 : (lowest - 1) / move + 1;
  const int end = highest < 0 ? 0 : MIN(count, highest / move + 1);
  if (begin >= end) return 0;
  *first += begin * step;
  return end - begin;
}

// Drops the taps that meet only padding in these rows. With the batch fastest, a tile holds few
// positions, so little padding is then multiplied.
FUNCTION void clip_taps(const Geometry* g, Product* product, index_t first_row) {
  const Pixel first = make_pixel(g, first_row);
  const Pixel last = make_pixel(g, MIN(first_row + TILE_ROWS, g->pixels) - 1);
  const int left = first.row == last.row ? first.column : 0;
  const int right = first.row == last.row ? last.column : (int)g->middle_digit - 1;
#if PASS == BACKWARD_DATA
  const int p = (product->h + (int)g->pad_h - product->first_r * DILATION_H) / STRIDE_H;
  const int q = (product->w + (int)g->pad_w - product->first_s * DILATION_W) / STRIDE_W;
  const int taps_h =
      clip_axis(&product->first_r, FILTER_H, TAP_STEP_H, DILATION_H / (STRIDE_H / TAP_STEP_H),
                p + first.row - (int)g->out_height + 1, p + last.row);
  const int taps_w =
      clip_axis(&product->first_s, FILTER_W, TAP_STEP_W, DILATION_W / (STRIDE_W / TAP_STEP_W),
                q + left - (int)g->out_width + 1, q + right);
#else
  const int h = product->h * STRIDE_H - g->pad_h, w = product->w * STRIDE_W - g->pad_w;
  const int taps_h = clip_axis(&product->first_r, FILTER_H, 1, DILATION_H, -h - last.row * STRIDE_H,
                               (int)g->height - 1 - h - first.row * STRIDE_H);
  const int taps_w = clip_axis(&product->first_s, FILTER_W, 1, DILATION_W, -w - right * STRIDE_W,
                               (int)g->width - 1 - w - left * STRIDE_W);
#endif
  product->reduction = (index_t)taps_h * taps_w * TAP_CHANNELS;
  product->taps_w = taps_w;
  product->inverse_taps_w = (1 << 20) / MAX(taps_w, 1) + 1;
}

// Neighbouring groups share rows of a, and then a part of the reduction, while those are in cache.
FUNCTION Tile make_tile(const Geometry* g) {
  const u32 row_tiles = CEIL_DIV(PRODUCT_ROWS(g), TILE_ROWS);
  const u32 splits = g->splits;
  u32 id = group_id();
  Tile tile;
  tile.first_column = id % CEIL_DIV(COLUMNS, TILE_COLUMNS) * TILE_COLUMNS;
  id /= CEIL_DIV(COLUMNS, TILE_COLUMNS);
  tile.first_row = (index_t)(id % row_tiles) * TILE_ROWS;
  id /= row_tiles;
  const int split = id % splits;
  tile.product = make_product(g, id / splits);
  if (CLIP_TAPS) clip_taps(g, &tile.product, tile.first_row);
  tile.matrix = split * g->products + id / splits;

  const index_t steps = CEIL_DIV(tile.product.reduction, STEP_LENGTH);
  const index_t share = CEIL_DIV(steps, g->splits);
  const index_t first_step = MIN(split * share, steps);
  tile.first_term = first_step * STEP_LENGTH;
  tile.steps = MIN(share, steps - first_step);
  return tile;
}
