// Takes a warpgroup's sums to global memory in any layout. They pass through shared memory in
// chunks of 64 rows by 64 bytes. With STORES_BY_TMA a warp leaves its rows of a chunk in the
// mailbox and goes on, waiting for no other. Otherwise the threads drain the chunks themselves, in
// the widest vectors that fit.
//
// A Finisher turns sums into results. For each block of 64 rows it gets begin_block(row), with the
// upper of the thread's two rows; for each chunk, finish(the thread's sums, first column, slots,
// store), which reads its streams from the slots and then calls store(values, output); and
// end_block(). The first begin_block comes before the products, so that they hide its loads. If it
// minds_overhang, finish<true> gets the tiles whose Output says that they are not whole.
//
// Its Output gives: Element and data; along_rows and width, for the vectors; rows, row_stride and
// beta; locate(column, offset), which is false past the edge; and note(offset, vector), which sees
// each vector that is drained. With STORES_BY_TMA it gives its slot in the mailbox too.
#include "gpu/conv/hopper/ring.cuh"
#include "gpu/conv/hopper/tiles.cuh"
#include "gpu/lib/pack.cl"

namespace hopper {

// Runs of eight columns go to the PARTS instructions in turn.
using Sums = float[ROW_BLOCKS][PARTS][WGMMA_N / 2];
constexpr int tile_columns = PARTS * WGMMA_N;

constexpr int chunk_bytes = 64 * 80;
constexpr int tma_chunk_bytes = 64 * 64;
constexpr int staging_bytes = 2 * chunk_bytes;

// A stage has a chunk of each of the STREAMS, the tensors that the finisher reads. The chunks that
// TMA is to store then take their slots, and "empty" means that they are ready.
using Mailbox = Ring<MAILBOX_STAGES, MAILBOX_SLOTS * tma_chunk_bytes>;

// A warpgroup's two buffers for the chunks that it drains, which it fills in turn.
struct Staging {
  u32 start;
  u32 offset = 0;

  FUNCTION u32 next() { return start + (offset = chunk_bytes - offset); }
};

// Where a thread's values lie in a chunk: in two rows, 8 apart, and in pairs of columns.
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

// A chunk as TMA moves it: boxes of swizzled lines, each line up to 128 bytes of one column.
template <class Element>
struct TmaChunk {
  static constexpr int columns = 64 / sizeof(Element);
  static constexpr int box_rows = HALVES ? 32 : 128 / sizeof(Element);
  static constexpr int line_bytes = box_rows * sizeof(Element);
  static constexpr int boxes = 64 / box_rows;
  static constexpr int box_bytes = columns * line_bytes;

  static FUNCTION u32 offset(u32 row, u32 column) {
    const u32 byte = row % box_rows * sizeof(Element);
    const u32 swizzle = column % 8 / (128 / line_bytes) * 16;
    return row / box_rows * box_bytes + column * line_bytes + (byte ^ swizzle);
  }
  // Of a thread's value; or in 16-bit types, of its lane's line of the matrices that start there.
  static FUNCTION u32 own_offset(int value) {
    if (sizeof(Element) == 4) return offset(thread_row() + 8 * row_of(value), column_of(value));
    const u32 lane = threadIdx.x % 32;
    return offset(thread_row() / 16 * 16 + lane / 8 % 2 * 8, lane / 16 * 8 + lane % 8) +
           2 * value * line_bytes;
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

  // A group of threads drains the rows that it staged: along the columns, each warp its own.
  static FUNCTION void drain(u32 chunk, const Output& output, int first_row, int first_column,
                             float beta) {
    constexpr int width = Output::width;
    constexpr int threads = !Output::along_rows ? 32 : HALVES ? 64 : 128;
    constexpr int lanes = (Output::along_rows ? threads / 2 : columns) / width;
    constexpr int rounds = 64 * columns / (128 * width);
    const u32 thread = threadIdx.x % threads;
    Vector<Staged, width> staged[rounds];
    const auto row = [&](int round) -> int {
      return threadIdx.x % 128 / threads * (threads / 2) +
             (Output::along_rows ? thread % lanes * width
                                 : thread / lanes + round * (threads / lanes));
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

template <class Staged, class Output>
FUNCTION void drain_chunk(const float* values, const Output& output, int row, int column,
                          Staging& staging, float beta) {
  using Piece = Chunk<Staged, Output>;
  const u32 chunk = staging.next();
  UNROLL for (int i = 0; i < Piece::columns / 2; i += 8) {
    Piece::stage(chunk + Piece::offset(thread_row() / 16 * 16, 2 * i), values + i);
  }
  if constexpr (Output::along_rows) {
    ptx::named_barrier(1 + threadIdx.x / 128, 128);
  } else {
    __syncwarp();
  }
  Piece::drain(chunk, output, row, column, beta);
}

// A thread's sums for some of a tile's chunks, which count through its blocks of rows.
template <int first_chunk, int chunks, int count>
FUNCTION void take_chunks(float (&taken)[chunks][count], const Sums& sums) {
  constexpr int per_block = CEIL_DIV(tile_columns, 2 * count);
  UNROLL for (int i = 0; i < chunks * count; ++i) {
    const int chunk = first_chunk + i / count;
    const int run = MIN((chunk % per_block * count + i % count) / 4, tile_columns / 8 - 1);
    taken[i / count][i % count] = sums[chunk / per_block][run % PARTS][run / PARTS * 4 + i % 4];
  }
}

// With `adds`, beta may be other than 0. Each round of the loop has UNROLLED_CHUNKS, and then moves
// the next ones into their registers. The rarer ways stay rolled, and out of the instruction cache.
template <bool adds, bool overhangs, class Finisher>
FUNCTION void store_chunks(const Sums& sums, Finisher& finisher, int first_row, Mailbox& mailbox,
                           Staging& staging) {
  using Output = decltype(finisher.output);
  using Staged = Either<adds, float, typename Output::Element>;
  constexpr int columns = 64 / sizeof(Staged);
  constexpr int per_block = CEIL_DIV(tile_columns, columns);
  constexpr int unrolled = adds || overhangs ? 1 : UNROLLED_CHUNKS;
  constexpr int rounds = ROW_BLOCKS * per_block / unrolled;
  constexpr bool uses_mailbox = MAILBOX_STAGES > 0 && !adds;

  float taken[unrolled][columns / 2];
  take_chunks<0>(taken, sums);
  NO_UNROLL for (u32 round = 0;;) {
    UNROLL for (int i = 0; i < unrolled; ++i) {
      const int block = round * unrolled / per_block + i / per_block;
      const int index = round * unrolled % per_block + i % per_block;
      const int row = first_row + 64 * block;
      if (i % per_block == 0 && index == 0 && block > 0) finisher.begin_block(row + thread_row());
      if (uses_mailbox) mailbox.await_full();
      const u32 slots = mailbox.stage();
      const auto store = [&](const float* results, const Output& to) {
        if constexpr (STORES_BY_TMA && !adds) {
          TmaChunk<Staged>::write(slots + to.slot * tma_chunk_bytes, results);
        } else {
          drain_chunk<Staged>(results, to, row, index * columns, staging, adds ? to.beta : 0);
        }
      };
      finisher.template finish<overhangs>(taken[i], index * columns, slots, store);
      if (uses_mailbox) {
        arrive_as_warp(mailbox.empty());
        mailbox.advance();
      }
      if ((i + 1) % MIN(unrolled, per_block) == 0 && index == per_block - 1) finisher.end_block();
    }
    if (++round == rounds) break;
    with_constant<1, MAX(rounds, 2)>(round, [&](auto next) {
      take_chunks<decltype(next)::is % rounds * unrolled>(taken, sums);
    });
  }
}

template <class Finisher>
FUNCTION void store_sums(const Sums& sums, Finisher& finisher, int first_row, Mailbox& mailbox,
                         Staging& staging) {
  if constexpr (SCALABLE) {
    // Drained results of float take the same way whatever beta is.
    constexpr bool one_way = !STORES_BY_TMA && sizeof(*finisher.output.data) == 4;
    if (one_way || finisher.output.beta != 0)
      return store_chunks<true, false>(sums, finisher, first_row, mailbox, staging);
  }
  if constexpr (Finisher::minds_overhang) {
    if (!finisher.output.is_whole())
      return store_chunks<false, true>(sums, finisher, first_row, mailbox, staging);
  }
  store_chunks<false, false>(sums, finisher, first_row, mailbox, staging);
}

}  // namespace hopper
