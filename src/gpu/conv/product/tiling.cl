// Which part of which product a work-group computes. Tiles are TILE_ROWS x TILE_COLUMNS, and the
// depth is walked in steps of TILE_DEPTH.
#include "gpu/conv/product/geometry.cl"

typedef struct {
  Product product;
  index_t matrix;  // of partial sums
  index_t first_row;
  int first_column;
  index_t first_depth;
  int steps;
} Tile;

// Neighbouring groups share rows of a, and then a part of the depth, while those are in cache.
FUNCTION Tile make_tile(const Geometry* g) {
  const u32 row_tiles = CEIL_DIV(PRODUCT_ROWS(g), TILE_ROWS);
  const u32 splits = g->splits;
  u32 id = group_id();
  Tile tile;
  tile.first_column = id % CEIL_DIV(COLUMNS, TILE_COLUMNS) * TILE_COLUMNS;
  id /= CEIL_DIV(COLUMNS, TILE_COLUMNS);
  tile.first_row = (index_t)(id % row_tiles) * TILE_ROWS;
  id /= row_tiles;
  const int split = id % splits;
  tile.product = make_product(g, id / splits);
  tile.matrix = split * g->products + id / splits;

  const index_t steps = CEIL_DIV(tile.product.depth, TILE_DEPTH);
  const index_t share = CEIL_DIV(steps, g->splits);
  const index_t first_step = MIN(split * share, steps);
  tile.first_depth = first_step * TILE_DEPTH;
  tile.steps = MIN(share, steps - first_step);
  return tile;
}
