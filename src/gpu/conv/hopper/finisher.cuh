// The epilogue of correlate.cu, on sums that are still in the registers where wgmma left them. A
// thread has two channels there, so its terms and totals take few registers. The streams come
// through the pipeline's inbox, in the shape of a chunk, with 128 bytes of channels to a line.
#include "gpu/conv/hopper/pipeline.cuh"
#include "gpu/lib/fusion.cl"
#include "gpu/lib/pack.cl"

namespace hopper {

// Where a tile leaves its part of the totals.
struct Part {
  ::Sums* first_row;
  bool revisited;  // by this thread, which then adds to it
};

// Scale, shift and activation, with alpha.
template <class Output>
class SimpleFinisher {
 public:
  FUNCTION SimpleFinisher(const Output& output, Epilogue epilogue, int first_channel, float alpha)
      : output_(output), epilogue_(epilogue), first_channel_(first_channel), alpha_(alpha) {}

  FUNCTION void begin_block(int row) {
    UNROLL for (int i = 0; i < 2; ++i) {
      terms_[i] =
          channel_terms(epilogue_, first_channel_ + row + 8 * i, row + 8 * i < output_.rows);
    }
  }
  FUNCTION float start(float sum, int which) const {
    return scaled_and_shifted(sum, terms_[which]);
  }
  template <int count, class Store>
  FUNCTION void finish(float (&values)[count], int, Store store) const {
    UNROLL for (int i = 0; i < count; ++i) {
      values[i] = activated(values[i], terms_[row_of(i)]);
      if (SCALABLE) values[i] *= alpha_;
    }
    store(values, output_);
  }
  FUNCTION void end_block() const {}

 protected:
  const Output& output_;
  Epilogue epilogue_;
  int first_channel_;
  float alpha_;
  Terms terms_[2];
};

// The whole epilogue. What is saved has the result's strides, so that one offset serves both.
template <class Output>
class Finisher : public SimpleFinisher<Output> {
  static constexpr int columns = inbox_columns;
  static constexpr int count = columns / 2;  // of a thread's values in a chunk

 public:
  FUNCTION Finisher(const Output& output, Epilogue epilogue, int first_channel, int image,
                    Part part, int first_row, Inbox& inbox)
      : SimpleFinisher<Output>(output, epilogue, first_channel, 1),
        image_(image),
        part_(part),
        inbox_(inbox) {
    if (READS_MASK) next_bits_ = mask_bits(first_row + thread_row(), 0);
  }

  FUNCTION void begin_block(int row) {
    SimpleFinisher<Output>::begin_block(row);
    row_ = row;
    UNROLL for (int i = 0; i < 2; ++i) {
      const int own = row + 8 * i < output_.rows ? row + 8 * i : 0;
      norms_[i] = earlier_norm(epilogue_, image_, first_channel_ + own);
      totals_[i] = no_sums();
    }
    count_ = 0;
  }

  template <class Store>
  FUNCTION void finish(float (&values)[count], int first_column, Store store) {
    Streams streams[count];
    read_streams(streams, first_column);
    UNROLL for (int i = 0; i < count; ++i) values[i] = with_residual(values[i], streams[i]);
    if constexpr (SAVES_VALUES) store(values, output_.beside(epilogue_.saved));
    UNROLL for (int i = 0; i < count; ++i) {
      values[i] = result_of(values[i], streams[i], norms_[row_of(i)], epilogue_.parameter);
    }
    if (HAS_TOTALS) add_chunk(values, streams, first_column);
    store(values, output_);
    if (INBOX_STAGES > 0) {
      __syncwarp();
      if (lane() == 0) ptx::barrier_arrive(inbox_.empty());
      inbox_.advance();
    }
  }

  // A quad shares its two rows, and its first two threads each keep the part of one.
  FUNCTION void end_block() {
    if (!HAS_TOTALS) return;
    const int row = row_ + lane() % 2 * 8;
    const bool keeps = lane() % 4 < 2 && row < output_.rows;
    const ::Sums before = keeps && part_.revisited ? part_.first_row[row] : no_sums();
    const bool second = lane() % 2 == 1;
    ::Sums own = second ? totals_[1] : totals_[0];
    const ::Sums other = second ? totals_[0] : totals_[1];
    own.first += __shfl_xor_sync(~0U, other.first, 1);
    own.second += __shfl_xor_sync(~0U, other.second, 1);
    own.first += __shfl_xor_sync(~0U, own.first, 2);
    own.second += __shfl_xor_sync(~0U, own.second, 2);
    own.count = count_;
    if (keeps) part_.first_row[row] = joined_totals(before, MIRRORED ? own : recentred(own));
  }

 private:
  using SimpleFinisher<Output>::output_;
  using SimpleFinisher<Output>::epilogue_;
  using SimpleFinisher<Output>::first_channel_;

  static FUNCTION int lane() { return threadIdx.x % 32; }

  // A thread's values of one stream.
  static FUNCTION void read_stream(float (&values)[count], u32 stream) {
    const int warp = threadIdx.x % 128 / 32;
    if constexpr (sizeof(T) == 2) {
      const u32 line = stream + (lane() / 16 * 8 + lane() % 8) * 128 +
                       ((2 * warp + lane() / 8 % 2) ^ lane() % 8) * 16;
      UNROLL for (int first = 0; first < count; first += 8) {
        u32 pairs[4];
        ptx::load_matrices<true>(pairs, line + 2 * first * 128);
        UNROLL for (int i = 0; i < 8; ++i) values[first + i] = UNPACK(T, pairs, i);
      }
    } else {
      UNROLL for (int i = 0; i < count; ++i) {
        const int row = thread_row() + 8 * row_of(i);
        const int column = column_of(i);
        values[i] = ptx::shared_at<float>(stream + (row / 32 * columns + column) * 128 +
                                          (row % 32 / 4 ^ column % 8) * 16 + row % 4 * 4);
      }
    }
  }

  // The 16 bits of the warp's rows, at one of the chunk's columns for each lane.
  FUNCTION u32 mask_bits(int row, int first_column) const {
    index_t offset = 0;
    const int warp_row = row / 16 * 16;
    if (!output_.locate(first_column + lane() % columns, offset) || warp_row >= output_.rows)
      return 0;
    return reinterpret_cast<const u16*>(output_.mask)[(offset + warp_row) >> 4];
  }

  FUNCTION void read_streams(Streams (&streams)[count], int first_column) {
    if constexpr (READS_MASK) {
      const u32 bits = next_bits_;
      const bool last = first_column + columns == tile_columns;
      next_bits_ = mask_bits(last ? row_ + 64 : row_, last ? 0 : first_column + columns);
      UNROLL for (int i = 0; i < count; ++i) {
        if (row_of(i) == 1) continue;
        const u32 own = __shfl_sync(~0U, bits, column_of(i));
        streams[i].bit = (own & 1U << lane() / 4) != 0;
        streams[i + 2].bit = (own & 256U << lane() / 4) != 0;
      }
    }
    if (INBOX_STAGES > 0) inbox_.await_full();
    u32 address = inbox_.stage();
    const auto read = [&](float Streams::*stream) {
      float values[count];
      read_stream(values, address);
      UNROLL for (int i = 0; i < count; ++i) streams[i].*stream = values[i];
      address += stream_bytes;
    };
    if (HAS_RESIDUAL) read(&Streams::residual);
    if (READS_SAVED_VALUES) read(&Streams::saved);
    if (HAS_NORM_X) read(&Streams::norm_x);
  }

  FUNCTION void add_chunk(const float (&values)[count], const Streams (&streams)[count],
                          int first_column) {
    float terms[count];
    UNROLL for (int i = 0; i < count; ++i) terms[i] = values[i];
    if constexpr (HAS_MOMENTS && sizeof(T) == 2) {
      UNROLL for (int i = 0; i < count; ++i) {
        const u32 pair = ptx::pack_pair<format>(values[i / 2 * 2], values[i / 2 * 2 + 1]);
        terms[i] = UNPACK(T, &pair, i % 2);
      }
    }
    index_t offset = 0;
    const u32 inside =
        __ballot_sync(~0U, lane() < columns && output_.locate(first_column + lane(), offset));
    const auto is_inside = [&](int i) { return (inside >> column_of(i) & 1) != 0; };
    // Any of the values is near enough to their mean, for as long as one block lasts.
    if (HAS_MOMENTS && count_ == 0 && inside != 0) {
      float largest[2] = {-REAL_INFINITY, -REAL_INFINITY};
      UNROLL for (int i = 0; i < count; ++i) {
        if (is_inside(i)) largest[row_of(i)] = fmax(largest[row_of(i)], terms[i]);
      }
      UNROLL for (int i = 0; i < 2; ++i) {
        const float half = fmax(largest[i], __shfl_xor_sync(~0U, largest[i], 1));
        totals_[i].centre = fmax(half, __shfl_xor_sync(~0U, half, 2));
      }
    }
    if (inside != ~0U >> (32 - columns)) {
      UNROLL for (int i = 0; i < count; ++i) {
        if (!is_inside(i)) terms[i] = totals_[row_of(i)].centre;
      }
    }
    UNROLL for (int i = 0; i < count; ++i) {
      add_to_totals(&totals_[row_of(i)], terms[i], streams[i], norms_[row_of(i)]);
    }
    count_ += __popc(inside);
  }

  int image_;
  Part part_;
  Inbox& inbox_;
  int row_ = 0;
  u32 next_bits_ = 0;  // of the mask, a chunk ahead, since they come from L2
  EarlierNorm norms_[2];
  ::Sums totals_[2];
  int count_ = 0;  // of the block's columns so far that lie in the tensor
};

}  // namespace hopper
