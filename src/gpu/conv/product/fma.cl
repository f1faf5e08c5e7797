// The products of geometry.cl on plain multiply-adds: every type, strict float32, every device.
//
// Tiling: a group computes TILE_ROWS x TILE_COLUMNS, and each work-item ITEM_ROWS x ITEM_COLUMNS of
// that in runs of four. While one step of the depth is multiplied from local memory, the next is
// fetched into registers; two buffers make one barrier a step enough.
// Local memory: 2 x TILE_DEPTH x (TILE_ROWS + TILE_COLUMNS + 8) reals.
// Limit: instruction issue, which multiply-adds share with local loads and the gather.
#include "gpu/conv/product/tiling.cl"

#define RUN 4
#define ITEMS_DOWN (TILE_ROWS / ITEM_ROWS)
#define ITEMS_ACROSS (TILE_COLUMNS / ITEM_COLUMNS)
// Each work-item fetches at one depth, from every FETCH_LANES-th row and column.
#define FETCH_LANES (GROUP_SIZE / TILE_DEPTH)
#define A_FETCHES (TILE_ROWS / FETCH_LANES)
#define B_FETCHES (TILE_COLUMNS / FETCH_LANES)
// Neighbouring work-items follow the operand's finer axis.
#define FETCH_DEPTH(along_depth) \
  ((along_depth) ? local_id() % TILE_DEPTH : local_id() / FETCH_LANES)
#define FETCH_LANE(along_depth) ((along_depth) ? local_id() / TILE_DEPTH : local_id() % FETCH_LANES)

typedef struct __attribute__((aligned(16))) {
  real at[RUN];
} Run;

KERNEL void conv_fma(PRODUCT_PARAMETERS) {
  // The spare run spreads the stores of one row over the banks.
  SHARED Run a_tile[2][TILE_DEPTH][TILE_ROWS / RUN + 1];
  SHARED Run b_tile[2][TILE_DEPTH][TILE_COLUMNS / RUN + 1];

  BEGIN_PRODUCT_KERNEL(g);
  const Tile tile = make_tile(&g);
  const Product* product = &tile.product;

  const int a_d = FETCH_DEPTH(A_ALONG_DEPTH), a_lane = FETCH_LANE(A_ALONG_DEPTH);
  const int b_d = FETCH_DEPTH(B_ALONG_DEPTH), b_lane = FETCH_LANE(B_ALONG_DEPTH);
  Site a_rows[A_FETCHES];
  UNROLL for (int i = 0; i < A_FETCHES; ++i) {
    a_rows[i] = a_row(&g, product, tile.first_row + a_lane + i * FETCH_LANES);
  }

  const int down = RESULT_ALONG_ROWS ? local_id() % ITEMS_DOWN : local_id() / ITEMS_ACROSS;
  const int across = RESULT_ALONG_ROWS ? local_id() / ITEMS_DOWN : local_id() % ITEMS_ACROSS;
  real sums[ITEM_ROWS][ITEM_COLUMNS];
  UNROLL for (int i = 0; i < ITEM_ROWS * ITEM_COLUMNS; ++i) {
    sums[i / ITEM_COLUMNS][i % ITEM_COLUMNS] = 0;
  }

  NO_UNROLL for (int step = 0; step <= tile.steps; ++step) {
    const bool fetching = step < tile.steps;
    const index_t depth = tile.first_depth + (index_t)step * TILE_DEPTH;
    const Site a_at = a_depth(&g, product, depth + a_d);
    const Site b_at = b_depth(&g, product, depth + b_d);
    T a_next[A_FETCHES], b_next[B_FETCHES];
    UNROLL for (int i = 0; i < A_FETCHES; ++i) {
      const Site row = a_rows[i];
      const bool inside = fetching && in_a(&g, row.h + a_at.h, row.w + a_at.w);
      a_next[i] = inside ? a[row.offset + a_at.offset] : 0;
    }
    UNROLL for (int i = 0; i < B_FETCHES; ++i) {
      const Site column = b_column(&g, product, tile.first_column + b_lane + i * FETCH_LANES);
      b_next[i] = fetching && in_b(column, b_at) ? b[column.offset + b_at.offset] : 0;
    }

    const int next = step % 2;
    if (step > 0) {
      UNROLL for (int d = 0; d < TILE_DEPTH; ++d) {
        Run u[ITEM_ROWS / RUN], v[ITEM_COLUMNS / RUN];
        UNROLL for (int i = 0; i < ITEM_ROWS / RUN; ++i) {
          u[i] = a_tile[1 - next][d][i * ITEMS_DOWN + down];
        }
        UNROLL for (int j = 0; j < ITEM_COLUMNS / RUN; ++j) {
          v[j] = b_tile[1 - next][d][j * ITEMS_ACROSS + across];
        }
        UNROLL for (int i = 0; i < ITEM_ROWS; ++i) {
          UNROLL for (int j = 0; j < ITEM_COLUMNS; ++j) {
            sums[i][j] += u[i / RUN].at[i % RUN] * v[j / RUN].at[j % RUN];
          }
        }
      }
    }

    UNROLL for (int i = 0; i < A_FETCHES; ++i) {
      ((LOCAL real*)a_tile[next][a_d])[a_lane + i * FETCH_LANES] = TO_REAL(T, a_next[i]);
    }
    UNROLL for (int i = 0; i < B_FETCHES; ++i) {
      ((LOCAL real*)b_tile[next][b_d])[b_lane + i * FETCH_LANES] = TO_REAL(T, b_next[i]);
    }
    group_barrier();
  }

  UNROLL for (int i = 0; i < ITEM_ROWS; ++i) {
    const index_t row = tile.first_row + (i / RUN * ITEMS_DOWN + down) * RUN + i % RUN;
    const Site at = result_row(&g, product, row);
    UNROLL for (int j = 0; j < ITEM_COLUMNS; ++j) {
      const int column = tile.first_column + (j / RUN * ITEMS_ACROSS + across) * RUN + j % RUN;
      if (at.h < 0 || column >= COLUMNS) continue;
      if (SPLIT) {
        partials[partial_offset(&g, tile.matrix, row, column)] = sums[i][j];
      } else {
        const real value = activate(&g, product, bias, at, column, sums[i][j]);
        STORE_SCALED(RESULT, result + result_index(&g, product, at, column), value, alpha, beta);
      }
    }
  }
}
