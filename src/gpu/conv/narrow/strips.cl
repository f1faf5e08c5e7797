// Depthwise filters that fit in registers, by plain multiply-adds, in any type and on any device.
//
// Tiling: a work-item walks down a strip of TILE_COLUMNS x TILE_ROWS target pixels of one channel.
// Each step reads ROW_DOWN source rows, once, for all the target rows that meet them. Those wait in
// a queue of registers, which ROW_UP rows enter and leave in each step. In a volume, it reads such
// rows from the frame of each tap, one frame after another. Local memory: if STAGED, a group has
// whole planes of a packed target. It collects their short rows, which would each fill only parts
// of their sectors, and stores them as one run. Limit: memory, and from about 7 x 7 also
// instruction issue.
#include "gpu/conv/narrow/shares.cl"
#include "gpu/lib/fusion.cl"

#define SOURCE_PACKS CEIL_DIV(COLUMN_SPAN, SOURCE_WIDTH)
#define TARGET_PACKS (TILE_COLUMNS / TARGET_WIDTH)
#define QUEUE_ROWS ((LAG + 1) * ROW_UP)

#if GRADIENT
typedef const ELEMENT Target;
#else
typedef ELEMENT Target;
#endif

// A strip in one of the tensors.
typedef struct {
  index_t offset, row_stride;
  int row, column;    // of its first pixel, which may lie in the padding
  int bottom, width;  // where it or the image ends
} Strip;

// It is empty in the frame -1.
FUNCTION Strip make_strip(Images images, int image, int channel, int frame, int row, int column,
                          int rows) {
  Strip strip;
  strip.offset = MAX(frame, 0) * images.d + PIXEL_OFFSET(images, image, channel, row, column);
  strip.row_stride = images.h;
  strip.row = row;
  strip.column = column;
  strip.bottom = frame < 0 ? 0 : MAX(0, MIN(images.height, row + rows));
  strip.width = images.width;
  return strip;
}

FUNCTION bool in_strip(Strip strip, int row, int column) {
  return within(strip.row + row, strip.bottom) && within(strip.column + column, strip.width);
}

// Strides between columns are constants, so that one address serves a whole row.
#define PIXEL(TENSOR, tensor, strip, row, column) \
  (tensor + (strip.offset + (row)*strip.row_stride) + (index_t)(column)*TENSOR##_COLUMN)

// Every strip has its packs from FIRST_SURE to END_SURE within the image's width.
#define HAS_PACK(TENSOR, strip, down, i)                       \
  (within(strip.row + (down), strip.bottom) &&                 \
   (((i) >= TENSOR##_FIRST_SURE && (i) < TENSOR##_END_SURE) || \
    within(strip.column + (i)*TENSOR##_WIDTH, strip.width)))

#define FETCH_ROW(TENSOR, packs, tensor, strip, row, clears)                                     \
  UNROLL for (int i = 0; i < TENSOR##_PACKS; ++i) {                                              \
    if (clears) CLEAR_PACK(packs[i]);                                                            \
    if (HAS_PACK(TENSOR, strip, row, i))                                                         \
      LOAD_PACK(packs[i], PIXEL(TENSOR, tensor, strip, row, i* TENSOR##_WIDTH), TENSOR##_WIDTH); \
  }
#define VALUE(TENSOR, packs, column) \
  UNPACK(ELEMENT, packs[(column) / TENSOR##_WIDTH], (column) % TENSOR##_WIDTH)

// What one step reads from a frame. Only the first has the target's rows.
typedef struct {
  u32 source[ROW_DOWN][SOURCE_PACKS][PACK_WORDS(ELEMENT, SOURCE_WIDTH)];
  u32 target[ROW_UP][TARGET_PACKS][PACK_WORDS(ELEMENT, TARGET_WIDTH)];
} Rows;

// Whether a step leaves out the products with this frame when its rows are padding. Without a
// branch round them, those with a correlation's first frame also move the queue, for nothing.
FUNCTION bool skips_padding(int t) { return GRADIENT || t > 0 || FRAME_UP > 1; }

FUNCTION void fetch(Rows* rows, GLOBAL const ELEMENT* source, Strip from, GLOBAL Target* target,
                    Strip to, int step, int t, bool first) {
  // Columns in the padding keep their first zeros, and nothing reads a row that is skipped.
  const bool clears = first || !VOLUMES || ROW_DOWN > 1 || !skips_padding(t);
  UNROLL for (int row = 0; row < ROW_DOWN; ++row) {
    FETCH_ROW(SOURCE, rows->source[row], source, from, step * ROW_DOWN + row, clears);
  }
  if (GRADIENT && t == 0) FETCH_ROW(TARGET, rows->target[0], target, to, step, true);
}

// Large filters leave too few work-items to keep the memory busy, unless they ask AHEAD steps
// early. Neighbouring channels share their cache sectors, so each asks for another column.
FUNCTION void look_ahead(GLOBAL const ELEMENT* source, Strip from, GLOBAL Target* target, Strip to,
                         int step) {
  const int lane = CHANNELS_FASTEST ? local_id() : 0;
  const int column = lane % (TILE_COLUMNS / COLUMN_UP * COLUMN_DOWN) - COLUMN_LOWEST;
  UNROLL for (int row = 0; row < ROW_DOWN; ++row) {
    if (in_strip(from, step * ROW_DOWN + row, column))
      prefetch_to_l2(PIXEL(SOURCE, source, from, step * ROW_DOWN + row, column));
  }
  if (GRADIENT && in_strip(to, step, lane % TILE_COLUMNS))
    prefetch_to_l2(PIXEL(TARGET, target, to, step, lane % TILE_COLUMNS));
}

// taps is laid out (s, r): a frame of the filter, or the sums of its gradient.
FUNCTION void multiply(real* taps, real queue[][TILE_COLUMNS], const Rows* rows) {
  UNROLL for (int tap = 0; tap < TAPS; ++tap) {
    UNROLL for (int pixel = 0; pixel < ROW_UP * TILE_COLUMNS; ++pixel) {
      const int p = pixel / TILE_COLUMNS, q = pixel % TILE_COLUMNS;
      const int down = MEETS(ROW, p, tap % ROW_TAPS), across = MEETS(COLUMN, q, tap / ROW_TAPS);
      if (down % ROW_UP != 0 || across % COLUMN_UP != 0) continue;
      const int row = down / ROW_UP - ROW_LOWEST, column = across / COLUMN_UP - COLUMN_LOWEST;
      const real value = VALUE(SOURCE, rows->source[row % ROW_DOWN], column);
      real* waiting = &queue[(LAG - row / ROW_DOWN) * ROW_UP + p][q];
      if (GRADIENT) {
        taps[tap] += *waiting * value;
      } else {
        *waiting += taps[tap] * value;
      }
    }
  }
}

FUNCTION void advance(real queue[][TILE_COLUMNS], const Rows* rows, Terms terms) {
  UNROLL for (int i = 0; i < QUEUE_ROWS * TILE_COLUMNS; ++i) {
    const int p = i / TILE_COLUMNS, q = i % TILE_COLUMNS;
    queue[p][q] = p + ROW_UP < QUEUE_ROWS ? queue[p + ROW_UP][q]
                  : GRADIENT              ? VALUE(TARGET, rows->target[0], q)
                                          : start_of_sum(terms);
  }
}

FUNCTION void walk(real* taps, GLOBAL const ELEMENT* source, Images sources, GLOBAL Target* target,
                   Images targets, Corner corner, int channel, Epilogue epilogue, real alpha,
                   real beta, LOCAL real* plane) {
  const Terms terms = terms_of(epilogue, channel);
  const Strip to = make_strip(targets, corner.image, channel, corner.frame, corner.row,
                              corner.column, TILE_ROWS);
  const int steps = CEIL_DIV(to.bottom - to.row, ROW_UP) + LAG;
  Strip from[FRAME_TAPS];
  UNROLL for (int t = 0; t < FRAME_TAPS; ++t) {
    from[t] = make_strip(sources, corner.image, channel / TARGET_GROUP,
                         source_frame(sources, corner.frame, t), SOURCE_START(ROW, corner.row),
                         SOURCE_START(COLUMN, corner.column), steps * ROW_DOWN);
  }
  const Strip newest = from[FRAME_STEP > 0 ? FRAME_TAPS - 1 : 0];  // earlier strips read the others

  real queue[QUEUE_ROWS][TILE_COLUMNS];
  UNROLL for (int i = 0; i < QUEUE_ROWS * TILE_COLUMNS; ++i) {
    queue[i / TILE_COLUMNS][i % TILE_COLUMNS] = start_of_sum(terms);
  }
  Rows next[FRAME_TAPS];
  UNROLL for (int t = 0; t < FRAME_TAPS; ++t)
      fetch(&next[t], source, from[t], target, to, 0, t, true);
  UNROLL for (int step = 1; step < AHEAD; ++step) look_ahead(source, newest, target, to, step);

  NO_UNROLL for (int step = 0; step < steps; ++step) {
    UNROLL for (int t = 0; t < FRAME_TAPS; ++t) {
      const Rows rows = next[t];
      if (FRAME_TAPS == 1) fetch(&next[t], source, from[t], target, to, step + 1, t, false);
      if (AHEAD && t == 0) look_ahead(source, newest, target, to, step + AHEAD);
      if (t == 0) advance(queue, &rows, terms);
      const int top = from[t].row + step * ROW_DOWN;
      if (!skips_padding(t) || (top > -ROW_DOWN && top < from[t].bottom))
        multiply(taps + t * TAPS, queue, &rows);
      // The other frames hide this wait, and the rows need no second set of registers.
      if (FRAME_TAPS > 1) fetch(&next[t], source, from[t], target, to, step + 1, t, false);
    }
#if !GRADIENT
    UNROLL for (int i = 0; i < ROW_UP * TARGET_PACKS; ++i) {
      const int p = i / TARGET_PACKS, q = i % TARGET_PACKS * TARGET_WIDTH;
      const int row = (step - LAG) * ROW_UP + p;
      if (row < 0 || !HAS_PACK(TARGET, to, row, i % TARGET_PACKS)) continue;
      real values[TARGET_WIDTH];
      UNROLL for (int j = 0; j < TARGET_WIDTH; ++j) values[j] =
          finish_started_sum(queue[p][q + j], terms);
      if (STAGED) {
        LOCAL real* pixel = plane + (to.row + row) * to.width + to.column + q;
        UNROLL for (int j = 0; j < TARGET_WIDTH; ++j) pixel[j] = values[j];
      } else {
        GLOBAL ELEMENT* pixel = PIXEL(TARGET, target, to, row, q);
        fuse_pack(epilogue, (index_t)(pixel - target), values, TARGET_WIDTH);
        STORE_SCALED_VALUES(ELEMENT, pixel, values, TARGET_WIDTH, alpha, beta);
      }
    }
#endif
  }
}

#if !GRADIENT

KERNEL void narrow_strips(CORRELATE_PARAMETERS) {
  SHARED real staged[STAGED ? GROUP_SIZE * TILE_ROWS * TILE_COLUMNS : 1];
  BEGIN_SWEEP;
  LOCATE(filter);
  BEGIN_EPILOGUE;
  const int plane_tiles = STAGED ? tiles_across * tiles_down : 1;
  const int plane_size = STAGED ? to.height * to.width : 0;
  const int planes = GROUP_SIZE / plane_tiles;
  const index_t number = (index_t)group_id() * planes * plane_tiles + local_id();
  if (local_id() < planes * plane_tiles && number < tiles * TARGET_CHANNELS) {
    const Place place = PLACE_OF(number);
    filter += FILTER_OFFSET(place.channel, 0, 0, 0);
    real taps[FRAME_TAPS * TAPS];
    UNROLL for (int i = 0; i < FRAME_TAPS * TAPS; ++i) {
      const int offset = FILTER_OFFSET(0, 0, i % ROW_TAPS, i % TAPS / ROW_TAPS);
      taps[i] = TO_REAL(ELEMENT, filter[i / TAPS * FILTER_FRAME + offset]);
    }
    walk(taps, source, from, target, to, place.corner, place.channel, epilogue, alpha, beta,
         staged + local_id() / plane_tiles * plane_size);
  }
#if STAGED
  group_barrier();
  const index_t first_plane = (index_t)group_id() * planes;
  const int count = MIN(planes, batch * TARGET_CHANNELS * to.depth - first_plane) * plane_size;
  _Pragma("unroll 4") for (int i = local_id(); i < count; i += GROUP_SIZE) {
    const index_t offset = first_plane * plane_size + i;
    real value = staged[i];
    fuse_pack(epilogue, offset, &value, 1);
    STORE_SCALED(ELEMENT, target + offset, value, alpha, beta);
  }
#endif
}

#else

KERNEL void narrow_strips_gradient(GRADIENT_PARAMETERS) {
  SHARED real scratch[TEAM_SCRATCH];
  BEGIN_SWEEP;
  LOCATE(partials);
  BEGIN_EPILOGUE;
  const Share share = find_share();
  real sums[SHARE_SUMS];
  UNROLL for (int i = 0; i < SHARE_SUMS; ++i) sums[i] = 0;
  FOR_EACH_TILE(tile, share) {
    walk(sums, source, from, target, to, CORNER_OF(tile), share.channel, epilogue, 1, 0, scratch);
  }
  store_share(share, sums, partials, scratch);
}

#endif
