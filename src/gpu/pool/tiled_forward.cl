// Pooling with small windows, none of them empty. A work-item takes TILE_ROWS outputs of one
// column, for a pack of WIDTH planes, and loads each pixel under them once.
//
// Memory bandwidth is the limit, but in 16-bit types the instruction rate comes close. So a tap in
// the padding reads the nearest pixel, which is in its window anyway, instead of branching; and the
// comparisons ignore NaN, and a work-item that may have met one repeats its tile by the plain
// search.
//
// FRAME_TAPS, ROW_TAPS, COLUMN_TAPS, ROW_STRIDE  the window, which is not dilated
// WHOLE_FRAMES, WHOLE_ROWS, WHOLE_COLUMNS        no window leaves the image along that axis
// RUN                                            neighbouring taps in one load; 1 unless WIDTH is
#define SEARCH_LOOP NO_UNROLL
#include "gpu/pool/search.cl"

#define INPUT_ROWS ((TILE_ROWS - 1) * ROW_STRIDE + ROW_TAPS)
#define LINES (FRAME_TAPS * INPUT_ROWS)  // the rows of all frames
#define ROWS_ARE_APART (ROW_TAPS == 1 && ROW_STRIDE == 1 && WHOLE_ROWS)

KERNEL void pool_tiled(FORWARD_PARAMETERS) {
  LOCATE(x);
  LOCATE(y);
  LOCATE(keys);
  BEGIN_TILE;
  // Rows that share no pixel are dealt out, so that neighbouring work-items store to one run.
  const index_t spacing = ROWS_ARE_APART ? CEIL_DIV(rows.output, TILE_ROWS) : 1;
  const index_t first_p = at.of[row_view] * (ROWS_ARE_APART ? 1 : TILE_ROWS);
  const index_t q = at.of[column_view];
  const index_t o = at.of[frame_view];
  const index_t first_d = o * frames.stride - frames.pad;
  const index_t first_h = first_p * ROW_STRIDE - rows.pad;
  const index_t first_w = q * columns.stride - columns.pad;

  index_t ds[FRAME_TAPS];
  index_t hs[INPUT_ROWS];
  index_t ws[COLUMN_TAPS];
  u32 packs[LINES][COLUMN_TAPS / RUN][PACK_WORDS(T, WIDTH * RUN)];
  UNROLL
  for (int t = 0; t < FRAME_TAPS; ++t)
    ds[t] = WHOLE_FRAMES ? first_d + t : nearest_within(first_d + t, frames.input);
  UNROLL
  for (int s = 0; s < COLUMN_TAPS; ++s)
    ws[s] = WHOLE_COLUMNS ? first_w + s : nearest_within(first_w + s, columns.input);
  UNROLL
  for (int row = 0; row < INPUT_ROWS; ++row) {
    hs[row] = !WHOLE_ROWS      ? nearest_within(first_h + row, rows.input)
              : row < ROW_TAPS ? first_h + row
                               : MIN(first_h + row * spacing, rows.input - 1);
  }
  UNROLL
  for (int line = 0; line < LINES; ++line) {
    UNROLL
    for (int s = 0; s < COLUMN_TAPS; s += RUN)
      LOAD_PACK(packs[line][s / RUN],
                PIXEL(x, x, ds[line / INPUT_ROWS], hs[line % INPUT_ROWS], ws[s]), WIDTH * RUN);
  }

  // A sum of products is NaN if any factor is, and takes two values an instruction.
  real probe = 0;
  real results[TILE_ROWS][WIDTH];
  index_t winners[TILE_ROWS][WIDTH];
  UNROLL
  for (int input = 0; input < LINES * COLUMN_TAPS; ++input) {
    const int line = input / COLUMN_TAPS;
    const int t = line / INPUT_ROWS;
    const int row = line % INPUT_ROWS;
    const int s = input % COLUMN_TAPS;
    u32* const pack = packs[line][s / RUN];
    const bool is_inside =
        ds[t] == first_d + t && (WHOLE_ROWS || hs[row] == first_h + row) && ws[s] == first_w + s;
    if (TASK == AVERAGE && !is_inside) {
      CLEAR_PACK(packs[line][s / RUN]);
    }
    UNROLL
    for (int i = s % RUN; i < WIDTH * RUN && s % RUN == 0; i += 2) {
      probe += UNPACK(T, pack, i) * UNPACK(T, pack, (i + 1) % (WIDTH * RUN));
    }
    // For uint8, the winners count from the tile's first row until they are stored.
    const index_t line_of_tap =
        (ds[t] - first_d) * ROW_TAPS + (WHOLE_ROWS ? row : hs[row] - first_h);
    const index_t index = INDEXES_TAPS ? line_of_tap * COLUMN_TAPS + (ws[s] - first_w)
                                       : ds[t] * frames.index_step + hs[row] * rows.index_step +
                                             ws[s] * columns.index_step;
    UNROLL
    for (int p = 0; p < TILE_ROWS; ++p) {
      const int r = row - p * ROW_STRIDE;
      if (r < 0 || r >= ROW_TAPS) continue;
      const bool is_first = t == 0 && r == 0 && s == 0;
      const index_t none = NO_WINNER + (INDEXES_TAPS ? row * COLUMN_TAPS : 0);
      UNROLL
      for (int i = 0; i < WIDTH; ++i) {
        const real value = UNPACK(T, pack, s % RUN + i);
        if (is_first && (TASK == AVERAGE || NAN_WINS)) {
          results[p][i] = value;
          winners[p][i] = index;
          continue;
        }
        const real before = is_first ? lowest : results[p][i];
        winners[p][i] = value > before ? index : is_first ? none : winners[p][i];
        results[p][i] = TASK == AVERAGE ? before + value : fmax(before, value);
      }
    }
  }

  if (NAN_WINS && probe != probe) {
    NO_UNROLL
    for (int n = 0; n < TILE_ROWS * WIDTH; ++n) {
      const int i = n % WIDTH;
      const index_t p = first_p + n / WIDTH * spacing;
      if (p >= rows.output) break;
      pool_directly(x + i, y + i, keys + i, at, frames, rows, columns, o, p, q, alpha, beta, lowest,
                    1);
    }
    return;
  }

  const real other_extents =
      extent_of(frames, first_d, FRAME_TAPS, 1) * extent_of(columns, first_w, COLUMN_TAPS, 1);
  UNROLL
  for (int p = 0; p < TILE_ROWS; ++p) {
    const index_t own_p = first_p + p * spacing;
    if (p > 0 && own_p >= rows.output) break;
    const real divisor = extent_of(rows, first_h + p * ROW_STRIDE, ROW_TAPS, 1) * other_extents;
    const real reciprocal = real_reciprocal(divisor);
    UNROLL
    for (int i = 0; i < WIDTH; ++i) {
      if (TASK == AVERAGE) results[p][i] = quotient(results[p][i], divisor, reciprocal);
      if (INDEXES_TAPS) winners[p][i] -= p * ROW_STRIDE * COLUMN_TAPS;
    }
    STORE_SCALED_VALUES(T, PIXEL(y, y, o, own_p, q), results[p], WIDTH, alpha, beta);
    if (HAS_KEYS) store_winners(PIXEL(keys, keys, o, own_p, q), winners[p], WIDTH);
  }
}
