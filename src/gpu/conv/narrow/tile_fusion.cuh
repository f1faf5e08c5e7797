// An epilogue that is not simple, as a pass over a target tile before it leaves shared memory. The
// streams have tiles of the same form, which follow the target's. A thread keeps to one pair of
// channels, and walks down the columns that fall to it.
#include "gpu/conv/narrow/tile.cuh"
#include "gpu/lib/totals.cl"

class TileFusion {
 public:
  static constexpr bool changes_results = HAS_RESIDUAL || ACTIVATION != copy_id;

  FUNCTION TileFusion(Epilogue epilogue, int first_channel)
      : epilogue_(epilogue), first_channel_(first_channel) {
    UNROLL for (int i = 0; i < 2; ++i) {
      norms_[i] =
          earlier_norm(epilogue, 0, MIN(first_channel + channel() + i, TARGET_CHANNELS - 1));
      totals_[i] = no_sums();
    }
  }

  // The caller commits and awaits the copies.
  FUNCTION void load_streams(u32 tile, Region region) const {
    const auto load = [&](const void* stream) {
      region.data = static_cast<ELEMENT*>(const_cast<void*>(stream));
      TargetTile::load(tile += TargetTile::bytes, region);
    };
    if (HAS_RESIDUAL) load(epilogue_.residual);
    if (READS_SAVED_VALUES) load(epilogue_.saved);
    if (HAS_NORM_X) load(epilogue_.norm_x);
  }

  FUNCTION void apply(u32 tile, const Region& region) {
    const int rows = MIN(TILE_ROWS, region.size[2] - region.first[2]);
    NO_UNROLL
    for (u32 item = threadIdx.x / pairs; item < TILE_IMAGES * TILE_COLUMNS; item += lanes) {
      const int column = item % TILE_COLUMNS, image = item / TILE_COLUMNS;
      if (!region.holds(1, column) || !region.holds(3, image)) continue;
      const u32 top = tile + TargetTile::offset_of(channel(), column, 0, image);
      if (rows == TILE_ROWS) {
        UNROLL for (int row = 0; row < TILE_ROWS; ++row) apply_to_pair(top, row);
      } else {
        NO_UNROLL for (int row = 0; row < rows; ++row) apply_to_pair(top, row);
      }
      totals_[0].count = totals_[1].count = totals_[0].count + rows;
    }
    UNROLL for (int i = 0; i < 2 && HAS_MOMENTS; ++i) totals_[i] = recentred(totals_[i]);
    if (changes_results) __syncthreads();
  }

  // The block leaves one part. scratch holds two Sums for each thread.
  FUNCTION void store_totals(int part, u32 scratch) const {
    Sums* const all = &ptx::shared_at<Sums>(scratch);
    __syncthreads();
    UNROLL for (int i = 0; i < 2; ++i) all[2 * threadIdx.x + i] = totals_[i];
    __syncthreads();
    const int own = first_channel_ + threadIdx.x;
    if (threadIdx.x >= TILE_CHANNELS || own >= TARGET_CHANNELS) return;
    Sums total = all[threadIdx.x];
    for (int lane = 1; lane < lanes; ++lane)
      total = joined_totals(total, all[lane * TILE_CHANNELS + threadIdx.x]);
    reinterpret_cast<Sums*>(epilogue_.parts)[i64{part} * TARGET_CHANNELS + own] = total;
  }

 private:
  static constexpr int pairs = TILE_CHANNELS / 2;
  static constexpr int lanes = GROUP_SIZE / pairs;  // threads with the same pair
  using Pair = Bits<2 * element_bytes>;

  static FUNCTION int channel() { return threadIdx.x % pairs * 2; }

  FUNCTION void apply_to_pair(u32 top, int row) {
    const u32 address = top + row * TargetTile::row_pitch;
    Streams streams[2];
    u32 next = address;
    const auto read = [&](float Streams::*stream) {
      const Pair pair = ptx::shared_at<Pair>(next += TargetTile::bytes);
      UNROLL for (int i = 0; i < 2; ++i) streams[i].*stream = UNPACK(ELEMENT, pair.words, i);
    };
    if (HAS_RESIDUAL) read(&Streams::residual);
    if (READS_SAVED_VALUES) read(&Streams::saved);
    if (HAS_NORM_X) read(&Streams::norm_x);

    Pair pair = ptx::shared_at<Pair>(address);
    float results[2];
    UNROLL for (int i = 0; i < 2; ++i) {
      const float value = with_residual(UNPACK(ELEMENT, pair.words, i), streams[i]);
      results[i] = result_of(value, streams[i], norms_[i], epilogue_.parameter);
    }
    if (changes_results) {
      UNROLL for (int i = 0; i < 2; ++i) PACK(ELEMENT, pair.words, results, i, 2);
      ptx::shared_at<Pair>(address) = pair;
    }
    UNROLL for (int i = 0; i < 2 && HAS_TOTALS; ++i) {
      const float term = MIRRORED ? results[i] : UNPACK(ELEMENT, pair.words, i);
      if (HAS_MOMENTS && row == 0 && totals_[i].count == 0) totals_[i].centre = term;
      add_to_totals(&totals_[i], term, streams[i], norms_[i]);
    }
  }

  Epilogue epilogue_;
  int first_channel_;
  EarlierNorm norms_[2];
  Sums totals_[2];
};
