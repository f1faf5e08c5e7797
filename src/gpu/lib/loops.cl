// A nest of loops whose depth, sizes and strides are known only at launch, so that one compiled
// kernel serves every shape. loops.hpp builds it. Define LOOP_VIEWS, the number of views that it
// walks together, before this file.

#define MAX_INNER_LOOPS 7

typedef struct {
  DIVISOR_FIELDS(size);
  index_t strides[LOOP_VIEWS];
} Loop;

typedef struct {
  index_t count;  // of iterations in all
  index_t inner_loops;
  index_t outermost_strides[LOOP_VIEWS];
  Loop inner[MAX_INNER_LOOPS];  // innermost first
} Loops;

typedef struct {
  index_t of[LOOP_VIEWS];
} Offsets;

// Where each view is at one iteration, which is less than loops.count. It takes one division for
// each inner loop, and so none for packed tensors.
FUNCTION Offsets offsets_at(Loops loops, index_t iteration) {
  Offsets offsets;
  UNROLL
  for (int view = 0; view < LOOP_VIEWS; ++view) offsets.of[view] = 0;
  UNROLL
  for (int depth = 0; depth < MAX_INNER_LOOPS; ++depth) {
    if (depth >= loops.inner_loops) break;
    const index_t size = loops.inner[depth].size;
    const index_t outer = DIVIDE(iteration, loops.inner[depth].size);
    UNROLL
    for (int view = 0; view < LOOP_VIEWS; ++view) {
      offsets.of[view] += (iteration - outer * size) * loops.inner[depth].strides[view];
    }
    iteration = outer;
  }
  UNROLL
  for (int view = 0; view < LOOP_VIEWS; ++view) {
    offsets.of[view] += iteration * loops.outermost_strides[view];
  }
  return offsets;
}

FUNCTION index_t global_id(void) { return (index_t)group_id() * GROUP_SIZE + local_id(); }
