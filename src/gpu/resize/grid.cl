// What the resizing kernels share: their parameters, and where an output reads.
//
// T                                        the element type
// LINEAR                                   else nearest
// FRAME_FACTOR, ROW_FACTOR, COLUMN_FACTOR  as in ops::ResizeAxis
// VOLUME                                   either tensor has several frames
// WIDTH                                    planes in a pack
// TILE_PLANES                              packs that a work-item takes, which share its
// coordinates
#define LOOP_VIEWS 6
#include "gpu/lib/loops.cl"
#include "gpu/lib/pack.cl"
#include "gpu/lib/real_math.cl"
#include "gpu/resize/axis.cl"

// The first two are at the start of the work-item's first plane, whose number is the third.
enum { source_view, result_view, plane_view, frame_view, row_view, column_view };

#if LINEAR
typedef real coordinate_t;
#else
typedef float coordinate_t;
#endif

// ops::ResizeAxis
typedef struct {
  index_t factor;
  coordinate_t shift;
  coordinate_t step;
  coordinate_t offset;
  coordinate_t limit;
} Grid;

#define GRID_PARAMETERS(name) \
  real name##_shift, real name##_step, real name##_offset, real name##_limit
#define GRID_OF(name, factor)                                                                   \
  {                                                                                             \
    factor, (coordinate_t)name##_shift, (coordinate_t)name##_step, (coordinate_t)name##_offset, \
        (coordinate_t)name##_limit                                                              \
  }
#define RESIZE_PARAMETERS                                                                \
  INPUT(T, source), OUTPUT(T, result), Loops tiles, Axis planes, Axis frames, Axis rows, \
      Axis columns, real alpha, real beta, GRID_PARAMETERS(frame), GRID_PARAMETERS(row), \
      GRID_PARAMETERS(column)

// An output reads pixel `first`, and the next one if its fraction is not 0.
typedef struct {
  index_t first;
  real fraction;
} Sample;

FUNCTION Sample sample_of(Grid grid, index_t t) {
  Sample sample = {0, 0};
  if (grid.factor != 0) {
    sample.first = (index_t)((unsigned_index_t)t / (unsigned_index_t)MAX(grid.factor, 1));
    return sample;
  }
  const coordinate_t unclamped = fma((coordinate_t)t + grid.shift, grid.step, grid.offset);
  const coordinate_t coordinate = fmin(fmax(unclamped, (coordinate_t)0), grid.limit);
  sample.first = (index_t)coordinate;
  if (LINEAR) sample.fraction = coordinate - (coordinate_t)sample.first;
  return sample;
}

// Planes past the last read the last, which is cheaper than a branch.
FUNCTION index_t source_plane(Offsets at, Axis planes, int plane) {
  const index_t remaining = planes.input - 1 - at.of[plane_view];
  return at.of[source_view] + (plane == 0 ? 0 : MIN(plane, remaining)) * planes.source_stride;
}

FUNCTION void store_pixel(GLOBAL T* result, Offsets at, Axis planes, int plane, index_t offset,
                          const real* values, real alpha, real beta) {
  if (plane > 0 && at.of[plane_view] + plane >= planes.input) return;
  GLOBAL T* const pixel = result + (at.of[result_view] + offset + plane * planes.result_stride);
  STORE_SCALED_VALUES(T, pixel, values, WIDTH, alpha, beta);
}
