// Finishes products whose reduction was split, by adding their partial sums.
//
// Tiling: see parts.cl.
// Limit: cache bandwidth; the partial sums were written just before.
#include "gpu/conv/parts.cl"
#include "gpu/conv/product/geometry.cl"

KERNEL void conv_sum_splits(PRODUCT_PARAMETERS_WITH(AWAITED, AWAITED)) {
  SHARED Sums scratch[GROUP_SIZE];
  BEGIN_PRODUCT_KERNEL(g);
  const index_t rows = PRODUCT_ROWS(&g);
  const index_t count = g.products * rows * COLUMNS;
  await_earlier_kernels();
  const Sums sums = add_parts(partials, g.splits, count, scratch);
  if (own_slice() > 0 || own_result() >= count) return;

  const Product product = make_product(&g, own_result() / (rows * COLUMNS));
  const index_t within = own_result() % (rows * COLUMNS);
  const index_t row = RESULT_ALONG_ROWS ? within % rows : within / COLUMNS;
  const int column = RESULT_ALONG_ROWS ? within / rows : within % COLUMNS;
  UNROLL for (int i = 0; i < WIDTH; ++i) {
    const int j = RESULT_ALONG_ROWS ? column : column + i;
    const Site at = result_row(&g, &product, RESULT_ALONG_ROWS ? row + i : row);
    if (at.h < 0) continue;
    const index_t offset = result_index(&g, &product, at, j);
    real value = finish_at(epilogue, &product, at, j, sums.at[i]);
    fuse_pack(epilogue, offset, &value, 1);
    STORE_SCALED(RESULT, result + offset, value, alpha, beta);
  }
}
