// Finishes products whose depth was split, by adding their partial sums in a fixed order.
//
// Tiling: SLICES work-items share the splits of each run of WIDTH results.
// Limit: cache bandwidth; the partial sums were written just before.
#include "gpu/conv/product/geometry.cl"

#define LANES (GROUP_SIZE / SLICES)

typedef struct __attribute__((aligned(MIN(16, WIDTH * sizeof(real))))) {
  real at[WIDTH];
} Sums;

KERNEL void conv_sum_splits(PRODUCT_PARAMETERS) {
  SHARED Sums slice_sums[GROUP_SIZE];

  BEGIN_PRODUCT_KERNEL(g);
  const index_t rows = PRODUCT_ROWS(&g);
  const index_t count = g.products * rows * COLUMNS;
  const index_t first = ((index_t)group_id() * LANES + local_id() % LANES) * WIDTH;
  const int slice = local_id() / LANES;

  const index_t number = first / (rows * COLUMNS);
  const index_t within = first % (rows * COLUMNS);
  const index_t row = RESULT_ALONG_ROWS ? within % rows : within / COLUMNS;
  const int column = RESULT_ALONG_ROWS ? within / rows : within % COLUMNS;
  const Product product = make_product(&g, number);

  Sums sums;
  UNROLL for (int i = 0; i < WIDTH; ++i) sums.at[i] = 0;
  if (first < count) {
    _Pragma("unroll 4") for (int split = slice; split < g.splits; split += SLICES) {
      const Sums part = *(GLOBAL const Sums*)(partials + split * count + first);
      UNROLL for (int i = 0; i < WIDTH; ++i) sums.at[i] += part.at[i];
    }
  }
  if (SLICES > 1) {
    slice_sums[local_id()] = sums;
    group_barrier();
  }
  if (slice > 0 || first >= count) return;
  for (int other = 1; other < SLICES; ++other) {
    const Sums part = slice_sums[other * LANES + local_id()];
    UNROLL for (int i = 0; i < WIDTH; ++i) sums.at[i] += part.at[i];
  }

  UNROLL for (int i = 0; i < WIDTH; ++i) {
    const int j = RESULT_ALONG_ROWS ? column : column + i;
    const Site at = result_row(&g, &product, RESULT_ALONG_ROWS ? row + i : row);
    if (at.h < 0) continue;
    const real value = activate(&g, &product, bias, at, j, sums.at[i]);
    STORE_SCALED(RESULT, result + result_index(&g, &product, at, j), value, alpha, beta);
  }
}
