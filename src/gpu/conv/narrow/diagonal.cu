// forward and backward_data of narrow groups, as block-diagonal matrices. Pixels are the rows of
// each product, and the filter stays in registers.
//
// Tiling, shared memory and limit: see diagonal.cuh.
#include "gpu/conv/narrow/diagonal.cuh"
#include "gpu/conv/narrow/tile_fusion.cuh"

struct Weights {
  u32 blocks[ROW_TAPS][COLUMN_TAPS][source_chunks][WARP_OCTETS];
  Terms terms[WARP_OCTETS][2];

  // fetch(offset) reads bits from the filter of the block's channels.
  template <class Fetch>
  FUNCTION void load(const Seat& seat, const Fetch& fetch) {
    UNROLL
    for (int j = 0; j < WARP_OCTETS * source_chunks; ++j) {
      const int target = seat.target + j / source_chunks * 8 + seat.lane / 4;
      const int source =
          seat.source + j % source_chunks * chunk_elements + seat.lane % 4 * chunk_elements / 4;
      const bool linked =
          seat.first_channel + target < TARGET_CHANNELS && are_linked(source, target);
      UNROLL
      for (int tap = 0; tap < TAPS; ++tap) {
        const int r = tap / COLUMN_TAPS;
        const int s = tap % COLUMN_TAPS;
        const int offset = FILTER_OFFSET(target, source % SOURCE_GROUP, r, s);
        blocks[r][s][j % source_chunks][j / source_chunks] =
            !linked   ? 0
            : is_tf32 ? (SOURCE_GROUP > 1 || source == target ? rounded(fetch(offset)) : 0)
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
    constexpr int slices = CEIL_DIV(COLUMN_TAPS - first_tap, COLUMN_UP) * source_chunks;
    constexpr int pairs = CEIL_DIV(slices, 2);
    const u32 top = source + SourceTile::element_offset(seat.source) +
                    column_offset<SourceTile>(first_column + seat.lane % 16);
    const u32 results = target + TargetTile::line_offset(phase) +
                        TargetTile::element_offset(seat.target + seat.lane % 4 * 2);

    u32 pixels[MAX(pairs, 1)][4];
    const auto load_row = [&](int row) {
      UNROLL
      for (int j = 0; j < pairs; ++j) {
        const u32 offset = slice_offset(min(2 * j + seat.lane / 16, slices - 1), phase, first_tap);
        load_slices(pixels[j], top + offset + row * SourceTile::row_pitch, 2 * j, slices);
      }
    };
    const auto block = [&](int r, int slice, int octet) {
      return weights
          .blocks[r][first_tap + slice / source_chunks * COLUMN_UP][slice % source_chunks][octet];
    };

    // Unrolled, only the rows between their first and last tap take up registers.
    float sums[TILE_ROWS][WARP_OCTETS][4];
    UNROLL
    for (int j = 0; j < TILE_ROWS * WARP_OCTETS * 4; ++j) {
      sums[j / 4 / WARP_OCTETS][j / 4 % WARP_OCTETS][j % 4] =
          start_of_sum(weights.terms[j / 4 % WARP_OCTETS][j % 2]);
    }
    load_row(0);
    UNROLL
    for (int row = 0; row < ROW_SPAN; ++row) {
      UNROLL
      for (int i = 0; i < 4 * pairs; ++i) pixels[i / 4][i % 4] = rounded(pixels[i / 4][i % 4]);
      UNROLL
      for (int step = 0; step < pairs * ROW_TAPS * WARP_OCTETS; ++step) {
        const int j = step / WARP_OCTETS / ROW_TAPS;
        const int r = step / WARP_OCTETS % ROW_TAPS;
        const int octet = step % WARP_OCTETS;
        if (target_row(row, r) < 0) continue;
        auto& sum = sums[target_row(row, r)][octet];
        if (2 * j + 1 < slices) {
          ptx::mma<format>(sum, pixels[j], block(r, 2 * j, octet), block(r, 2 * j + 1, octet));
        } else if constexpr (slices % 2 == 1) {
          ptx::half_mma<format>(sum, pixels[j][0], pixels[j][1], block(r, 2 * j, octet));
        }
      }
      if (row + 1 < ROW_SPAN) load_row(row + 1);
      UNROLL
      for (int p = 0; p < TILE_ROWS; ++p) {
        if (last_source_row(p) != row) continue;
        UNROLL
        for (int j = 0; j < 2 * WARP_OCTETS; ++j) {
          const int column = first_column + seat.lane / 4 + j % 2 * 8;
          const float* pair = &sums[p][j / 2][j % 2 * 2];
          const Terms* terms = weights.terms[j / 2];
          finish_pair(results + column_offset<TargetTile>(column) + p * TargetTile::row_pitch +
                          TargetTile::element_offset(j / 2 * 8),
                      pair[0], pair[1], terms[0], terms[1], alpha, beta, check, is_real(column));
        }
      }
    }
    if constexpr (phase + 1 < COLUMN_UP) correlate<phase + 1>();
  }
};

KERNEL void narrow_diagonal(CORRELATE_PARAMETERS) {
  BEGIN_SWEEP;
  BEGIN_EPILOGUE;
  if (!SCALABLE) alpha = 1, beta = 0;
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
  const ELEMENT* own_filter = filter + FILTER_OFFSET(seat.first_channel, 0, 0, 0);
  if (DENSE_FILTER) {
    const int elements =
        min(TILE_CHANNELS, TARGET_CHANNELS - seat.first_channel) * SOURCE_GROUP * TAPS;
    for (int i = chunk_elements * threadIdx.x; i < elements; i += chunk_elements * GROUP_SIZE) {
      ptx::copy_async<16>(target_tile + element_bytes * i, own_filter + i, true);
    }
  }
  ptx::commit_copies();
  load_source(seat.split, 0);
  ptx::commit_copies();
  Weights weights;
  UNROLL
  for (int j = 0; j < 2 * WARP_OCTETS; ++j) {
    const int channel = seat.target + j / 2 * 8 + seat.lane % 4 * 2 + j % 2;
    weights.terms[j / 2][j % 2] = terms_of(epilogue, seat.first_channel + channel);
  }
  ptx::await_copies<1>();
  __syncthreads();
  weights.load(seat, [&](int offset) -> u32 {
    const ELEMENT value = DENSE_FILTER
                              ? ptx::shared_at<ELEMENT>(target_tile + element_bytes * offset)
                              : own_filter[offset];
    return is_tf32 ? bits_of(value) : u32(value);
  });

  TileFusion fusion(epilogue, seat.first_channel);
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
    fusion.load_streams(target_tile, results);
    ptx::commit_copies();
    if (STAGES == 2) load_source(tile + splits, 1 - stage);
    ptx::commit_copies();

    FinitenessCheck check;
    NO_UNROLL
    for (int strip = seat.first_strip; strip < strips; strip += strip_warps) {
      Strip{seat, weights, source_tiles + stage * SourceTile::bytes, target_tile, 16 * strip, alpha,
            beta, check}
          .correlate<0>();
    }
    ptx::await_copies<1>();
    if (check.failed_in_block()) {
      mend_tile(target_tile, source, from, filter, epilogue, target, to, batch, seat.first_channel,
                corner, alpha, beta);
    }
    if (STAGES == 1) load_source(tile + splits, 0);
    if (!SIMPLE_EPILOGUE) fusion.apply(target_tile, results);
    TargetTile::store(target_tile, results);
  }
  if (HAS_TOTALS) fusion.store_totals(seat.split, source_tiles);
}
