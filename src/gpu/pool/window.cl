// What the pooling kernels share: the geometry.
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
