// What the pooling kernels share: their parameters, the geometry and the indices.
//
// T                             the element type of the images
// KEY                           that of the keys, which are the indices, or y under TO_EQUALS
// TASK, NAN_WINS, DIVIDE_EMPTY  as in ops/pool.hpp
// HAS_KEYS, FLOAT_INDICES       there are keys; they are indices in float32
// WIDTH                         planes in a pack
// VOLUME                        there is more to the frames than one pixel in one window
#define LOOP_VIEWS 7
#include "gpu/lib/loops.cl"
#include "gpu/lib/pack.cl"
#include "gpu/lib/real_math.cl"

#define MAXIMUM 0
#define AVERAGE 1
#define FIND_WINNERS 2
#define TO_WINNERS 3
#define TO_EQUALS 4
#define TO_ALL 5

// The first four are at the start of the work-item's image plane. values is x under TO_EQUALS.
enum { x_view, y_view, keys_view, values_view, frame_view, row_view, column_view };

// ops::PoolAxis, with each tensor's stride along it.
typedef struct {
  DIVISOR_FIELDS(input);
  DIVISOR_FIELDS(output);
  DIVISOR_FIELDS(stride);
  index_t taps;
  index_t dilation;
  index_t pad;
  index_t index_step;
  index_t fixed_extent;
  index_t counted_begin;
  index_t counted_end;
  index_t x_stride;
  index_t y_stride;
  index_t keys_stride;
  index_t values_stride;
} Axis;

#define FORWARD_PARAMETERS                                                                 \
  INPUT(T, x), OUTPUT(T, y), OUTPUT(KEY, keys), Loops tiles, Axis given_frames, Axis rows, \
      Axis columns, real alpha, real beta, real lowest
#define GRADIENT_PARAMETERS                                                                        \
  OUTPUT(T, dx), INPUT(T, dy), INPUT(KEY, keys), INPUT(T, values), Loops tiles, Axis given_frames, \
      Axis rows, Axis columns, real alpha, real beta

// Sets `at` and `frames`. In an image both have constants for the frames, which so cost nothing.
#define LOCATE_TILE(number)                                                                  \
  Offsets at = offsets_at(tiles, number);                                                    \
  Axis frames = {DIVISOR_OF_1, DIVISOR_OF_1, DIVISOR_OF_1, 1, 1, 0, 0, 1, 0, 1, 0, 0, 0, 0}; \
  if (VOLUME) frames = given_frames;                                                         \
  if (!VOLUME) at.of[frame_view] = 0
// For a kernel with a work-item for each tile.
#define BEGIN_TILE                        \
  if (global_id() >= tiles.count) return; \
  LOCATE_TILE(global_id())

// The element of a tensor at a frame, row and column of the work-item's plane.
#define PIXEL(pointer, view, frame, row, column)                                               \
  ((pointer) + (at.of[view##_view] + (frame)*frames.view##_stride + (row)*rows.view##_stride + \
                (column)*columns.view##_stride))

FUNCTION index_t nearest_within(index_t position, index_t size) {
  return MIN(MAX(position, 0), size - 1);
}

// Makes a pack of element i of another, whose elements have this many bytes.
FUNCTION void take_from_run(u32* pack, const u32* run, int i, int bytes) {
  pack[0] = run[i * bytes / 4] >> i * bytes % 4 * 8;
  if (bytes == 8) pack[1] = run[2 * i + 1];
}

// ---- Indices

#define INDEXES_TAPS (sizeof(KEY) == 1)
#define NO_WINNER (-1)  // 255 as uint8

// An axis's share of a winner's number.
FUNCTION index_t index_along(Axis axis, index_t tap, index_t pixel) {
  return (INDEXES_TAPS ? tap : pixel) * axis.index_step;
}

// As float32, indices count from 1.
#if FLOAT_INDICES
#define KEY_OF(winner) ((real)((winner) + 1))
typedef real Key;
#else
#define KEY_OF(winner) (winner)
typedef index_t Key;
#endif

FUNCTION bool equals(real a, real b) { return a == b || (NAN_WINS && a != a && b != b); }

#define STORE_WINNERS(pointer, winners, width)                              \
  do {                                                                      \
    Key keys_[width];                                                       \
    UNROLL                                                                  \
    for (int j_ = 0; j_ < (width); ++j_) keys_[j_] = KEY_OF((winners)[j_]); \
    STORE_VALUES(KEY, pointer, keys_, width);                               \
  } while (0)

// Whether a window passes its gradient to a pixel that has this index and value.
#if TASK == TO_WINNERS
#define RECEIVES(key, index, value) ((key) == KEY_OF(index))
#else
#define RECEIVES(key, index, value) equals(key, value)
#endif

// ---- Averages

// An axis's factor in the divisor of a window whose taps start at a pixel.
FUNCTION real extent_of(Axis axis, index_t start, index_t taps, index_t dilation) {
  if (axis.fixed_extent != 0) return (real)axis.fixed_extent;
  const index_t before = axis.counted_begin - start;
  const index_t room = axis.counted_end - start;
  // Rounds up, for a negative length too.
  const index_t end = room > 0 ? (room - 1) / dilation + 1 : room / dilation;
  const index_t extent = MIN(end, taps) - (before > 0 ? (before - 1) / dilation + 1 : 0);
  return (real)(DIVIDE_EMPTY ? extent : MAX(extent, 1));
}

// The quick reciprocal needs one step of correction to give a plane of nines an average of 9.
FUNCTION real quotient(real sum, real divisor, real reciprocal) {
  const real estimate = sum * reciprocal;
  if (sizeof(T) == 2) return estimate;
  const real corrected = fma(fma(-estimate, divisor, sum), reciprocal, estimate);
  return corrected == corrected ? corrected : estimate;
}
