// The epilogue of correlate.cu, on sums that are still in the registers where wgmma left them. A
// thread has two channels there, so its terms and totals take few registers. The streams come
// through the pipeline's mailbox, a chunk at a time.
#include "gpu/conv/hopper/pipeline.cuh"
#include "gpu/lib/totals.cl"

namespace hopper {

// Scale, shift and activation, with alpha.
template <class Output>
class SimpleFinisher {
 public:
  FUNCTION SimpleFinisher(const Output& output, Epilogue epilogue, float alpha)
      : output(output), epilogue_(epilogue), alpha_(alpha) {}

  FUNCTION void begin_block(int row) {
    UNROLL for (int i = 0; i < 2; ++i) {
      terms_[i] =
          channel_terms(epilogue_, output.first_channel + row + 8 * i, row + 8 * i < output.rows);
    }
  }
  static constexpr bool minds_overhang = false;
  template <bool, int count, class Store>
  FUNCTION void finish(float (&values)[count], int, u32, Store store) const {
    UNROLL for (int i = 0; i < count; ++i) {
      values[i] = finish_sum(values[i], terms_[row_of(i)]);
      if (SCALABLE) values[i] *= alpha_;
    }
    store(values, output);
  }
  FUNCTION void end_block() const {}

  Output output;

 protected:
  Epilogue epilogue_;
  float alpha_;
  Terms terms_[2];
};

// Where a tile leaves its part of the totals.
struct Part {
  ::Sums* first_row;
  bool revisited;  // by this thread, which then adds to it
};

// The whole epilogue. What is saved has the result's strides, so that one offset serves both.
template <class Output>
class Finisher : public SimpleFinisher<Output> {
  static constexpr int columns = TmaChunk<T>::columns;
  static constexpr int count = columns / 2;  // of a thread's values in a chunk

 public:
  using SimpleFinisher<Output>::output;
  static constexpr bool minds_overhang = HAS_TOTALS;

  FUNCTION Finisher(const Output& output, Epilogue epilogue, int image, Part part)
      : SimpleFinisher<Output>(output, epilogue, 1), image_(image), part_(part) {
    for (int column = threadIdx.x % 128; READS_MASK && column < tile_columns; column += 128) {
      index_t offset = 0;
      if (output.locate(column, offset)) prefetch_to_l2(output.mask + (offset >> 3));
    }
  }

  FUNCTION void begin_block(int row) {
    SimpleFinisher<Output>::begin_block(row);
    row_ = row;
    UNROLL for (int i = 0; i < 2; ++i) {
      const int own = MIN(row + 8 * i, output.rows - 1);
      norms_[i] = earlier_norm(epilogue_, image_, output.first_channel + own);
      totals_[i] = no_sums();
    }
    count_ = 0;
    if (READS_MASK) next_bits_ = mask_bits(0);
    if (HAS_TOTALS && !HAS_NORM_X) recall_part();
  }

  template <bool overhangs, class Store>
  FUNCTION void finish(float (&values)[count], int first_column, u32 slots, Store store) {
    // Beside the norm's loads, which begin_block awaits, this slower one would be awaited too.
    if (HAS_TOTALS && HAS_NORM_X && first_column == 0) recall_part();
    Streams streams[count];
    read_streams(streams, first_column, slots);
    UNROLL for (int i = 0; i < count; ++i) {
      values[i] = with_residual(scaled_and_shifted(values[i], terms_[row_of(i)]), streams[i]);
    }
    if constexpr (SAVES_VALUES) store(values, output.for_saved(epilogue_.saved));
    UNROLL for (int i = 0; i < count; ++i) {
      values[i] = result_of(values[i], streams[i], norms_[row_of(i)], epilogue_.parameter);
    }
    store(values, output);
    if (HAS_TOTALS) add_chunk<overhangs>(values, streams, first_column);
  }

  FUNCTION void end_block() {
    if (!HAS_TOTALS) return;
    const bool second = lane() % 2 == 1;
    ::Sums own = second ? totals_[1] : totals_[0];
    const ::Sums other = second ? totals_[0] : totals_[1];
    own.first += __shfl_xor_sync(~0U, other.first, 1);
    own.second += __shfl_xor_sync(~0U, other.second, 1);
    own.first += __shfl_xor_sync(~0U, own.first, 2);
    own.second += __shfl_xor_sync(~0U, own.second, 2);
    own.count = count_;
    if (keeps_part()) own_part() = joined_totals(earlier_, MIRRORED ? own : recentred(own));
  }

 private:
  using SimpleFinisher<Output>::epilogue_;
  using SimpleFinisher<Output>::terms_;

  static FUNCTION int lane() { return threadIdx.x % 32; }

  // A quad shares its two rows, and its first two threads each keep the part of one.
  FUNCTION bool keeps_part() const { return lane() % 4 < 2 && row_ + lane() % 2 * 8 < output.rows; }
  FUNCTION ::Sums& own_part() const { return part_.first_row[row_ + lane() % 2 * 8]; }
  FUNCTION void recall_part() {
    earlier_ = keeps_part() && part_.revisited ? own_part() : no_sums();
  }

  // The 16 bits of the warp's rows, at one of the chunk's columns for each lane.
  FUNCTION u32 mask_bits(int first_column) const {
    index_t offset = 0;
    const int warp_row = row_ & ~15;
    if (!output.locate(first_column + lane() % columns, offset) || warp_row >= output.rows)
      return 0;
    return reinterpret_cast<const u16*>(output.mask)[(offset + warp_row) >> 4];
  }

  FUNCTION void read_streams(Streams (&streams)[count], int first_column, u32 chunk) {
    if constexpr (READS_MASK) {
      const u32 bits = next_bits_;
      if (first_column + columns < tile_columns) next_bits_ = mask_bits(first_column + columns);
      UNROLL for (int i = 0; i < count; ++i) {
        if (row_of(i) == 1) continue;
        const u32 own = __shfl_sync(~0U, bits, column_of(i));
        streams[i].bit = (own & 1U << lane() / 4) != 0;
        streams[i + 2].bit = (own & 256U << lane() / 4) != 0;
      }
    }
    const auto read = [&](float Streams::*stream) {
      float values[count];
      TmaChunk<T>::read(values, chunk);
      UNROLL for (int i = 0; i < count; ++i) streams[i].*stream = values[i];
      chunk += tma_chunk_bytes;
    };
    if (HAS_RESIDUAL) read(&Streams::residual);
    if (READS_SAVED_VALUES) read(&Streams::saved);
    if (HAS_NORM_X) read(&Streams::norm_x);
  }

  // Any of the values is near enough to their mean to be the centre, for as long as a block lasts.
  template <bool overhangs>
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
    if constexpr (!overhangs) {
      UNROLL for (int i = 0; i < 2 && HAS_MOMENTS; ++i) {
        if (first_column == 0) totals_[i].centre = __shfl_sync(~0U, terms[2 * i], 0, 4);
      }
      count_ += columns;
    } else {
      clear_overhang(terms, first_column);
    }
    UNROLL for (int i = 0; i < count; ++i) {
      add_to_totals(&totals_[row_of(i)], terms[i], streams[i], norms_[row_of(i)]);
    }
  }

  // Counts the columns within the tensor, and gives the others a value that adds nothing.
  FUNCTION void clear_overhang(float (&terms)[count], int first_column) {
    index_t offset = 0;
    const u32 inside =
        __ballot_sync(~0U, lane() < columns && output.locate(first_column + lane(), offset));
    const u32 own = inside >> column_of(0);
    const auto is_inside = [&](int i) { return (own >> (column_of(i) - column_of(0)) & 1) != 0; };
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
    UNROLL for (int i = 0; i < count; ++i) {
      if (!is_inside(i)) terms[i] = totals_[row_of(i)].centre;
    }
    count_ += __popc(inside);
  }

  int image_;
  Part part_;
  int row_ = 0;
  u32 next_bits_ = 0;  // of the mask, a chunk ahead, since they come from L2
  EarlierNorm norms_[2];
  ::Sums totals_[2];
  ::Sums earlier_;  // what the part held
  int count_ = 0;   // of the block's columns so far that lie in the tensor
};

}  // namespace hopper
