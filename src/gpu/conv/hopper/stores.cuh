// Takes a warpgroup's sums to global memory in any layout. They pass through shared memory in
// chunks of 64 rows by 64 bytes, from which the threads store the widest vectors that fit.
//
// An Output gives: Element; along_rows and width, for those vectors; rows, row_stride and beta;
// terms(row) and finish(sum, terms); and locate(column, top), which is false past the edge.
#include "gpu/conv/hopper/tiles.cuh"

namespace hopper {

// Runs of eight columns go to the PARTS instructions in turn.
using Sums = float[ROW_BLOCKS][PARTS][WGMMA_N / 2];
constexpr int tile_columns = PARTS * WGMMA_N;

constexpr int chunk_bytes = 64 * 80;
constexpr int staging_bytes = 2 * chunk_bytes;  // for each warpgroup

template <int value>
struct Constant {
  static constexpr int is = value;
};

// Calls body(Constant<index>), because registers cannot be indexed at run time. This keeps the
// rest of a loop over them rolled, and so quick to compile.
template <int first, int end, class Body>
FUNCTION void with_constant(int index, Body body) {
  if constexpr (first + 1 == end) {
    body(Constant<first>{});
  } else if (index < (first + end) / 2) {
    with_constant<first, (first + end) / 2>(index, body);
  } else {
    with_constant<(first + end) / 2, end>(index, body);
  }
}

template <class Element, int width>
struct alignas(MIN(16, width * sizeof(Element))) Vector {
  Element at[width];
};

FUNCTION void add_scaled(float& element, float value, float beta) {
  element = value + beta * element;
}
FUNCTION void add_scaled(u16& element, float value, float beta) {
  if constexpr (sizeof(T) == 2) element = FROM_REAL(T, value + beta * TO_REAL(T, element));
}

// Staged is the result's own type when nothing is left to add, and float otherwise.
template <class Staged, class Output>
struct Chunk {
  using Element = typename Output::Element;
  static constexpr int columns = 64 / sizeof(Staged);
  static constexpr int per_block = CEIL_DIV(tile_columns, columns);
  static constexpr int pitch = (Output::along_rows ? 64 : columns) * sizeof(Staged) + 16;

  static FUNCTION u32 offset(int row, int column) {
    return Output::along_rows ? column * pitch + row * sizeof(Staged)
                              : row * pitch + column * sizeof(Staged);
  }

  // Sixteen columns, of which a thread holds two pairs in each of two rows.
  static FUNCTION void stage(u32 corner, const float (&values)[8]) {
    const int lane = threadIdx.x % 32;
    if constexpr (sizeof(Staged) == 2) {
      u32 matrices[4];
      UNROLL for (int i = 0; i < 4; ++i) matrices[i] =
          ptx::pack_pair<format>(values[2 * i], values[2 * i + 1]);
      const u32 line = offset(lane / 8 % 2 * 8, lane / 16 * 8) + lane % 8 * pitch;
      ptx::store_matrices<Output::along_rows>(corner + line, matrices);
    } else {
      const u32 own = corner + offset(lane / 4, lane % 4 * 2);
      UNROLL for (int i = 0; i < 8; ++i) {
        ptx::shared_at<float>(own + offset(i / 2 % 2 * 8, i / 4 * 8 + i % 2)) = values[i];
      }
    }
  }

  // Along the columns, each warp drains the rows that it staged.
  static FUNCTION void drain(u32 chunk, const Output& output, int first_row, int first_column,
                             float beta) {
    constexpr int width = Output::width;
    constexpr int threads = Output::along_rows ? 128 : 32;
    constexpr int lanes = (Output::along_rows ? 64 : columns) / width;
    constexpr int rounds = 64 * columns / (128 * width);
    const u32 thread = threadIdx.x % threads;
    Vector<Staged, width> staged[rounds];
    const auto row = [&](int round) -> int {
      return Output::along_rows
                 ? thread % lanes * width
                 : threadIdx.x % 128 / 32 * 16 + thread / lanes + round * (threads / lanes);
    };
    const auto column = [&](int round) -> int {
      return Output::along_rows ? thread / lanes + round * (threads / lanes)
                                : thread % lanes * width;
    };
    UNROLL for (int i = 0; i < rounds; ++i) {
      staged[i] = ptx::shared_at<Vector<Staged, width>>(chunk + offset(row(i), column(i)));
    }
    UNROLL for (int i = 0; i < rounds; ++i) {
      Element* top = nullptr;
      const bool in_tile = tile_columns % columns == 0 || first_column + column(i) < tile_columns;
      if (!output.locate(first_column + column(i), top) || !in_tile ||
          first_row + row(i) >= output.rows)
        continue;
      auto& target = *reinterpret_cast<Vector<Element, width>*>(top + (first_row + row(i)) *
                                                                          output.row_stride);
      if constexpr (sizeof(Staged) == 2) {
        target = staged[i];
      } else {
        Vector<Element, width> vector = {};
        if (beta != 0) vector = target;
        UNROLL for (int e = 0; e < width; ++e) add_scaled(vector.at[e], staged[i].at[e], beta);
        target = vector;
      }
    }
  }
};

template <class Staged, class Output>
FUNCTION void store_through(const Sums& sums, const Output& output, int first_row, u32 staging,
                            float beta) {
  using Piece = Chunk<Staged, Output>;
  const auto synchronise = [] {
    if constexpr (Output::along_rows) {
      ptx::named_barrier(1 + threadIdx.x / 128, 128);
    } else {
      __syncwarp();
    }
  };
  const int warp_row = threadIdx.x % 128 / 32 * 16;
  decltype(output.terms(0)) terms[ROW_BLOCKS][2];
  UNROLL for (int i = 0; i < 2 * ROW_BLOCKS; ++i) {
    terms[i / 2][i % 2] =
        output.terms(first_row + i / 2 * 64 + warp_row + i % 2 * 8 + threadIdx.x % 32 / 4);
  }

  synchronise();
  NO_UNROLL for (int index = 0; index < ROW_BLOCKS * Piece::per_block; ++index) {
    const u32 chunk = staging + index % 2 * chunk_bytes;
    with_constant<0, ROW_BLOCKS * Piece::per_block>(index, [&](auto constant) {
      constexpr int block = decltype(constant)::is / Piece::per_block;
      constexpr int first = decltype(constant)::is % Piece::per_block * Piece::columns;
      UNROLL for (int column = first; column < MIN(first + Piece::columns, tile_columns);
                  column += 16) {
        float values[8];
        UNROLL for (int i = 0; i < 8; ++i) {
          const int run = column / 8 + i / 4;
          values[i] = output.finish(sums[block][run % PARTS][run / PARTS * 4 + i % 4],
                                    terms[block][i / 2 % 2]);
        }
        Piece::stage(chunk + Piece::offset(warp_row, column - first), values);
      }
    });
    synchronise();
    Piece::drain(chunk, output, first_row + index / Piece::per_block * 64,
                 index % Piece::per_block * Piece::columns, beta);
  }
}

template <class Output>
FUNCTION void store_sums(const Sums& sums, const Output& output, int first_row, u32 staging) {
  if constexpr (sizeof(typename Output::Element) == 2) {
    if (output.beta == 0) return store_through<u16>(sums, output, first_row, staging, 0);
  }
  store_through<float>(sums, output, first_row, staging, output.beta);
}

}  // namespace hopper
