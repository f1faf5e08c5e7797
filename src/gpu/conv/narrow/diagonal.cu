// The forward and backward_data passes of diagonal.cuh. Pixels are the rows of each product, and
// the filter stays in registers.
#include "gpu/conv/narrow/diagonal.cuh"

struct Weights {
  u32 blocks[ROW_TAPS][COLUMN_TAPS][depth_chunks][WARP_CHUNKS];
  float bias[WARP_CHUNKS][2];

  // fetch(offset) reads the filter of the block's channels.
  template <class Fetch>
  FUNCTION void load(const Seat& seat, const Fetch& fetch) {
    UNROLL
    for (int j = 0; j < WARP_CHUNKS * depth_chunks; ++j) {
      const int target = (seat.target_chunk + j / depth_chunks) * 8 + seat.lane / 4;
      const int source = (seat.source_chunk + j % depth_chunks) * 8 + seat.lane % 4 * 2;
      const bool linked =
          seat.first_channel + target < TARGET_CHANNELS && are_linked(source, target);
      UNROLL
      for (int tap = 0; tap < TAPS; ++tap) {
        const int r = tap / COLUMN_TAPS;
        const int s = tap % COLUMN_TAPS;
        const int offset = FILTER_OFFSET(target, source % SOURCE_GROUP, r, s);
        blocks[r][s][j % depth_chunks][j / depth_chunks] =
            !linked             ? 0
            : SOURCE_GROUP == 1 ? fetch(offset) << target % 2 * 16
                                : fetch(offset) | fetch(offset + FILTER_SOURCE) << 16;
      }
    }
  }
};

// The last source row that a row of the tile needs.
FUNCTION constexpr int last_source_row(int p) {
  const int furthest = MAX(MEETS(ROW, p, 0), MEETS(ROW, p, ROW_TAPS - 1)) - ROW_LOWEST * ROW_UP;
  return MAX(furthest, 0) / ROW_UP;
}

struct Strip {
  const Seat& seat;
  const Weights& weights;
  u32 source, target;
  int first_column;
  float alpha, beta;
  FinitenessCheck& check;

  // Computes the columns that are `phase` past a multiple of COLUMN_UP, and then the later phases.
  template <int phase>
  FUNCTION void correlate() const {
    constexpr int first_tap = (MEETS(COLUMN, phase, 0) % COLUMN_UP + COLUMN_UP) % COLUMN_UP;
    constexpr int slices = CEIL_DIV(COLUMN_TAPS - first_tap, COLUMN_UP) * depth_chunks;
    constexpr int pairs = CEIL_DIV(slices, 2);
    const u32 top = source + column_offset<SourceTile>(first_column + seat.lane % 16);
    const u32 results = target + TargetTile::line_offset(phase) + seat.lane % 4 * 4;

    u32 pixels[MAX(pairs, 1)][4];
    const auto load_row = [&](int row) {
      UNROLL
      for (int j = 0; j < pairs; ++j) {
        const u32 offset = slice_offset(min(2 * j + seat.lane / 16, slices - 1), phase, first_tap);
        load_slices(pixels[j], top + offset + row * SourceTile::row_pitch, 2 * j, slices);
      }
    };
    const auto block = [&](int r, int slice, int chunk) {
      return weights
          .blocks[r][first_tap + slice / depth_chunks * COLUMN_UP][slice % depth_chunks][chunk];
    };

    // Unrolled, only the rows between their first and last tap take up registers.
    float sums[TILE_ROWS][WARP_CHUNKS][4];
    UNROLL
    for (int j = 0; j < TILE_ROWS * WARP_CHUNKS * 4; ++j) {
      sums[j / 4 / WARP_CHUNKS][j / 4 % WARP_CHUNKS][j % 4] =
          weights.bias[j / 4 % WARP_CHUNKS][j % 2];
    }
    load_row(0);
    UNROLL
    for (int row = 0; row < ROW_SPAN; ++row) {
      UNROLL
      for (int step = 0; step < pairs * ROW_TAPS * WARP_CHUNKS; ++step) {
        const int j = step / WARP_CHUNKS / ROW_TAPS;
        const int r = step / WARP_CHUNKS % ROW_TAPS;
        const int chunk = step % WARP_CHUNKS;
        if (target_row(row, r) < 0) continue;
        auto& sum = sums[target_row(row, r)][chunk];
        if (2 * j + 1 < slices) {
          ptx::mma<format>(sum, pixels[j], block(r, 2 * j, chunk), block(r, 2 * j + 1, chunk));
        } else {
          ptx::half_mma<format>(sum, pixels[j][0], pixels[j][1], block(r, 2 * j, chunk));
        }
      }
      if (row + 1 < ROW_SPAN) load_row(row + 1);
      UNROLL
      for (int p = 0; p < TILE_ROWS; ++p) {
        if (last_source_row(p) != row) continue;
        UNROLL
        for (int j = 0; j < 2 * WARP_CHUNKS; ++j) {
          const int column = first_column + seat.lane / 4 + j % 2 * 8;
          const float* pair = &sums[p][j / 2][j % 2 * 2];
          finish_pair(results + column_offset<TargetTile>(column) + p * TargetTile::row_pitch +
                          j / 2 * TargetTile::chunk_pitch,
                      pair[0], pair[1], alpha, beta, check, is_real(column));
        }
      }
    }
    if constexpr (phase + 1 < COLUMN_UP) correlate<phase + 1>();
  }
};

RESIDENT_KERNEL void narrow_diagonal(CORRELATE_PARAMETERS) {
  BEGIN_SWEEP;
  const Seat seat;
  const u32 source_tiles = ptx::dynamic_shared();
  const u32 target_tile = source_tiles + STAGES * SourceTile::bytes;
  const auto load_source = [&](index_t tile, int stage) {
    if (tile >= tiles) return;
    SourceTile::load(source_tiles + stage * SourceTile::bytes,
                     SourceTile::region(source, from, batch, seat.first_channel,
                                        source_corner(CORNER_OF(tile))));
  };

  // A dense filter passes through the target tile, since its fragments are scattered.
  const u16* own_filter = filter + FILTER_OFFSET(seat.first_channel, 0, 0, 0);
  if (DENSE_FILTER) {
    const int elements =
        min(TILE_CHANNELS, TARGET_CHANNELS - seat.first_channel) * SOURCE_GROUP * TAPS;
    for (int i = 8 * threadIdx.x; i < elements; i += 8 * GROUP_SIZE) {
      ptx::copy_async<16>(target_tile + 2 * i, own_filter + i, true);
    }
  }
  ptx::commit_copies();
  load_source(seat.split, 0);
  ptx::commit_copies();
  Weights weights;
  UNROLL
  for (int j = 0; j < 2 * WARP_CHUNKS; ++j) {
    const int channel = (seat.target_chunk + j / 2) * 8 + seat.lane % 4 * 2 + j % 2;
    weights.bias[j / 2][j % 2] = bias_of(bias, seat.first_channel + channel);
  }
  ptx::await_copies<1>();
  __syncthreads();
  weights.load(seat, [&](int offset) -> u32 {
    return DENSE_FILTER ? ptx::shared_at<u16>(target_tile + 2 * offset) : own_filter[offset];
  });

  int stage = 0;
  for (index_t tile = seat.split; tile < tiles; tile += splits, stage = (stage + 1) % STAGES) {
    const Corner corner = CORNER_OF(tile);
    const Region results = TargetTile::region(target, to, batch, seat.first_channel, corner);
    if (beta != 0) {
      __syncthreads();
      TargetTile::load(target_tile, results);
    }
    ptx::commit_copies();
    ptx::await_copies<0>();
    __syncthreads();
    if (STAGES == 2) load_source(tile + splits, 1 - stage);

    FinitenessCheck check;
    NO_UNROLL
    for (int strip = seat.first_strip; strip < strips; strip += strip_warps) {
      Strip{seat,
            weights,
            source_tiles + stage * SourceTile::bytes + seat.source_chunk * SourceTile::chunk_pitch,
            target_tile + seat.target_chunk * TargetTile::chunk_pitch,
            16 * strip,
            alpha,
            beta,
            check}
          .correlate<0>();
    }
    if (check.failed_in_block()) {
      redo_tile_directly(source, from, filter, bias, target, to, batch, seat.first_channel, corner,
                         alpha, beta);
    } else {
      TargetTile::store(target_tile, results);
    }
    if (STAGES == 1) load_source(tile + splits, 0);
  }
}
