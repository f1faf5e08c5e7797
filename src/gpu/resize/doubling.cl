// Resizing by exactly 2, and its gradient. No coordinates need working out: along each axis, an
// output is its own pixel, or if LINEAR 3/4 of that and 1/4 of the nearest other.
//
// A work-item takes TILE_ROWS x RUN pixels of the small tensor for a pack of WIDTH planes, and goes
// through a strip of frames, keeping what the next frame shares. Past an edge it reads the edge,
// which is right in both passes. Memory bandwidth is the limit.
//
// T               the element type
// WIDTH, RUN      planes or columns in one access; the other is 1
// DOUBLES_FRAMES  else each frame is resized alone. A strip is one frame without it or LINEAR
#define LOOP_VIEWS 5
#include "gpu/lib/loops.cl"
#include "gpu/lib/pack.cl"
#include "gpu/resize/axis.cl"

enum { source_view, result_view, frame_view, row_view, column_view };

#define SOURCE_SCALE (FORWARD ? 1 : 2)
#define RESULT_SCALE (FORWARD ? 2 : 1)
#define SOURCE_SIZE(axis) (FORWARD ? (axis).input : (axis).output)
// A work-item's values in one row of each tensor, with planes varying fastest.
#define SOURCE_VALUES (SOURCE_SCALE * RUN * WIDTH)
#define LINE (RESULT_SCALE * RUN * WIDTH)
#define SOURCE_ACCESS (WIDTH > 1 ? WIDTH : SOURCE_VALUES)
#define RESULT_ACCESS (WIDTH > 1 ? WIDTH : LINE)
#define SOURCE_ROWS (SOURCE_SCALE * TILE_ROWS + 2)
#define RESULT_ROWS (RESULT_SCALE * TILE_ROWS)
#define VALUES (RESULT_ROWS * LINE)

FUNCTION real blend(real own, real other) {
  return LINEAR ? (real)0.75f * own + (real)0.25f * other : own;
}

// Result n along an axis, of source values that lie `step` apart and start one before the tile.
FUNCTION real resized(const real* values, int step, int n) {
  if (FORWARD) return blend(values[(n / 2 + 1) * step], values[(n / 2 + n % 2 * 2) * step]);
  return blend(values[(2 * n + 1) * step], values[2 * n * step]) +
         blend(values[(2 * n + 2) * step], values[(2 * n + 3) * step]);
}

FUNCTION index_t source_offset(Axis axis, index_t position) {
  return MIN(MAX(position, 0), SOURCE_SIZE(axis) - 1) * axis.source_stride;
}

// h and w are the tile's first row and column in the source.
FUNCTION void resize_frame(real* values, GLOBAL const T* frame, Axis rows, Axis columns, index_t h,
                           index_t w) {
  u32 packs[SOURCE_ROWS][SOURCE_VALUES / SOURCE_ACCESS][PACK_WORDS(T, SOURCE_ACCESS)];
  u32 margins[SOURCE_ROWS][2][PACK_WORDS(T, WIDTH)];
  UNROLL
  for (int row = 0; row < SOURCE_ROWS; ++row) {
    GLOBAL const T* const line = frame + source_offset(rows, h - 1 + row);
    UNROLL
    for (int n = 0; n < SOURCE_VALUES / SOURCE_ACCESS; ++n)
      LOAD_PACK(packs[row][n], line + (w + n) * columns.source_stride, SOURCE_ACCESS);
    LOAD_PACK(margins[row][0], line + source_offset(columns, w - 1), WIDTH);
    LOAD_PACK(margins[row][1], line + source_offset(columns, w + SOURCE_SCALE * RUN), WIDTH);
  }
  real across[SOURCE_ROWS * LINE];
  UNROLL
  for (int row = 0; row < SOURCE_ROWS; ++row) {
    real line[SOURCE_VALUES + 2 * WIDTH];
    UNROLL
    for (int i = 0; i < WIDTH; ++i) {
      line[i] = UNPACK(T, margins[row][0], i);
      line[WIDTH + SOURCE_VALUES + i] = UNPACK(T, margins[row][1], i);
    }
    UNROLL
    for (int i = 0; i < SOURCE_VALUES; ++i)
      line[WIDTH + i] = UNPACK(T, packs[row][i / SOURCE_ACCESS], i % SOURCE_ACCESS);
    UNROLL
    for (int i = 0; i < LINE; ++i)
      across[row * LINE + i] = resized(line + i % WIDTH, WIDTH, i / WIDTH);
  }
  UNROLL
  for (int i = 0; i < VALUES; ++i) values[i] = resized(across + i % LINE, LINE, i / LINE);
}

// h and w are the tile's first row and column in the small tensor.
FUNCTION void store_frame(GLOBAL T* frame, const real* values, Axis rows, Axis columns, index_t h,
                          index_t w, real alpha, real beta) {
  UNROLL
  for (int i = 0; i < VALUES; i += RESULT_ACCESS) {
    const int row = i / LINE;
    if (row >= RESULT_SCALE && h + row / RESULT_SCALE >= rows.input) break;
    const index_t offset = (RESULT_SCALE * h + row) * rows.result_stride +
                           (RESULT_SCALE * w + i % LINE / WIDTH) * columns.result_stride;
    STORE_SCALED_VALUES(T, frame + offset, values + i, RESULT_ACCESS, alpha, beta);
  }
}

KERNEL void resize_doubling(INPUT(T, source), OUTPUT(T, result), Loops tiles, Axis frames,
                            Axis rows, Axis columns, real alpha, real beta, index_t strip) {
  LOCATE(source);
  LOCATE(result);
  if (global_id() >= tiles.count) return;
  const Offsets at = offsets_at(tiles, global_id());
  const index_t first = at.of[frame_view] * strip;
  const index_t h = at.of[row_view] * TILE_ROWS;
  const index_t w = at.of[column_view] * RUN;
#define RESIZE(values, frame)                                                              \
  resize_frame(values, source + (at.of[source_view] + source_offset(frames, frame)), rows, \
               columns, SOURCE_SCALE * h, SOURCE_SCALE * w)
#define STORE(frame, values)                                                                       \
  store_frame(result + (at.of[result_view] + (frame)*frames.result_stride), values, rows, columns, \
              h, w, alpha, beta)

  real kept[VALUES];
#if !DOUBLES_FRAMES
  RESIZE(kept, first);
  STORE(first, kept);
#elif !LINEAR && FORWARD
  RESIZE(kept, first);
  STORE(2 * first, kept);
  STORE(2 * first + 1, kept);
#elif !LINEAR
  real later[VALUES];
  RESIZE(kept, 2 * first);
  RESIZE(later, 2 * first + 1);
  UNROLL
  for (int i = 0; i < VALUES; ++i) kept[i] += later[i];
  STORE(first, kept);
#else
  // Large frames 2d - 1 and 2d lie between small frames d - 1 and d.
  const index_t last = MIN(first + strip, frames.input);
  real earlier[VALUES], later[VALUES];
  UNROLL
  for (int i = 0; i < VALUES; ++i) kept[i] = 0;
  if (FORWARD) RESIZE(kept, first - 1);
  NO_UNROLL
  for (index_t d = first; d <= last; ++d) {
    if (!FORWARD) RESIZE(earlier, 2 * d - 1);
    RESIZE(later, SOURCE_SCALE * d);
    UNROLL
    for (int i = 0; i < VALUES; ++i) {
      const real a = FORWARD ? kept[i] : earlier[i];
      const real b = later[i];
      earlier[i] = FORWARD ? blend(a, b) : kept[i] + blend(a, b);
      later[i] = blend(b, a);
      kept[i] = FORWARD ? b : later[i];
    }
    if (d > first) STORE(RESULT_SCALE * d - 1, earlier);
    if (FORWARD && d < last) STORE(2 * d, later);
  }
#endif
}
