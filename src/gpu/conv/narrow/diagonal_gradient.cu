// The backward_filter pass of diagonal.cuh. Pixels are the depth of each product; its rows are the
// source channels of two slices, and its columns are target channels. The sums stay in registers
// through all of a block's tiles, and only those within a group are kept.
#include "gpu/conv/narrow/diagonal.cuh"

constexpr int slices = COLUMN_TAPS * depth_chunks;
constexpr int pairs = CEIL_DIV(slices, 2);

using Sums = float[ROW_TAPS][pairs][WARP_CHUNKS][4];

FUNCTION void add_strip(Sums& sums, int lane, u32 source, u32 target, int first_column) {
  source += column_offset<SourceTile>(first_column + lane % 8 + lane / 16 * 8);
  target += column_offset<TargetTile>(first_column + lane % 16);
  const auto mask = [](int column) {
    return (is_real(column) ? 0xffffu : 0) | (is_real(column + 1) ? 0xffff0000u : 0);
  };

  u32 gradients[TILE_ROWS][WARP_CHUNKS][2];
  UNROLL
  for (int row = 0; row < ROW_SPAN; ++row) {
    // Without it, the assembler starts so many rows' loads early that it runs out of registers.
    __syncwarp();
    const int newest = target_row(row, 0);
    UNROLL
    for (int chunk = 0; chunk < WARP_CHUNKS; ++chunk) {
      if (newest < 0) continue;
      auto& halves = gradients[newest][chunk];
      ptx::load_matrices<true>(
          halves, target + newest * TargetTile::row_pitch + chunk * TargetTile::chunk_pitch);
      if (TILE_IMAGES * image_columns % 16 == 0) continue;
      halves[0] &= mask(first_column + lane % 4 * 2);
      halves[1] &= mask(first_column + lane % 4 * 2 + 8);
    }
    UNROLL
    for (int j = 0; j < pairs; ++j) {
      u32 pixels[4];
      const u32 offset = slice_offset(min(2 * j + lane / 8 % 2, slices - 1), 0, 0);
      ptx::load_matrices<true>(pixels, source + offset + row * SourceTile::row_pitch);
      UNROLL
      for (int step = 0; step < ROW_TAPS * WARP_CHUNKS; ++step) {
        const int r = step / WARP_CHUNKS;
        const int chunk = step % WARP_CHUNKS;
        if (target_row(row, r) < 0) continue;
        const auto& halves = gradients[target_row(row, r)][chunk];
        ptx::mma<format>(sums[r][j][chunk], pixels, halves[0], halves[1]);
      }
    }
  }
}

FUNCTION void write_part(const Sums& sums, const Seat& seat, float* partials) {
  const int number = seat.split * strip_warps + seat.first_strip;
  UNROLL
  for (int step = 0; step < slices * WARP_CHUNKS; ++step) {
    const int slice = step / WARP_CHUNKS;
    const int chunk = step % WARP_CHUNKS;
    const int source = (seat.source_chunk + slice % depth_chunks) * 8 + seat.lane / 4;
    const int target = (seat.target_chunk + chunk) * 8 + seat.lane % 4 * 2;
    // A lane has two target channels, of which a depthwise filter wants at most one.
    const int channel = seat.first_channel + (SOURCE_GROUP == 1 ? source : target);
    if (channel >= TARGET_CHANNELS || !are_linked(source, target)) continue;
    UNROLL
    for (int r = 0; r < ROW_TAPS; ++r) {
      const float* pair = &sums[r][slice / 2][chunk][slice % 2 * 2];
      float* part = partials +
                    PARTIAL_OFFSET(number, channel, source % SOURCE_GROUP, r, slice / depth_chunks);
      if (SOURCE_GROUP == 1) {
        *part = source % 2 == 0 ? pair[0] : pair[1];
      } else {
        *reinterpret_cast<float2*>(part) = {pair[0], pair[1]};
      }
    }
  }
}

RESIDENT_KERNEL void narrow_diagonal_gradient(GRADIENT_PARAMETERS) {
  BEGIN_SWEEP;
  const Seat seat;
  const auto stage_at = [](int stage) {
    return ptx::dynamic_shared() + stage * (SourceTile::bytes + TargetTile::bytes);
  };
  const auto load = [&](index_t tile, int stage) {
    if (tile >= tiles) return;
    const Corner corner = CORNER_OF(tile);
    SourceTile::load(stage_at(stage), SourceTile::region(source, from, batch, seat.first_channel,
                                                         source_corner(corner)));
    TargetTile::load(stage_at(stage) + SourceTile::bytes,
                     TargetTile::region(target, to, batch, seat.first_channel, corner));
    ptx::commit_copies();
  };

  Sums sums = {};
  if (STAGES == 2) load(seat.split, 0);
  int stage = 0;
  for (index_t tile = seat.split; tile < tiles; tile += splits, stage = (stage + 1) % STAGES) {
    if (STAGES == 1) {
      __syncthreads();
      load(tile, 0);
    }
    ptx::await_copies<0>();
    __syncthreads();
    if (STAGES == 2) load(tile + splits, 1 - stage);
    NO_UNROLL
    for (int strip = seat.first_strip; strip < strips; strip += strip_warps) {
      add_strip(sums, seat.lane, stage_at(stage) + seat.source_chunk * SourceTile::chunk_pitch,
                stage_at(stage) + SourceTile::bytes + seat.target_chunk * TargetTile::chunk_pitch,
                16 * strip);
    }
  }
  write_part(sums, seat, partials);
}
