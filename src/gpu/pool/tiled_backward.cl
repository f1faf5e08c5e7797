// The gradient of max pooling with small windows, as a gather. A work-item takes TILE_ROWS x
// TILE_COLUMNS pixels of dx, for a pack of WIDTH planes, and loads each window over them once.
// Memory bandwidth is the limit.
//
// A tile starts where a window would, so that each pixel's tap in each window is a constant.
// TILE_ROWS is a multiple of the stride, and TILE_COLUMNS is the stride; or it is 1, where the
// columns are the finest axis and neighbouring work-items must write neighbouring pixels.
//
// ROW_TAPS, COLUMN_TAPS, ROW_STRIDE, COLUMN_STRIDE  the window, which is not dilated
#include "gpu/pool/window.cl"

// How many windows that start before the tile reach into it.
#define EARLIER_ROWS ((ROW_TAPS - 1) / ROW_STRIDE)
#define EARLIER_COLUMNS ((COLUMN_TAPS - 1) / COLUMN_STRIDE)
#define WINDOW_ROWS (EARLIER_ROWS + TILE_ROWS / ROW_STRIDE)

// Tile (0, 0) starts with window (origin_p, origin_q), or origin_phase columns after it.
KERNEL void pool_tiled(OUTPUT(T, dx), INPUT(T, dy), INPUT(INDEX, indices), Loops tiles, Axis rows,
                       Axis columns, real alpha, real beta, index_t origin_p, index_t origin_q,
                       index_t origin_phase) {
  LOCATE(dx);
  LOCATE(dy);
  LOCATE(indices);
  if (global_id() >= tiles.count) return;
  const Offsets at = offsets_at(tiles, global_id());
  const index_t column = origin_phase + at.of[column_view] * TILE_COLUMNS;
  const int phase = TILE_COLUMNS == COLUMN_STRIDE ? 0 : (int)(column % COLUMN_STRIDE);
  const index_t own_p = origin_p + at.of[row_view] * (TILE_ROWS / ROW_STRIDE);
  const index_t own_q = origin_q + column / COLUMN_STRIDE;
  const index_t first_h = own_p * ROW_STRIDE - rows.pad;
  const index_t first_w = own_q * COLUMN_STRIDE + phase - columns.pad;

  // In place of a window that does not exist or reach the tile, the nearest one is loaded, which is
  // cheaper than a branch, and all bits of its winners are set, which names no pixel.
  u32 gradients[WINDOW_ROWS][EARLIER_COLUMNS + 1][PACK_WORDS(T, WIDTH)];
  u32 winners[WINDOW_ROWS][EARLIER_COLUMNS + 1][PACK_WORDS(INDEX, WIDTH)];
  UNROLL
  for (int down = 0; down < WINDOW_ROWS; ++down) {
    UNROLL
    for (int back = EARLIER_COLUMNS; back >= 0; --back) {
      const index_t p = nearest_within(own_p - EARLIER_ROWS + down, rows.output);
      const index_t q = nearest_within(own_q - back, columns.output);
      LOAD_PACK(gradients[down][back],
                dy + (at.of[y_view] + p * rows.y_stride + q * columns.y_stride), WIDTH);
      LOAD_PACK(
          winners[down][back],
          indices + (at.of[indices_view] + p * rows.indices_stride + q * columns.indices_stride),
          WIDTH);
      const bool reaches = back * COLUMN_STRIDE + phase < COLUMN_TAPS;
      const u32 bad_row = p == own_p - EARLIER_ROWS + down ? 0 : ~0U;
      const u32 bad_column = q == own_q - back && reaches ? 0 : ~0U;
      UNROLL
      for (int i = 0; i < PACK_WORDS(INDEX, WIDTH); ++i)
        winners[down][back][i] |= bad_row | bad_column;
    }
  }

  const index_t dx_offset = at.of[x_view] + first_h * rows.x_stride + first_w * columns.x_stride;
  UNROLL
  for (int pixel = 0; pixel < TILE_ROWS * TILE_COLUMNS; ++pixel) {
    const int row = pixel / TILE_COLUMNS;
    const int across = pixel % TILE_COLUMNS;
    const index_t h = first_h + row;
    const index_t w = first_w + across;
    if (h >= rows.input) break;
    real sums[WIDTH];
    UNROLL
    for (int i = 0; i < WIDTH; ++i) sums[i] = 0;
    UNROLL
    for (int down = 0; down < WINDOW_ROWS; ++down) {
      UNROLL
      for (int back = EARLIER_COLUMNS; back >= 0; --back) {
        const int r = row + (EARLIER_ROWS - down) * ROW_STRIDE;
        const int s = across + back * COLUMN_STRIDE;
        if (r < 0 || r >= ROW_TAPS || s >= COLUMN_TAPS) continue;
        const index_t index = INDEXES_TAPS ? r * COLUMN_TAPS + s + phase : h * columns.input + w;
        UNROLL
        for (int i = 0; i < WIDTH; ++i) {
          if (UNPACK(INDEX, winners[down][back], i) == index)
            sums[i] += UNPACK(T, gradients[down][back], i);
        }
      }
    }
    // Only the first stride of a tile can lie before the image.
    if (row < ROW_STRIDE - 1 && h < 0) continue;
    if (TILE_COLUMNS > 1 && (w < 0 || w >= columns.input)) continue;
    GLOBAL T* const destination =
        dx + (dx_offset + row * rows.x_stride + across * columns.x_stride);
    STORE_SCALED_VALUES(T, destination, sums, WIDTH, alpha, beta);
  }
}
