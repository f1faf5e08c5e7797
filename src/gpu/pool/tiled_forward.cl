// Max pooling with small windows. A work-item takes TILE_ROWS outputs of one column, for a pack of
// WIDTH planes, and loads each pixel under them once. Memory bandwidth is the limit, but in 16-bit
// types the comparisons come close; so they ignore NaN and windows of -inf, and a work-item that
// may have met either does its tile again by the plain search.
//
// ROW_TAPS, COLUMN_TAPS, ROW_STRIDE  the window, which is not dilated
// HAS_INDICES                        winners are recorded
#include "gpu/pool/window.cl"

#define INPUT_ROWS ((TILE_ROWS - 1) * ROW_STRIDE + ROW_TAPS)

KERNEL void pool_tiled(INPUT(T, x), OUTPUT(T, y), OUTPUT(INDEX, indices), Loops tiles, Axis rows,
                       Axis columns, real alpha, real beta) {
  LOCATE(x);
  LOCATE(y);
  LOCATE(indices);
  if (global_id() >= tiles.count) return;
  const Offsets at = offsets_at(tiles, global_id());
  x += at.of[x_view];
  y += at.of[y_view];
  indices += at.of[indices_view];
  const index_t first_p = at.of[row_view] * TILE_ROWS;
  const index_t q = at.of[column_view];
  const index_t first_h = first_p * ROW_STRIDE - rows.pad;
  const index_t first_w = q * columns.stride - columns.pad;

  u32 packs[INPUT_ROWS][COLUMN_TAPS][PACK_WORDS(T, WIDTH)];
  UNROLL
  for (int row = 0; row < INPUT_ROWS; ++row) {
    UNROLL
    for (int s = 0; s < COLUMN_TAPS; ++s) {
      const index_t h = first_h + row;
      const index_t w = first_w + s;
      FILL_PACK(T, packs[row][s], WIDTH, -REAL_INFINITY);
      if (is_within(h, rows.input) && is_within(w, columns.input)) {
        LOAD_PACK(packs[row][s], x + (h * rows.x_stride + w * columns.x_stride), WIDTH);
      }
    }
  }

  // A sum is NaN if any of its terms is, and adding is cheaper than comparing.
  real probes[WIDTH];
  UNROLL
  for (int i = 0; i < WIDTH; ++i) probes[i] = 0;
  real best[TILE_ROWS][WIDTH];
  index_t winners[TILE_ROWS][WIDTH];
  UNROLL
  for (int tap = 0; tap < INPUT_ROWS * COLUMN_TAPS; ++tap) {
    const int row = tap / COLUMN_TAPS;
    const int s = tap % COLUMN_TAPS;
    UNROLL
    for (int i = 0; i < WIDTH; ++i) {
      const real value = UNPACK(T, packs[row][s], i);
      probes[i] += value;
      UNROLL
      for (int p = 0; p < TILE_ROWS; ++p) {
        const int r = row - p * ROW_STRIDE;
        if (r < 0 || r >= ROW_TAPS) continue;
        const index_t index =
            INDEXES_TAPS ? r * COLUMN_TAPS + s : (first_h + row) * columns.input + first_w + s;
        const bool wins = (r == 0 && s == 0) || value > best[p][i];
        best[p][i] = wins ? value : best[p][i];
        winners[p][i] = wins ? index : winners[p][i];
      }
    }
  }

  bool is_sure = true;
  UNROLL
  for (int i = 0; i < WIDTH; ++i) {
    is_sure &= probes[i] == probes[i];
    UNROLL
    for (int p = 0; p < TILE_ROWS; ++p) {
      if (HAS_INDICES) is_sure &= (best[p][i] > -REAL_INFINITY) | (first_p + p >= rows.output);
    }
  }
  if (!is_sure) {
    NO_UNROLL
    for (int n = 0; n < MIN(TILE_ROWS, rows.output - first_p) * WIDTH; ++n) {
      const int i = n % WIDTH;
      pool_directly(x + i, y + i, indices + i, HAS_INDICES, rows, columns, first_p + n / WIDTH, q,
                    alpha, beta);
    }
    return;
  }

  UNROLL
  for (int row = 0; row < TILE_ROWS; ++row) {
    const index_t p = first_p + row;
    if (p >= rows.output) break;
    GLOBAL T* const destination = y + (p * rows.y_stride + q * columns.y_stride);
    STORE_SCALED_VALUES(T, destination, best[row], WIDTH, alpha, beta);
    if (HAS_INDICES) {
      STORE_VALUES(INDEX, indices + (p * rows.indices_stride + q * columns.indices_stride),
                   winners[row], WIDTH);
    }
  }
}
