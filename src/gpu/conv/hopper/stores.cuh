// Takes a warpgroup's sums to global memory in any layout. They pass through shared memory in
// chunks of 64 rows by 64 bytes, from which the threads store the widest vectors that fit.
//
// An Output gives: Element and data; along_rows and width, for those vectors; rows, row_stride and
// beta; locate(column, offset), which is false past the edge; and note(offset, vector), which sees
// each vector that is stored.
//
// A Finisher turns sums into results. For each block of 64 rows it gets begin_block(row), with the
// upper of the thread's two rows; for each chunk, start(sum, which row) on each of the thread's
// sums and then finish(values, first column, store), which calls store(values, output); and
// end_block().
#include "gpu/conv/hopper/tiles.cuh"

namespace hopper {

// Runs of eight columns go to the PARTS instructions in turn.
using Sums = float[ROW_BLOCKS][PARTS][WGMMA_N / 2];
constexpr int tile_columns = PARTS * WGMMA_N;

constexpr int chunk_bytes = 64 * 80;
constexpr int staging_bytes = 2 * chunk_bytes;  // for each warpgroup

// Where a thread's values lie in a chunk: in two rows, 8 apart, and in pairs of columns.
FUNCTION int thread_row() { return threadIdx.x % 128 / 32 * 16 + threadIdx.x % 32 / 4; }
FUNCTION constexpr int row_of(int value) { return value / 2 % 2; }
FUNCTION int column_of(int value) { return value / 4 * 8 + threadIdx.x % 4 * 2 + value % 2; }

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
  static FUNCTION void stage(u32 corner, const float* values) {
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
      index_t place = 0;
      const bool in_tile = tile_columns % columns == 0 || first_column + column(i) < tile_columns;
      if (!output.locate(first_column + column(i), place) || !in_tile ||
          first_row + row(i) >= output.rows)
        continue;
      place += (first_row + row(i)) * output.row_stride;
      auto& target = *reinterpret_cast<Vector<Element, width>*>(output.data + place);
      if constexpr (sizeof(Staged) == 2) {
        target = staged[i];
        output.note(place, staged[i]);
      } else {
        Vector<Element, width> vector = {};
        if (beta != 0) vector = target;
        UNROLL for (int e = 0; e < width; ++e) add_scaled(vector.at[e], staged[i].at[e], beta);
        target = vector;
      }
    }
  }
};

template <class Staged, class Output, class Finisher>
FUNCTION void store_through(const Sums& sums, Finisher& finisher, int first_row, u32 staging,
                            float beta) {
  using Piece = Chunk<Staged, Output>;
  constexpr int count = Piece::columns / 2;
  const auto synchronise = [] {
    if constexpr (Output::along_rows) {
      ptx::named_barrier(1 + threadIdx.x / 128, 128);
    } else {
      __syncwarp();
    }
  };
  const int warp_row = threadIdx.x % 128 / 32 * 16;
  u32 buffer = 0;

  synchronise();
  NO_UNROLL for (int block = 0; block < ROW_BLOCKS; ++block) {
    finisher.begin_block(first_row + 64 * block + thread_row());
    NO_UNROLL for (int index = 0; index < Piece::per_block; ++index) {
      float values[count];
      with_constant<0, ROW_BLOCKS * Piece::per_block>(
          block * Piece::per_block + index, [&](auto constant) {
            const auto& own = sums[decltype(constant)::is / Piece::per_block];
            UNROLL for (int i = 0; i < count; ++i) {
              const int run = MIN(decltype(constant)::is % Piece::per_block * count / 4 + i / 4,
                                  tile_columns / 8 - 1);
              values[i] = finisher.start(own[run % PARTS][run / PARTS * 4 + i % 4], row_of(i));
            }
          });
      finisher.finish(values, index * Piece::columns, [&](const float* results, const Output& to) {
        UNROLL for (int i = 0; i < count; i += 8) {
          Piece::stage(staging + buffer + Piece::offset(warp_row, 2 * i), results + i);
        }
        synchronise();
        Piece::drain(staging + buffer, to, first_row + 64 * block, index * Piece::columns, beta);
        buffer = chunk_bytes - buffer;
      });
    }
    finisher.end_block();
  }
}

// Unless it is scalable, beta is 0.
template <bool scalable, class Output, class Finisher>
FUNCTION void store_sums(const Sums& sums, const Output& output, Finisher finisher, int first_row,
                         u32 staging) {
  constexpr bool narrow = sizeof(typename Output::Element) == 2;
  if constexpr (narrow) {
    if (!scalable || output.beta == 0)
      return store_through<u16, Output>(sums, finisher, first_row, staging, 0);
  }
  if constexpr (scalable || !narrow)
    store_through<float, Output>(sums, finisher, first_row, staging, scalable ? output.beta : 0);
}

}  // namespace hopper
