// The products of geometry.cl on plain multiply-adds: every type, strict float32, every device.
//
// Tiling: a group computes TILE_ROWS x TILE_COLUMNS, and each work-item ITEM_ROWS x ITEM_COLUMNS of
// that in runs of four. While one step of the reduction is multiplied from local memory, the next
// is fetched into registers, in vectors of up to four; two buffers make one barrier a step enough.
// Local memory: 2 x STEP_LENGTH x (TILE_ROWS + TILE_COLUMNS + 8) reals.
// Limit: instruction issue, which multiply-adds share with local loads and the gather.
#include "gpu/conv/product/tiling.cl"
#include "gpu/lib/pack.cl"

#define RUN 4
#define ITEMS_DOWN (TILE_ROWS / ITEM_ROWS)
#define ITEMS_ACROSS (TILE_COLUMNS / ITEM_COLUMNS)

// ---- Fetching the operand X, which is A or B. Its "sides" are a's rows or b's columns. Each
// work-item fetches one term, and neighbouring items follow the operand's finer axis.

#define A_SIDES TILE_ROWS
#define B_SIDES TILE_COLUMNS
#define TERM_STEP(X) (X##_ALONG_REDUCTION ? X##_WIDTH : 1)
#define SIDE_STEP(X) (X##_ALONG_REDUCTION ? 1 : X##_WIDTH)
#define TERM_LANES(X) (STEP_LENGTH / TERM_STEP(X))
#define SIDE_LANES(X) (GROUP_SIZE / TERM_LANES(X))
#define ROUND_SIDES(X) (SIDE_LANES(X) * SIDE_STEP(X))
#define ROUNDS(X) CEIL_DIV(X##_SIDES, ROUND_SIDES(X))
#define OWN_TERM(X) \
  ((X##_ALONG_REDUCTION ? item % TERM_LANES(X) : item / SIDE_LANES(X)) * TERM_STEP(X))
#define OWN_SIDE(X, round)                                                              \
  ((X##_ALONG_REDUCTION ? item / TERM_LANES(X) : item % SIDE_LANES(X)) * SIDE_STEP(X) + \
   (round)*ROUND_SIDES(X))
#define IN_TILE(X, round) \
  (((round) + 1) * ROUND_SIDES(X) <= X##_SIDES || OWN_SIDE(X, round) < X##_SIDES)

typedef struct __attribute__((aligned(16))) {
  real at[RUN];
} Run;
VECTOR_TYPE(Sums, real, RESULT_WIDTH);

// Puts a fetched vector in a buffer whose lines are `line` reals apart.
FUNCTION void place(LOCAL real* buffer, int line, int reduction, int side, const u32* pack,
                    int width, bool along_reduction) {
  Run run;
  UNROLL for (int i = 0; i < RUN; ++i) run.at[i] = UNPACK(T, pack, MIN(i, width - 1));
  LOCAL real* first = buffer + reduction * line + side;
  if (width == RUN && !along_reduction) {
    *(LOCAL Run*)first = run;
    return;
  }
  UNROLL for (int i = 0; i < RUN; ++i) {
    if (i < width) first[along_reduction ? i * line : i] = run.at[i];
  }
}

// The spare run spreads the stores of one row over the banks.
#define A_LINE (TILE_ROWS + RUN)
#define B_LINE (TILE_COLUMNS + RUN)

KERNEL void conv_fma(PRODUCT_PARAMETERS) {
  SHARED real a_tile[2][STEP_LENGTH * A_LINE];
  SHARED real b_tile[2][STEP_LENGTH * B_LINE];

  BEGIN_PRODUCT_KERNEL(g);
  const Tile tile = make_tile(&g);
  const Product* product = &tile.product;
  const u32 item = local_id();

  Site a_rows[ROUNDS(A)];
  UNROLL for (int i = 0; i < ROUNDS(A); ++i) {
    a_rows[i] = a_row(&g, product, tile.first_row + OWN_SIDE(A, i));
  }

  // Every four items make a square, for NVIDIA's GPUs then read a run in half the time.
  const int fine_items = RESULT_ALONG_ROWS ? ITEMS_DOWN : ITEMS_ACROSS;
  const int fine = item / 2 % fine_items;
  const int coarse = item / 2 / fine_items * 2 + item % 2;
  const int down = RESULT_ALONG_ROWS ? fine : coarse;
  const int across = RESULT_ALONG_ROWS ? coarse : fine;
  real sums[ITEM_ROWS][ITEM_COLUMNS];
  UNROLL for (int i = 0; i < ITEM_ROWS * ITEM_COLUMNS; ++i) {
    sums[i / ITEM_COLUMNS][i % ITEM_COLUMNS] = 0;
  }

  NO_UNROLL for (int step = 0; step <= tile.steps; ++step) {
    const bool fetching = step < tile.steps;
    const index_t reduction = tile.first_term + (index_t)step * STEP_LENGTH;
    const Site a_at = a_term(&g, product, reduction + OWN_TERM(A));
    const Site b_at = b_term(&g, product, reduction + OWN_TERM(B));
    u32 a_next[ROUNDS(A)][PACK_WORDS(T, A_WIDTH)], b_next[ROUNDS(B)][PACK_WORDS(T, B_WIDTH)];
    UNROLL for (int i = 0; i < ROUNDS(A); ++i) {
      const Site row = a_rows[i];
      CLEAR_PACK(a_next[i]);
      if (fetching && IN_TILE(A, i) && in_a(&g, row, a_at))
        LOAD_PACK(a_next[i], a + (row.offset + a_at.offset), A_WIDTH);
    }
    UNROLL for (int i = 0; i < ROUNDS(B); ++i) {
      const Site column = b_column(&g, product, tile.first_column + OWN_SIDE(B, i));
      CLEAR_PACK(b_next[i]);
      if (fetching && IN_TILE(B, i) && in_b(column, b_at))
        LOAD_PACK(b_next[i], b + (column.offset + b_at.offset), B_WIDTH);
    }

    const int next = step % 2;
    if (step > 0) {
      UNROLL for (int d = 0; d < STEP_LENGTH; ++d) {
        Run u[ITEM_ROWS / RUN], v[ITEM_COLUMNS / RUN];
        UNROLL for (int i = 0; i < ITEM_ROWS / RUN; ++i) {
          u[i] = ((LOCAL const Run*)(a_tile[1 - next] + d * A_LINE))[i * ITEMS_DOWN + down];
        }
        UNROLL for (int j = 0; j < ITEM_COLUMNS / RUN; ++j) {
          v[j] = ((LOCAL const Run*)(b_tile[1 - next] + d * B_LINE))[j * ITEMS_ACROSS + across];
        }
        UNROLL for (int i = 0; i < ITEM_ROWS; ++i) {
          UNROLL for (int j = 0; j < ITEM_COLUMNS; ++j) {
            sums[i][j] += u[i / RUN].at[i % RUN] * v[j / RUN].at[j % RUN];
          }
        }
      }
    }

    UNROLL for (int i = 0; i < ROUNDS(A); ++i) {
      if (!IN_TILE(A, i)) continue;
      place(a_tile[next], A_LINE, OWN_TERM(A), OWN_SIDE(A, i), a_next[i], A_WIDTH,
            A_ALONG_REDUCTION);
    }
    UNROLL for (int i = 0; i < ROUNDS(B); ++i) {
      if (!IN_TILE(B, i)) continue;
      place(b_tile[next], B_LINE, OWN_TERM(B), OWN_SIDE(B, i), b_next[i], B_WIDTH,
            B_ALONG_REDUCTION);
    }
    group_barrier();
  }

  UNROLL for (int i = 0; i < ITEM_ROWS; i += RESULT_ALONG_ROWS ? RESULT_WIDTH : 1) {
    const index_t row = tile.first_row + (i / RUN * ITEMS_DOWN + down) * RUN + i % RUN;
    const Site at = result_row(&g, product, row);
    UNROLL for (int j = 0; j < ITEM_COLUMNS; j += RESULT_ALONG_ROWS ? 1 : RESULT_WIDTH) {
      const int column = tile.first_column + (j / RUN * ITEMS_ACROSS + across) * RUN + j % RUN;
      if (at.h < 0 || column >= COLUMNS) continue;
      Sums vector;
      UNROLL for (int e = 0; e < RESULT_WIDTH; ++e) {
        const real sum = sums[RESULT_ALONG_ROWS ? i + e : i][RESULT_ALONG_ROWS ? j : j + e];
        const Site own = RESULT_ALONG_ROWS ? result_row(&g, product, row + e) : at;
        vector.at[e] =
            SPLIT ? sum
                  : finish_at(epilogue, product, own, RESULT_ALONG_ROWS ? column : column + e, sum);
      }
      if (SPLIT) {
        *(GLOBAL Sums*)(partials + partial_offset(&g, tile.matrix, row, column)) = vector;
      } else {
        const index_t offset = result_index(&g, product, at, column);
        fuse_pack(epilogue, offset, vector.at, RESULT_WIDTH);
        STORE_SCALED_VALUES(RESULT, result + offset, vector.at, RESULT_WIDTH, alpha, beta);
      }
    }
  }
}
