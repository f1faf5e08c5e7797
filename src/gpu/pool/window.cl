// What the pooling kernels share: the geometry, and the plain search that defines a maximum.
//
// T, INDEX  element types of the images and of the indices
#define LOOP_VIEWS 5
#include "gpu/lib/loops.cl"
#include "gpu/lib/pack.cl"
#include "gpu/lib/real_math.cl"

// The first three are at the start of the work-item's image plane.
enum { x_view, y_view, indices_view, row_view, column_view };

// One image axis, as in ops/window.hpp, with each tensor's stride along it.
typedef struct {
  index_t input;
  index_t output;
  index_t taps;
  index_t stride;
  index_t dilation;
  index_t pad;
  index_t x_stride;
  index_t y_stride;
  index_t indices_stride;
} Axis;

#define INDEXES_TAPS (sizeof(INDEX) == 1)

FUNCTION index_t nearest_within(index_t position, index_t size) {
  return MIN(MAX(position, 0), size - 1);
}

FUNCTION index_t input_of(Axis axis, index_t output, index_t tap) {
  return output * axis.stride + tap * axis.dilation - axis.pad;
}

// What indices holds when tap (r, s), which is pixel (h, w), wins.
FUNCTION index_t index_of(Axis columns, index_t r, index_t s, index_t h, index_t w) {
  return INDEXES_TAPS ? r * columns.taps + s : h * columns.input + w;
}

typedef struct {
  index_t begin;
  index_t end;
} Range;

// The taps of an output that fall on the image.
FUNCTION Range taps_on_image(Axis axis, index_t output) {
  const index_t start = input_of(axis, output, 0);
  const index_t begin = start >= 0 ? 0 : (-start - 1) / axis.dilation + 1;
  const index_t end = start >= axis.input ? 0 : (axis.input - start - 1) / axis.dilation + 1;
  const Range range = {begin, MIN(end, axis.taps)};
  return range;
}

typedef struct {
  real value;
  index_t index;  // -1, which is 255 as uint8, when the window has no pixel
} Winner;

// The first of equal values wins, and NaN beats numbers.
FUNCTION Winner search_window(GLOBAL const T* plane, Axis rows, Axis columns, index_t p,
                              index_t q) {
  const Range row_taps = taps_on_image(rows, p);
  const Range column_taps = taps_on_image(columns, q);
  Winner winner = {-REAL_INFINITY, -1};
  bool is_first = true;
  NO_UNROLL
  for (index_t r = row_taps.begin; r < row_taps.end; ++r) {
    NO_UNROLL
    for (index_t s = column_taps.begin; s < column_taps.end; ++s) {
      const index_t h = input_of(rows, p, r);
      const index_t w = input_of(columns, q, s);
      const real value = TO_REAL(T, plane[h * rows.x_stride + w * columns.x_stride]);
      if (is_first || (!(value <= winner.value) && winner.value == winner.value)) {
        winner.value = value;
        winner.index = index_of(columns, r, s, h, w);
      }
      is_first = false;
    }
  }
  return winner;
}

// One element of y, and of indices if there are any.
FUNCTION void pool_directly(GLOBAL const T* x, GLOBAL T* y, GLOBAL INDEX* indices, bool has_indices,
                            Axis rows, Axis columns, index_t p, index_t q, real alpha, real beta) {
  const Winner winner = search_window(x, rows, columns, p, q);
  STORE_SCALED(T, y + (p * rows.y_stride + q * columns.y_stride), winner.value, alpha, beta);
  if (has_indices)
    indices[p * rows.indices_stride + q * columns.indices_stride] = (INDEX)winner.index;
}
