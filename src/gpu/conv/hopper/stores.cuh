// Takes a warpgroup's sums to global memory in any layout. They pass through shared memory in
// chunks of 64 rows by 64 bytes. TMA takes the chunks from there if it can, which leaves the
// threads little to do. Otherwise the threads drain them, in the widest vectors that fit.
//
// A Finisher turns sums into results. For each block of 64 rows it gets begin_block(row), with the
// upper of the thread's two rows; for each chunk, start(sum, which row) on each of the thread's
// sums and then finish(values, first column, store), which calls store(values, output); and
// end_block(). The first begin_block comes before the products, so that they hide its loads.
//
// Its Output gives: Element and data; along_rows and width, for the vectors; rows, row_stride and
// beta; locate(column, offset), which is false past the edge; and note(offset, vector), which sees
// each vector that is drained. With STORES_BY_TMA it gives send(chunk, row, column) too.
#include "gpu/conv/hopper/tiles.cuh"
#include "gpu/lib/pack.cl"

namespace hopper {

// Runs of eight columns go to the PARTS instructions in turn.
using Sums = float[ROW_BLOCKS][PARTS][WGMMA_N / 2];
constexpr int tile_columns = PARTS * WGMMA_N;

constexpr int chunk_bytes = 64 * 80;
constexpr int tma_chunk_bytes = 64 * 64;
constexpr int staging_bytes = 2 * chunk_bytes;

// A warpgroup's two buffers for chunks, which it fills in turn.
struct Staging {
  u32 start;
  u32 offset = 0;

  FUNCTION u32 next() { return start + (offset = chunk_bytes - offset); }
};

// Where a thread's values lie in a chunk: in two rows, 8 apart, and in pairs of columns.
FUNCTION int thread_row() { return threadIdx.x % 128 / 32 * 16 + threadIdx.x % 32 / 4; }
FUNCTION constexpr int row_of(int value) { return value / 2 % 2; }
FUNCTION int column_of(int value) { return value / 4 * 8 + threadIdx.x % 4 * 2 + value % 2; }

template <bool transposed>
FUNCTION void store_sixteen_columns(u32 line, const float* values) {
  u32 matrices[4];
  UNROLL for (int i = 0; i < 4; ++i) {
    matrices[i] = ptx::pack_pair<format>(values[2 * i], values[2 * i + 1]);
  }
  ptx::store_matrices<transposed>(line, matrices);
}

// A chunk as TMA moves it: boxes of swizzled lines, each line 128 bytes of one column.
template <class Element>
struct TmaChunk {
  static constexpr int columns = 64 / sizeof(Element);
  static constexpr int box_rows = 128 / sizeof(Element);
  static constexpr int boxes = 64 / box_rows;
  static constexpr int box_bytes = columns * 128;

  static FUNCTION u32 offset(u32 row, u32 column) {
    const u32 byte = row % box_rows * sizeof(Element);
    return row / box_rows * box_bytes + column * 128 + (byte ^ column % 8 * 16);
  }
  // Of a thread's value; or in 16-bit types, of its lane's line of the matrices that start there.
  static FUNCTION u32 own_offset(int value) {
    if (sizeof(Element) == 4) return offset(thread_row() + 8 * row_of(value), column_of(value));
    const u32 lane = threadIdx.x % 32;
    return offset(thread_row() / 16 * 16 + lane / 8 % 2 * 8, lane / 16 * 8 + lane % 8) +
           2 * value * 128;
  }

  static FUNCTION void write(u32 chunk, const float* values) {
    UNROLL for (int i = 0; i < columns / 2; i += sizeof(Element) == 2 ? 8 : 1) {
      if constexpr (sizeof(Element) == 2) {
        store_sixteen_columns<true>(chunk + own_offset(i), values + i);
      } else {
        ptx::shared_at<float>(chunk + own_offset(i)) = values[i];
      }
    }
  }

  static FUNCTION void read(float* values, u32 chunk) {
    UNROLL for (int i = 0; i < columns / 2; i += sizeof(Element) == 2 ? 8 : 1) {
      if constexpr (sizeof(Element) == 2) {
        u32 pairs[4];
        ptx::load_matrices<true>(pairs, chunk + own_offset(i));
        UNROLL for (int j = 0; j < 8; ++j) values[i + j] = UNPACK(T, pairs, j);
      } else {
        values[i] = ptx::shared_at<float>(chunk + own_offset(i));
      }
    }
  }
};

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
      const u32 line = offset(lane / 8 % 2 * 8, lane / 16 * 8) + lane % 8 * pitch;
      store_sixteen_columns<Output::along_rows>(corner + line, values);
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
      auto* const target = reinterpret_cast<Vector<Element, width>*>(output.data + place);
      if constexpr (sizeof(Staged) == 2) {
        ptx::store_whole(target, staged[i]);
        output.note(place, staged[i]);
      } else {
        Vector<Element, width> vector = {};
        if (beta != 0) vector = *target;
        UNROLL for (int e = 0; e < width; ++e) add_scaled(vector.at[e], staged[i].at[e], beta);
        ptx::store_whole(target, vector);
      }
    }
  }
};

FUNCTION void warpgroup_barrier() { ptx::named_barrier(1 + threadIdx.x / 128, 128); }
FUNCTION bool leads_warpgroup() { return threadIdx.x % 128 == 0; }

template <class Staged, class Output>
FUNCTION void drain_chunk(const float* values, const Output& output, int row, int column,
                          Staging& staging, float beta) {
  using Piece = Chunk<Staged, Output>;
  const u32 chunk = staging.next();
  UNROLL for (int i = 0; i < Piece::columns / 2; i += 8) {
    Piece::stage(chunk + Piece::offset(thread_row() / 16 * 16, 2 * i), values + i);
  }
  if constexpr (Output::along_rows) {
    warpgroup_barrier();
  } else {
    __syncwarp();
  }
  Piece::drain(chunk, output, row, column, beta);
}

// The barrier both completes this chunk and tells all threads that the next buffer is free.
template <class Output>
FUNCTION void send_chunk(const float* values, const Output& output, int row, int column,
                         Staging& staging) {
  const u32 chunk = staging.next();
  TmaChunk<typename Output::Element>::write(chunk, values);
  ptx::fence_async_proxy();
  if (leads_warpgroup()) ptx::await_stores<0>();
  warpgroup_barrier();
  if (leads_warpgroup()) {
    output.send(chunk, row, column);
    ptx::commit_stores();
  }
}

// With `adds`, beta may be other than 0.
template <bool adds, class Finisher>
FUNCTION void store_chunks(const Sums& sums, Finisher& finisher, int first_row, Staging& staging) {
  using Output = decltype(finisher.output);
  using Staged = Either<adds, float, typename Output::Element>;
  constexpr int columns = 64 / sizeof(Staged);
  constexpr int per_block = CEIL_DIV(tile_columns, columns);
  constexpr int unrolling = UNROLLS_STORES && !adds ? 16 : 1;

  _Pragma("unroll (unrolling)") for (int block = 0; block < ROW_BLOCKS; ++block) {
    const int row = first_row + 64 * block;
    if (block > 0) finisher.begin_block(row + thread_row());
    _Pragma("unroll (unrolling)") for (int index = 0; index < per_block; ++index) {
      float values[columns / 2];
      with_constant<0, ROW_BLOCKS * per_block>(block * per_block + index, [&](auto constant) {
        const auto& own = sums[decltype(constant)::is / per_block];
        constexpr int first_run = decltype(constant)::is % per_block * columns / 8;
        UNROLL for (int i = 0; i < columns / 2; ++i) {
          const int run = MIN(first_run + i / 4, tile_columns / 8 - 1);
          values[i] = finisher.start(own[run % PARTS][run / PARTS * 4 + i % 4], row_of(i));
        }
      });
      finisher.finish(values, index * columns, [&](const float* results, const Output& to) {
        if constexpr (STORES_BY_TMA && !adds) {
          send_chunk(results, to, row, index * columns, staging);
        } else {
          drain_chunk<Staged>(results, to, row, index * columns, staging, adds ? to.beta : 0);
        }
      });
    }
    finisher.end_block();
  }
}

template <class Finisher>
FUNCTION void store_sums(const Sums& sums, Finisher& finisher, int first_row, Staging& staging) {
  if constexpr (SCALABLE) {
    // Drained results of float take the same way whatever beta is.
    constexpr bool one_way = !STORES_BY_TMA && sizeof(*finisher.output.data) == 4;
    if (one_way || finisher.output.beta != 0)
      return store_chunks<true>(sums, finisher, first_row, staging);
  }
  store_chunks<false>(sums, finisher, first_row, staging);
}

}  // namespace hopper
