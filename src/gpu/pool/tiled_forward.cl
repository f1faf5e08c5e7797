// Max pooling with small windows, none of them empty. A work-item takes TILE_ROWS outputs of one
// column, for a pack of WIDTH planes, and loads each pixel under them once.
//
// Memory bandwidth is the limit, but in 16-bit types the instruction rate comes close. So a tap in
// the padding reads the nearest pixel, which is in its window anyway, instead of branching; and the
// comparisons ignore NaN, and a work-item that may have met one repeats its tile by the plain
// search.
//
// ROW_TAPS, COLUMN_TAPS, ROW_STRIDE  the window, which is not dilated
// HAS_INDICES                        winners are recorded
#define SEARCH_LOOP NO_UNROLL
#include "gpu/pool/search.cl"

#define INPUT_ROWS ((TILE_ROWS - 1) * ROW_STRIDE + ROW_TAPS)
#define INPUTS (INPUT_ROWS * COLUMN_TAPS)

KERNEL void pool_tiled(INPUT(T, x), OUTPUT(T, y), OUTPUT(INDEX, indices), Loops tiles, Axis rows,
                       Axis columns, real alpha, real beta) {
  LOCATE(x);
  LOCATE(y);
  LOCATE(indices);
  if (global_id() >= tiles.count) return;
  const Offsets at = offsets_at(tiles, global_id());
  const index_t first_p = at.of[row_view] * TILE_ROWS;
  const index_t q = at.of[column_view];
  const index_t first_h = first_p * ROW_STRIDE - rows.pad;
  const index_t first_w = q * columns.stride - columns.pad;

  u32 packs[INPUTS][PACK_WORDS(T, WIDTH)];
  UNROLL
  for (int input = 0; input < INPUTS; ++input) {
    const index_t h = nearest_within(first_h + input / COLUMN_TAPS, rows.input);
    const index_t w = nearest_within(first_w + input % COLUMN_TAPS, columns.input);
    LOAD_PACK(packs[input], x + (at.of[x_view] + h * rows.x_stride + w * columns.x_stride), WIDTH);
  }

  // A sum of products is NaN if any factor is, and takes two values an instruction.
  real probe = 0;
  real best[TILE_ROWS][WIDTH];
  index_t winners[TILE_ROWS][WIDTH];
  UNROLL
  for (int input = 0; input < INPUTS; ++input) {
    const int row = input / COLUMN_TAPS;
    const int s = input % COLUMN_TAPS;
    const index_t h = nearest_within(first_h + row, rows.input);
    const index_t w = nearest_within(first_w + s, columns.input);
    UNROLL
    for (int i = 0; i < WIDTH; i += 2) {
      probe += UNPACK(T, packs[input], i) * UNPACK(T, packs[input], (i + 1) % WIDTH);
    }
    // For uint8, the winners count from the tile's first row until they are stored.
    const index_t index =
        INDEXES_TAPS ? (h - first_h) * COLUMN_TAPS + (w - first_w) : h * columns.input + w;
    UNROLL
    for (int p = 0; p < TILE_ROWS; ++p) {
      const int r = row - p * ROW_STRIDE;
      if (r < 0 || r >= ROW_TAPS) continue;
      UNROLL
      for (int i = 0; i < WIDTH; ++i) {
        const real value = UNPACK(T, packs[input], i);
        const bool is_first = r == 0 && s == 0;
        winners[p][i] = is_first || value > best[p][i] ? index : winners[p][i];
        best[p][i] = is_first ? value : fmax(best[p][i], value);
      }
    }
  }

  if (probe != probe) {
    NO_UNROLL
    for (int n = 0; n < MIN(TILE_ROWS, rows.output - first_p) * WIDTH; ++n) {
      const int i = n % WIDTH;
      pool_directly(x + (at.of[x_view] + i), y + (at.of[y_view] + i),
                    indices + (at.of[indices_view] + i), HAS_INDICES, rows, columns,
                    first_p + n / WIDTH, q, alpha, beta);
    }
    return;
  }

  const index_t y_offset = at.of[y_view] + first_p * rows.y_stride + q * columns.y_stride;
  const index_t indices_offset =
      at.of[indices_view] + first_p * rows.indices_stride + q * columns.indices_stride;
  UNROLL
  for (int p = 0; p < TILE_ROWS; ++p) {
    if (p > 0 && p >= rows.output - first_p) break;
    STORE_SCALED_VALUES(T, y + (y_offset + p * rows.y_stride), best[p], WIDTH, alpha, beta);
    if (!HAS_INDICES) continue;
    UNROLL
    for (int i = 0; i < WIDTH; ++i)
      winners[p][i] -= INDEXES_TAPS ? p * ROW_STRIDE * COLUMN_TAPS : 0;
    STORE_VALUES(INDEX, indices + (indices_offset + p * rows.indices_stride), winners[p], WIDTH);
  }
}
