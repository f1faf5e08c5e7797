// The gradient of pooling with small windows, as a gather. A work-item takes FRAME_STRIDE x
// TILE_ROWS x TILE_COLUMNS pixels of dx, for a pack of WIDTH planes, and loads each window over
// them once. Memory bandwidth is the limit.
//
// A tile starts where a window would, so that each pixel's tap in each window is a constant. Its
// sides are multiples of the stride. But where the columns are the finest axis, neighbouring
// work-items must write neighbouring pixels, so a tile is one store wide: a single column, or an
// aligned RUN of them, which may start part of the way into a stride.
//
// FRAME_TAPS, FRAME_STRIDE, and the same for ROW and COLUMN  the window, which is not dilated
// COLUMN_PAD  the padding before the columns if there is a RUN, and otherwise 0
// WINDOW_RUN  the windows of one aligned load, a stride for each RUN of columns; or 1
#include "gpu/pool/window.cl"

// How many windows that start before the tile reach into it.
#define EARLIER_FRAMES ((FRAME_TAPS - 1) / FRAME_STRIDE)
#define EARLIER_ROWS ((ROW_TAPS - 1) / ROW_STRIDE)
#define EARLIER_COLUMNS ((COLUMN_TAPS - 1) / COLUMN_STRIDE)
#define COLUMN_PHASE (COLUMN_PAD % COLUMN_STRIDE)
#define BEFORE_RUN (EARLIER_COLUMNS - COLUMN_PAD / COLUMN_STRIDE)
#define WINDOW_ROWS (EARLIER_ROWS + TILE_ROWS / ROW_STRIDE)
#define WINDOW_COLUMNS (EARLIER_COLUMNS + CEIL_DIV(COLUMN_PHASE + TILE_COLUMNS, COLUMN_STRIDE))
#define FRAME_WINDOWS (WINDOW_ROWS * WINDOW_COLUMNS)
#define WINDOWS ((EARLIER_FRAMES + 1) * FRAME_WINDOWS)
#define FRAME_PIXELS (TILE_ROWS * TILE_COLUMNS)
#define PIXELS (FRAME_STRIDE * FRAME_PIXELS)
#define STORED (WIDTH * RUN)

// This takes one instruction, where unpacking the byte would take a second.
FUNCTION bool has_byte(const u32* pack, int i, index_t value) {
  return ((pack[i / 4] ^ (u32)value * 0x01010101U) & 0xffU << i % 4 * 8) == 0;
}

// The first tile starts with window (origin_o, origin_p, origin_q), or origin_phase columns after
// it.
KERNEL void pool_tiled(GRADIENT_PARAMETERS, index_t origin_o, index_t origin_p, index_t origin_q,
                       index_t origin_phase) {
  LOCATE(dx);
  LOCATE(dy);
  LOCATE(keys);
  LOCATE(values);
  BEGIN_TILE;
  const index_t column = origin_phase + at.of[column_view] * TILE_COLUMNS;
  const int phase =
      TILE_COLUMNS > 1 ? COLUMN_PHASE : (int)((unsigned_index_t)column % COLUMN_STRIDE);
  const index_t own_o = (VOLUME ? origin_o : 0) + at.of[frame_view];
  const index_t own_p = origin_p + at.of[row_view] * (TILE_ROWS / ROW_STRIDE);
  const index_t own_q = origin_q + (index_t)((unsigned_index_t)column / COLUMN_STRIDE);
  const index_t first_d = own_o * FRAME_STRIDE - frames.pad;
  const index_t first_h = own_p * ROW_STRIDE - rows.pad;
  const index_t first_w = own_q * COLUMN_STRIDE + phase - columns.pad;

  // In place of a window that does not exist or reach the tile, the nearest one is loaded, which is
  // cheaper than a branch, and its gradient is cleared.
  u32 gradients[WINDOWS][PACK_WORDS(T, WIDTH)];
  u32 window_keys[WINDOWS][PACK_WORDS(KEY, WIDTH)];
  real shares[WINDOWS];
  u32 gradient_run[PACK_WORDS(T, WINDOW_RUN)];
  u32 key_run[PACK_WORDS(KEY, WINDOW_RUN)];
  UNROLL
  for (int window = 0; window < WINDOWS; ++window) {
    const int down = window % FRAME_WINDOWS / WINDOW_COLUMNS;
    const int along = window % WINDOW_COLUMNS;
    const index_t wanted_o = own_o - EARLIER_FRAMES + window / FRAME_WINDOWS;
    const index_t wanted_p = own_p - EARLIER_ROWS + down;
    const index_t wanted_q = own_q - EARLIER_COLUMNS + along;
    const index_t o = nearest_within(wanted_o, frames.output);
    const index_t p = nearest_within(wanted_p, rows.output);
    const int place = along - BEFORE_RUN;
    const bool is_in_run = WINDOW_RUN > 1 && place >= 0 && place < WINDOW_RUN;
    const index_t q = is_in_run ? wanted_q : nearest_within(wanted_q, columns.output);
    if (is_in_run) {
      if (place == 0) LOAD_PACK(gradient_run, PIXEL(dy, y, o, p, q), WINDOW_RUN);
      if (place == 0 && HAS_KEYS) LOAD_PACK(key_run, PIXEL(keys, keys, o, p, q), WINDOW_RUN);
      take_from_run(gradients[window], gradient_run, place, sizeof(T));
      if (HAS_KEYS) take_from_run(window_keys[window], key_run, place, sizeof(KEY));
    } else {
      LOAD_PACK(gradients[window], PIXEL(dy, y, o, p, q), WIDTH);
      if (HAS_KEYS) LOAD_PACK(window_keys[window], PIXEL(keys, keys, o, p, q), WIDTH);
    }
    const bool reaches = (EARLIER_COLUMNS - along) * COLUMN_STRIDE + phase < COLUMN_TAPS;
    const u32 kept =
        (o == wanted_o && p == wanted_p ? ~0U : 0) & (q == wanted_q && reaches ? ~0U : 0);
    UNROLL
    for (int i = 0; i < PACK_WORDS(T, WIDTH); ++i) gradients[window][i] &= kept;
    shares[window] =
        real_reciprocal(extent_of(frames, o * FRAME_STRIDE - frames.pad, FRAME_TAPS, 1) *
                        extent_of(rows, p * ROW_STRIDE - rows.pad, ROW_TAPS, 1)) *
        real_reciprocal(extent_of(columns, q * COLUMN_STRIDE - columns.pad, COLUMN_TAPS, 1));
  }

  u32 own[PIXELS / RUN][PACK_WORDS(T, STORED)];
  UNROLL
  for (int pixel = 0; TASK == TO_EQUALS && pixel < PIXELS; pixel += RUN) {
    const index_t d = nearest_within(first_d + pixel / FRAME_PIXELS, frames.input);
    const index_t h = nearest_within(first_h + pixel % FRAME_PIXELS / TILE_COLUMNS, rows.input);
    const index_t w = nearest_within(first_w + pixel % TILE_COLUMNS, columns.input);
    LOAD_PACK(own[pixel / RUN], PIXEL(values, values, d, h, w), STORED);
  }

  UNROLL
  for (int pixel = 0; pixel < PIXELS; pixel += RUN) {
    const int frame = pixel / FRAME_PIXELS;
    const int row = pixel % FRAME_PIXELS / TILE_COLUMNS;
    const int across = pixel % TILE_COLUMNS;
    const index_t d = first_d + frame;
    const index_t h = first_h + row;
    const index_t w = first_w + across;
    if (h >= rows.input && !VOLUME) break;
    if (h >= rows.input || d < 0 || d >= frames.input) continue;
    real sums[STORED];
    UNROLL
    for (int i = 0; i < STORED; ++i) {
      const int plane = i % WIDTH;
      sums[i] = 0;
      UNROLL
      for (int window = 0; window < WINDOWS; ++window) {
        const int down = window % FRAME_WINDOWS / WINDOW_COLUMNS;
        const int along = window % WINDOW_COLUMNS;
        const int t = frame + (EARLIER_FRAMES - window / FRAME_WINDOWS) * FRAME_STRIDE;
        const int r = row + (EARLIER_ROWS - down) * ROW_STRIDE;
        const int s = COLUMN_PHASE + across + i / WIDTH + (EARLIER_COLUMNS - along) * COLUMN_STRIDE;
        if (t >= FRAME_TAPS || r < 0 || r >= ROW_TAPS || s < 0 || s >= COLUMN_TAPS) continue;
        const real gradient = UNPACK(T, gradients[window], plane);
#if TASK == TO_ALL
        sums[i] += shares[window] * gradient;
#else
        const index_t index = index_along(frames, t, d) + index_along(rows, r, h) +
                              index_along(columns, s + (phase - COLUMN_PHASE), w + i / WIDTH);
        const u32* const key = window_keys[window];
        if (INDEXES_TAPS
                ? has_byte(key, plane, index)
                : RECEIVES(UNPACK(KEY, key, plane), index, UNPACK(T, own[pixel / RUN], i))) {
          sums[i] += gradient;
        }
#endif
      }
    }
    // Only the first stride of a tile can lie before the image.
    if (row < ROW_STRIDE - 1 && h < 0) continue;
    if (TILE_COLUMNS > RUN && (w < 0 || w >= columns.input)) continue;
    STORE_SCALED_VALUES(T, PIXEL(dx, x, d, h, w), sums, STORED, alpha, beta);
  }
}
