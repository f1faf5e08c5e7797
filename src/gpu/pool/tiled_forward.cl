// Pooling with small windows, none of them empty. A work-item takes TILE_FRAMES x TILE_ROWS x
// TILE_COLUMNS outputs, for a pack of WIDTH planes. It loads each pixel under them once, and pools
// each frame alone before it pools across them.
//
// Memory bandwidth is the limit, but in 16-bit types the instruction rate comes close. So a tap in
// the padding reads the nearest pixel, which is in its window anyway, instead of branching; and the
// comparisons ignore NaN, and a work-item that may have met one repeats its tile by the plain
// search.
//
// FRAME_TAPS, FRAME_STRIDE, and the same for ROW and COLUMN  the window, which is not dilated
// WHOLE_FRAMES, WHOLE_ROWS, WHOLE_COLUMNS  no window leaves the image along that axis
// RUN, COLUMN_PAD  where WIDTH is 1, a tile may load TILE_COLUMNS strides as one aligned run
// MAY_PAIR         it is a 16-bit maximum, which NaN wins, and any indices are taps
#define SEARCH_LOOP NO_UNROLL
#include "gpu/pool/search.cl"

#define INPUT_FRAMES ((TILE_FRAMES - 1) * FRAME_STRIDE + FRAME_TAPS)
#define INPUT_ROWS ((TILE_ROWS - 1) * ROW_STRIDE + ROW_TAPS)
#define INPUT_COLUMNS ((TILE_COLUMNS - 1) * COLUMN_STRIDE + COLUMN_TAPS)
#define RUNS (WHOLE_COLUMNS ? MAX(INPUT_COLUMNS / RUN, 1) : 1)
#define IS_IN_RUN(column) (RUN > 1 && (column) >= COLUMN_PAD && (column) < COLUMN_PAD + RUNS * RUN)
#define ROWS_ARE_APART (ROW_TAPS == 1 && ROW_STRIDE == 1 && WHOLE_ROWS)
// A tile's outputs in one row, which are planes or else columns.
#define LANES (WIDTH * TILE_COLUMNS)
#define COLUMN_OF(lane, tap) ((lane) / WIDTH * COLUMN_STRIDE + (tap))

// ---- A unit is what one step works on: a lane, or two whose values and taps share words.

#if defined(COMPARES_PAIRS) && MAY_PAIR && LANES % 2 == 0
#define UNIT_LANES 2
typedef struct {
  u32 value;
  u32 winner;
} Unit;

#define VALUE_OF(unit, i) UNPACK(T, &(unit).value, i)
#define WINNER_OF(unit, i) ((index_t)((unit).winner >> 16 * (i)&0xffff))
#define IN_ALL_LANES(index) ((u32)(index)*0x10001)

// packs and indices are those of the unit's first and last lane, which is at this plane.
FUNCTION Unit unit_of(const u32* first_pack, const u32* last_pack, int plane, index_t first_index,
                      index_t last_index) {
  const u32 pair =
      WIDTH > 1 ? first_pack[plane / 2] : (first_pack[0] & 0xffff) | last_pack[0] << 16;
  const Unit unit = {pair, (u32)first_index + ((u32)last_index << 16)};
  return unit;
}

FUNCTION Unit pooled(Unit before, Unit next) {
  const u32 wins = PASTE(greater_pair_, T)(next.value, before.value);
  const Unit unit = {PASTE(max_pair_, T)(before.value, next.value),
                     (next.winner & wins) | (before.winner & ~wins)};
  return unit;
}

FUNCTION Unit alone(Unit first, real lowest) { return first; }

#else
#define UNIT_LANES 1
typedef struct {
  real value;
  index_t winner;
} Unit;

#define VALUE_OF(unit, i) (unit).value
#define WINNER_OF(unit, i) (unit).winner
#define IN_ALL_LANES(index) (index)

FUNCTION Unit unit_of(const u32* first_pack, const u32* last_pack, int plane, index_t first_index,
                      index_t last_index) {
  const Unit unit = {UNPACK(T, first_pack, plane), first_index};
  return unit;
}

FUNCTION Unit pooled(Unit before, Unit next) {
  const Unit unit = {TASK == AVERAGE ? before.value + next.value : fmax(before.value, next.value),
                     next.value > before.value ? next.winner : before.winner};
  return unit;
}

FUNCTION Unit alone(Unit first, real lowest) {
  if (TASK == MAXIMUM && !NAN_WINS) first.value = fmax(lowest, first.value);
  return first;
}
#endif

#define UNITS (LANES / UNIT_LANES)

KERNEL void pool_tiled(FORWARD_PARAMETERS) {
  LOCATE(x);
  LOCATE(y);
  LOCATE(keys);
  BEGIN_TILE;
  // Rows that share no pixel are dealt out, so that neighbouring work-items store to one run.
  const index_t spacing = ROWS_ARE_APART ? CEIL_DIV(rows.output, TILE_ROWS) : 1;
  const index_t first_o = at.of[frame_view] * TILE_FRAMES;
  const index_t first_p = at.of[row_view] * (ROWS_ARE_APART ? 1 : TILE_ROWS);
  const index_t first_q = at.of[column_view] * TILE_COLUMNS;
  const index_t first_d = first_o * FRAME_STRIDE - frames.pad;
  const index_t first_h = first_p * ROW_STRIDE - rows.pad;
  const index_t first_w = first_q * COLUMN_STRIDE - (RUN > 1 ? COLUMN_PAD : columns.pad);

  index_t hs[INPUT_ROWS];
  index_t ws[INPUT_COLUMNS];
  UNROLL
  for (int column = 0; column < INPUT_COLUMNS; ++column) {
    ws[column] = WHOLE_COLUMNS || IS_IN_RUN(column)
                     ? first_w + column
                     : nearest_within(first_w + column, columns.input);
  }
  UNROLL
  for (int row = 0; row < INPUT_ROWS; ++row) {
    hs[row] = !WHOLE_ROWS      ? nearest_within(first_h + row, rows.input)
              : row < ROW_TAPS ? first_h + row
                               : MIN(first_h + row * spacing, rows.input - 1);
  }

  // A sum of products is NaN if any factor is, and takes two values an instruction.
  real probe = 0;
  Unit results[TILE_FRAMES][TILE_ROWS][UNITS];
  UNROLL
  for (int frame = 0; frame < INPUT_FRAMES; ++frame) {
    const index_t d = WHOLE_FRAMES && frame < FRAME_TAPS
                          ? first_d + frame
                          : nearest_within(first_d + frame, frames.input);
    u32 packs[INPUT_ROWS][INPUT_COLUMNS][PACK_WORDS(T, WIDTH)];
    UNROLL
    for (int row = 0; row < INPUT_ROWS; ++row) {
      u32 run[PACK_WORDS(T, RUN)];
      UNROLL
      for (int column = 0; column < INPUT_COLUMNS; ++column) {
        if (IS_IN_RUN(column)) {
          const int place = (column - COLUMN_PAD) % RUN;
          if (place == 0) LOAD_PACK(run, PIXEL(x, x, d, hs[row], ws[column]), RUN);
          take_from_run(packs[row][column], run, place, sizeof(T));
        } else {
          LOAD_PACK(packs[row][column], PIXEL(x, x, d, hs[row], ws[column]), WIDTH);
        }
      }
    }
    UNROLL
    for (int pixel = 0; pixel < INPUT_ROWS * INPUT_COLUMNS; ++pixel) {
      const int row = pixel / INPUT_COLUMNS;
      const int column = pixel % INPUT_COLUMNS;
      const bool is_inside = d == first_d + frame && (WHOLE_ROWS || hs[row] == first_h + row) &&
                             ws[column] == first_w + column;
      if (TASK == AVERAGE && !is_inside) {
        CLEAR_PACK(packs[row][column]);
      }
      UNROLL
      for (int i = 0; i < WIDTH && UNIT_LANES == 1; i += 2) {
        if (WIDTH == 1 && column % 2 == 1) break;
        const u32* const other = packs[row][MIN(column + (WIDTH == 1), INPUT_COLUMNS - 1)];
        probe += UNPACK(T, packs[row][column], i) * UNPACK(T, other, (i + 1) % WIDTH);
      }
    }

    UNROLL
    for (int n = 0; n < TILE_ROWS * UNITS; ++n) {
      const int p = n / UNITS;
      const int lane = n % UNITS * UNIT_LANES;
      Unit in_frame;
      UNROLL
      for (int tap = 0; tap < ROW_TAPS * COLUMN_TAPS; ++tap) {
        const int row = p * ROW_STRIDE + tap / COLUMN_TAPS;
        const int s = tap % COLUMN_TAPS;
        const int first = COLUMN_OF(lane, s);
        const int last = COLUMN_OF(lane + UNIT_LANES - 1, s);
        // Taps count from the tile's first row until the frame is done.
#define INDEX_AT(column)                                                     \
  (INDEXES_TAPS ? (WHOLE_ROWS ? row : hs[row] - first_h) * COLUMN_TAPS + s + \
                      (ws[column] - first_w - column)                        \
                : hs[row] * rows.index_step + ws[column] * columns.index_step)
        const Unit next = unit_of(packs[row][first], packs[row][last], lane % WIDTH,
                                  INDEX_AT(first), INDEX_AT(last));
        in_frame = tap == 0 ? alone(next, lowest) : pooled(in_frame, next);
      }
      UNROLL
      for (int o = 0; o < TILE_FRAMES; ++o) {
        const int t = frame - o * FRAME_STRIDE;
        if (t < 0 || t >= FRAME_TAPS) continue;
        const index_t frame_tap = d - first_d - o * FRAME_STRIDE;
        Unit next = in_frame;
        next.winner +=
            IN_ALL_LANES(INDEXES_TAPS ? (frame_tap * ROW_TAPS - p * ROW_STRIDE) * COLUMN_TAPS
                                      : d * frames.index_step);
        if (TASK == MAXIMUM && !NAN_WINS && t == 0 && !(VALUE_OF(next, 0) > lowest))
          next.winner = NO_WINNER;
        results[o][p][n % UNITS] = t == 0 ? next : pooled(results[o][p][n % UNITS], next);
      }
    }
  }

  // The maxima of pairs keep a NaN.
  UNROLL
  for (int n = 0; n < TILE_FRAMES * TILE_ROWS * UNITS && UNIT_LANES == 2; ++n) {
    const Unit unit = results[n / UNITS / TILE_ROWS][n / UNITS % TILE_ROWS][n % UNITS];
    probe += VALUE_OF(unit, 0) * VALUE_OF(unit, 1);
  }
  if (NAN_WINS && probe != probe) {
    NO_UNROLL
    for (int n = 0; n < TILE_FRAMES * TILE_ROWS * LANES; ++n) {
      const int i = n % WIDTH;
      const index_t o = first_o + n / (TILE_ROWS * LANES);
      const index_t p = first_p + n / LANES % TILE_ROWS * spacing;
      if (o >= frames.output || p >= rows.output) continue;
      pool_directly(x + i, y + i, keys + i, at, frames, rows, columns, o, p,
                    first_q + n % LANES / WIDTH, alpha, beta, lowest, 1);
    }
    return;
  }

  UNROLL
  for (int n = 0; n < TILE_FRAMES * TILE_ROWS; ++n) {
    const int frame = n / TILE_ROWS;
    const int row = n % TILE_ROWS;
    const index_t o = first_o + frame;
    const index_t p = first_p + row * spacing;
    if ((frame > 0 && o >= frames.output) || (row > 0 && p >= rows.output)) continue;
    const real other_extents = extent_of(frames, first_d + frame * FRAME_STRIDE, FRAME_TAPS, 1) *
                               extent_of(rows, first_h + row * ROW_STRIDE, ROW_TAPS, 1);
    real values[LANES];
    index_t winners[LANES];
    UNROLL
    for (int lane = 0; lane < LANES; ++lane) {
      const Unit unit = results[frame][row][lane / UNIT_LANES];
      const real divisor =
          other_extents * extent_of(columns, first_w + COLUMN_OF(lane, 0), COLUMN_TAPS, 1);
      values[lane] = VALUE_OF(unit, lane % UNIT_LANES);
      if (TASK == AVERAGE) values[lane] = quotient(values[lane], divisor, real_reciprocal(divisor));
      winners[lane] = WINNER_OF(unit, lane % UNIT_LANES);
    }
    STORE_SCALED_VALUES(T, PIXEL(y, y, o, p, first_q), values, LANES, alpha, beta);
    if (HAS_KEYS) STORE_WINNERS(PIXEL(keys, keys, o, p, first_q), winners, LANES);
  }
}
