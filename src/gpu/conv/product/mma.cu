// The products of geometry.cl on warp-wide tensor-core instructions: float16, bfloat16 and tf32,
// in any layout, from Ampere on.
//
// Tiling: a block computes TILE_ROWS x TILE_COLUMNS with WARPS_DOWN x WARPS_ACROSS warps. Steps of
// the reduction pass through a ring of STAGES buffers, filled by cp.async in the widest vectors
// that each tensor allows. An operand keeps its finer axis innermost in shared memory, and ldmatrix
// transposes where needed. Results go out through shared memory, so that stores are coalesced.
// Shared memory: the ring (then reused for the float32 results) and one Site per row and column.
// Limit: instruction issue for the gather when vectors are narrow, else L2 bandwidth.
#include "gpu/conv/product/tiling.cl"

namespace {

constexpr auto format = static_cast<ptx::Format>(FORMAT);
constexpr int element_bytes = sizeof(T);
constexpr int mma_length = 32 / element_bytes;
constexpr int warps_across = GROUP_SIZE / 32 / WARPS_DOWN;
constexpr int warp_rows = TILE_ROWS / WARPS_DOWN;
constexpr int warp_columns = TILE_COLUMNS / warps_across;

struct alignas(16) StoredSite {
  Site site;
};

// One operand's share of a stage. Its "side" is the rows of a, or the columns of b.
template <int sides, bool along_reduction, int width>
struct Panel {
  static constexpr int line_bytes = (along_reduction ? STEP_LENGTH : sides) * element_bytes;
  static constexpr int bytes = sides * STEP_LENGTH * element_bytes;
  static constexpr bool by_matrices = along_reduction || element_bytes == 2;

  // The swizzle puts the eight lines of a matrix, or the four of a tf32 fragment, in different
  // banks. Padding would do so too, but it splits each cp.async into more requests to L2.
  static FUNCTION constexpr u32 offset(u32 side, u32 reduction) {
    const u32 line = along_reduction ? side : reduction;
    const u32 byte = (along_reduction ? reduction : side) * element_bytes;
    const u32 twist = line / MAX(1, 128 / line_bytes) * (by_matrices ? 16 : 32);
    return line * line_bytes + (byte ^ twist % MIN(128, line_bytes));
  }

  // The offset after a move by amounts that share no bits with the indices so far. Written so,
  // most of a constant move folds into the instruction.
  static FUNCTION u32 moved(u32 from, u32 side, u32 reduction) {
    return (from ^ (offset(side, reduction) & 0x70)) + (offset(side, reduction) & ~0x70);
  }

  // term_site(reduction) and inside(side, reduction) are the operand's part of the geometry.
  template <class TermSite, class Inside>
  static FUNCTION void fetch(u32 panel, const T* tensor, u32 side_sites, TermSite term_site,
                             Inside inside) {
    constexpr int side_step = along_reduction ? 1 : width;
    constexpr int term_step = along_reduction ? width : 1;
    // Sites of the reduction are the costly ones, so a thread takes as few as coalescing allows.
    constexpr int line = MIN(32, 128 / (width * element_bytes));
    constexpr int side_lanes = along_reduction
                                   ? MAX(GROUP_SIZE / (STEP_LENGTH / width), 1)
                                   : MIN(sides / width, MAX(line, GROUP_SIZE / STEP_LENGTH));
    constexpr int term_lanes = GROUP_SIZE / side_lanes;
    constexpr int side_rounds = CEIL_DIV(sides, side_lanes * side_step);
    constexpr int term_rounds = CEIL_DIV(STEP_LENGTH, term_lanes * term_step);
    const u32 thread = threadIdx.x;
    const int first_side =
        (along_reduction ? thread / term_lanes : thread % side_lanes) * side_step;
    const int first_term =
        (along_reduction ? thread % term_lanes : thread / side_lanes) * term_step;
    if (side_lanes * side_step > sides && first_side >= sides) return;
    if (term_lanes * term_step > STEP_LENGTH && first_term >= STEP_LENGTH) return;

    // cp.async moves at least 4 bytes. Narrower elements are all loaded before any is stored.
    constexpr bool asynchronous = width * element_bytes >= 4;
    T held[term_rounds][side_rounds];
    const auto place = [&](int i, int j) {
      return panel + moved(offset(first_side, first_term), j * side_lanes * side_step,
                           i * term_lanes * term_step);
    };
    UNROLL for (int i = 0; i < term_rounds; ++i) {
      const Site reduction = term_site(first_term + i * term_lanes * term_step);
      UNROLL for (int j = 0; j < side_rounds; ++j) {
        const int index = first_side + j * side_lanes * side_step;
        const StoredSite side = ptx::shared_at<StoredSite>(side_sites + index * sizeof(StoredSite));
        const bool valid = inside(side.site, reduction);
        const T* source = tensor + (valid ? side.site.offset + reduction.offset : 0);
        if constexpr (asynchronous) {
          ptx::copy_async<width * element_bytes>(place(i, j), source, valid);
        } else {
          held[i][j] = valid ? *source : 0;
        }
      }
    }
    if constexpr (!asynchronous) {
      UNROLL for (int i = 0; i < term_rounds; ++i) {
        UNROLL for (int j = 0; j < side_rounds; ++j) ptx::shared_at<T>(place(i, j)) = held[i][j];
      }
    }
  }

  // The four 8 x 16-byte matrices of 16 sides by one instruction's reduction. a's registers change
  // side first, and b's change term first.
  template <bool side_first>
  static FUNCTION void load_fragment(u32 (&fragment)[4], u32 panel, u32 warp_side, u32 side,
                                     u32 reduction) {
    const u32 lane = threadIdx.x % 32;
    const auto side_of = [](u32 matrix) { return (side_first ? matrix % 2 : matrix / 2) * 8; };
    const auto term_of = [](u32 matrix) {
      return (side_first ? matrix / 2 : matrix % 2) * mma_length / 2;
    };
    if constexpr (by_matrices) {
      const u32 line = offset(warp_side + side_of(lane / 8) + (along_reduction ? lane % 8 : 0),
                              term_of(lane / 8) + (along_reduction ? 0 : lane % 8));
      ptx::load_matrices<!along_reduction>(fragment, panel + moved(line, side, reduction));
    } else {
      const u32 own = offset(warp_side + lane / 4, lane % 4);
      UNROLL for (int i = 0; i < 4; ++i) {
        fragment[i] =
            ptx::shared_at<u32>(panel + moved(own, side + side_of(i), reduction + term_of(i)));
      }
    }
    if constexpr (format == ptx::Format::tf32) {
      UNROLL for (int i = 0; i < 4; ++i) fragment[i] = ptx::round_to_tf32(fragment[i]);
    }
  }
};

using APanel = Panel<TILE_ROWS, A_ALONG_REDUCTION, A_WIDTH>;
using BPanel = Panel<TILE_COLUMNS, B_ALONG_REDUCTION, B_WIDTH>;
constexpr int stage_bytes = APanel::bytes + BPanel::bytes;

// The tile of float32 sums in shared memory, with the result's finer axis innermost.
constexpr int result_line = RESULT_ALONG_ROWS ? TILE_ROWS : TILE_COLUMNS;
constexpr int result_pitch = result_line + (RESULT_ALONG_ROWS ? 4 : 8);

FUNCTION u32 sum_offset(int row, int column) {
  return 4 * (RESULT_ALONG_ROWS ? column * result_pitch + row : row * result_pitch + column);
}

using Sums = float[warp_rows / 16][warp_columns / 8][4];

FUNCTION void multiply_stage(Sums& sums, u32 stage, int first_row, int first_column) {
  UNROLL for (int reduction = 0; reduction < STEP_LENGTH; reduction += mma_length) {
    u32 b[warp_columns / 16][4];
    UNROLL for (int j = 0; j < warp_columns / 16; ++j) {
      BPanel::load_fragment<false>(b[j], stage + APanel::bytes, first_column, 16 * j, reduction);
    }
    UNROLL for (int i = 0; i < warp_rows / 16; ++i) {
      u32 a[4];
      APanel::load_fragment<true>(a, stage, first_row, 16 * i, reduction);
      UNROLL for (int j = 0; j < warp_columns / 8; ++j) {
        ptx::mma<format>(sums[i][j], a, b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
      }
    }
  }
}

template <class Element>
struct alignas(MIN(16, RESULT_WIDTH * sizeof(Element))) ResultVector {
  Element at[RESULT_WIDTH];
};

}  // namespace

KERNEL void conv_mma(PRODUCT_PARAMETERS_WITH(AWAITED, OUTPUT)) {
  BEGIN_PRODUCT_KERNEL(g);
  const Tile tile = make_tile(&g);
  const Product* product = &tile.product;

  const u32 row_sites = ptx::dynamic_shared();
  const u32 column_sites = row_sites + TILE_ROWS * sizeof(StoredSite);
  const u32 ring = column_sites + TILE_COLUMNS * sizeof(StoredSite);
  const auto site = [](u32 table, int i) -> Site& {
    return ptx::shared_at<StoredSite>(table + i * sizeof(StoredSite)).site;
  };
  for (int i = threadIdx.x; i < TILE_ROWS; i += GROUP_SIZE) {
    site(row_sites, i) = a_row(&g, product, tile.first_row + i);
  }
  for (int i = threadIdx.x; i < TILE_COLUMNS; i += GROUP_SIZE) {
    site(column_sites, i) = b_column(&g, product, tile.first_column + i);
  }
  __syncthreads();
  await_earlier_kernels();

  const int warp = threadIdx.x / 32;
  const int warp_row = warp / warps_across * warp_rows;
  const int warp_column = warp % warps_across * warp_columns;
  Sums sums = {};
  // The first STAGES - 1 rounds only fetch.
  NO_UNROLL for (int fetched = 0; fetched < tile.steps + STAGES - 1; ++fetched) {
    const int step = fetched - (STAGES - 1);
    if (step >= 0) {
      ptx::await_copies<STAGES - 2>();
      __syncthreads();
    }
    if (fetched < tile.steps) {
      const u32 stage = ring + u32(fetched) % STAGES * stage_bytes;
      const index_t reduction = tile.first_term + index_t{fetched} * STEP_LENGTH;
      APanel::fetch(
          stage, a, row_sites, [&](int d) { return a_term(&g, product, reduction + d); },
          [&](Site row, Site d) { return in_a(&g, row, d); });
      BPanel::fetch(
          stage + APanel::bytes, b, column_sites,
          [&](int d) { return b_term(&g, product, reduction + d); },
          [](Site column, Site d) { return in_b(column, d); });
    }
    ptx::commit_copies();
    if (step >= 0)
      multiply_stage(sums, ring + u32(step) % STAGES * stage_bytes, warp_row, warp_column);
  }
  __syncthreads();

  const int lane = threadIdx.x % 32;
  const u32 own_sums = ring + sum_offset(warp_row + lane / 4, warp_column + lane % 4 * 2);
  UNROLL for (int i = 0; i < warp_rows / 16; ++i) {
    UNROLL for (int j = 0; j < warp_columns / 8; ++j) {
      UNROLL for (int e = 0; e < 4; ++e) {
        ptx::shared_at<float>(own_sums + sum_offset(16 * i + e / 2 * 8, 8 * j + e % 2)) =
            sums[i][j][e];
      }
    }
  }
  for (int i = threadIdx.x; i < TILE_ROWS; i += GROUP_SIZE) {
    site(row_sites, i) = result_row(&g, product, tile.first_row + i);
  }
  __syncthreads();

  _Pragma("unroll 2") for (u32 i = threadIdx.x * RESULT_WIDTH; i < TILE_ROWS * TILE_COLUMNS;
                           i += GROUP_SIZE * RESULT_WIDTH) {
    const int tile_row = RESULT_ALONG_ROWS ? i % result_line : i / result_line;
    const int tile_column = RESULT_ALONG_ROWS ? i / result_line : i % result_line;
    const int column = tile.first_column + tile_column;
    const Site row = site(row_sites, tile_row);
    if (row.h < 0 || column >= COLUMNS) continue;
    auto values = ptx::shared_at<ResultVector<float>>(ring + sum_offset(tile_row, tile_column));
    if (SPLIT) {
      const index_t at = partial_offset(&g, tile.matrix, tile.first_row + tile_row, column);
      *reinterpret_cast<ResultVector<float>*>(partials + at) = values;
      continue;
    }
    const index_t offset = result_index(&g, product, row, column);
    auto& target = *reinterpret_cast<ResultVector<RESULT>*>(result + offset);
    ResultVector<RESULT> vector = {};
    if (beta != 0) vector = target;
    UNROLL for (int e = 0; e < RESULT_WIDTH; ++e) {
      values.at[e] =
          RESULT_ALONG_ROWS
              ? finish_at(epilogue, product, site(row_sites, tile_row + e), column, values.at[e])
              : finish_at(epilogue, product, row, column + e, values.at[e]);
    }
    fuse_pack(epilogue, offset, values.at, RESULT_WIDTH);
    UNROLL for (int e = 0; e < RESULT_WIDTH; ++e) {
      vector.at[e] = FROM_REAL(RESULT, alpha * values.at[e] + beta * TO_REAL(RESULT, vector.at[e]));
    }
    target = vector;
  }
}
