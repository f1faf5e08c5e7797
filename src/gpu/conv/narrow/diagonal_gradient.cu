// backward_filter of narrow groups, as block-diagonal matrices. Pixels are the reduction of each
// product; its rows are the source channels of two slices, and its columns are target channels. The
// sums stay in registers through all of a block's tiles, and only those within a group are kept.
// They are written as partial sums, which sum_parts.cl adds up.
//
// Tiling, shared memory and limit: see diagonal.cuh.
#include "gpu/conv/narrow/diagonal.cuh"

// Here a slice is an octet, whatever the type.
constexpr int slices = COLUMN_TAPS * source_octets;
constexpr int pairs = CEIL_DIV(slices, 2);
constexpr int product_columns = 2 * chunk_elements;

using Sums = float[ROW_TAPS][pairs][WARP_OCTETS][4];

// Reads the operands for one product's columns. ldmatrix can transpose only 16-bit elements, so in
// tf32 each lane fetches its own words: those of channel lane / 4 in columns lane % 4 and 4 more.
class Operands {
 public:
  FUNCTION Operands(const Seat& seat, u32 source, u32 target, int first_column) : lane_(seat.lane) {
    const int channel = is_tf32 ? lane_ / 4 : 0;
    UNROLL
    for (int half = 0; half < 2; ++half) {
      const int own = first_column + (lane_ % 4 + 4 * half) * chunk_elements / 4;
      source_[half] =
          source + SourceTile::element_offset(seat.source + channel) +
          column_offset<SourceTile>(is_tf32 ? own : first_column + lane_ % 8 + lane_ / 16 * 8);
      target_[half] = target + TargetTile::element_offset(seat.target + channel) +
                      column_offset<TargetTile>(is_tf32 ? own : first_column + lane_ % 16);
      masks_[half] = !is_real(own) ? 0 : is_tf32 || is_real(own + 1) ? ~0u : 0xffff;
    }
  }

  FUNCTION void load_gradients(u32 (&halves)[2], int row, int octet) const {
    const u32 offset = row * TargetTile::row_pitch + TargetTile::element_offset(8 * octet);
    if (!is_tf32) ptx::load_matrices<true>(halves, target_[0] + offset);
    UNROLL
    for (int half = 0; half < 2; ++half) {
      if (is_tf32) halves[half] = rounded(ptx::shared_at<u32>(target_[half] + offset));
      if (TILE_IMAGES * image_columns % product_columns != 0) halves[half] &= masks_[half];
    }
  }

  FUNCTION void load_pixels(u32 (&pixels)[4], int row, int pair) const {
    const auto offset = [&](int second) {
      const int first_chunk = min(2 * pair + second, slices - 1) * 8 / chunk_elements;
      return row * SourceTile::row_pitch + slice_offset(first_chunk, 0, 0);
    };
    if (!is_tf32) return ptx::load_matrices<true>(pixels, source_[0] + offset(lane_ / 8 % 2));
    UNROLL
    for (int i = 0; i < 4; ++i)
      pixels[i] = rounded(ptx::shared_at<u32>(source_[i / 2] + offset(i % 2)));
  }

 private:
  int lane_;
  u32 source_[2], target_[2], masks_[2];
};

FUNCTION void add_columns(Sums& sums, const Operands& operands) {
  u32 gradients[TILE_ROWS][WARP_OCTETS][2];
  UNROLL
  for (int row = 0; row < ROW_SPAN; ++row) {
    // Without it, the assembler starts so many rows' loads early that it runs out of registers.
    __syncwarp();
    const int newest = target_row(row, 0);
    UNROLL
    for (int octet = 0; octet < WARP_OCTETS; ++octet) {
      if (newest >= 0) operands.load_gradients(gradients[newest][octet], newest, octet);
    }
    UNROLL
    for (int pair = 0; pair < pairs; ++pair) {
      u32 pixels[4];
      operands.load_pixels(pixels, row, pair);
      UNROLL
      for (int step = 0; step < ROW_TAPS * WARP_OCTETS; ++step) {
        const int r = step / WARP_OCTETS;
        const int octet = step % WARP_OCTETS;
        if (target_row(row, r) < 0) continue;
        const auto& halves = gradients[target_row(row, r)][octet];
        ptx::mma<format>(sums[r][pair][octet], pixels, halves[0], halves[1]);
      }
    }
  }
}

FUNCTION void write_part(const Sums& sums, const Seat& seat, float* partials) {
  const int number = seat.split * strip_warps + seat.first_strip;
  UNROLL
  for (int step = 0; step < slices * WARP_OCTETS; ++step) {
    const int slice = step / WARP_OCTETS;
    const int octet = step % WARP_OCTETS;
    const int source = seat.source + slice % source_octets * 8 + seat.lane / 4;
    const int target = seat.target + octet * 8 + seat.lane % 4 * 2;
    // A lane has two target channels, of which a depthwise filter wants at most one.
    const int channel = seat.first_channel + (SOURCE_GROUP == 1 ? source : target);
    if (channel >= TARGET_CHANNELS || !are_linked(source, target)) continue;
    UNROLL
    for (int r = 0; r < ROW_TAPS; ++r) {
      const float* pair = &sums[r][slice / 2][octet][slice % 2 * 2];
      float* part = partials + PARTIAL_OFFSET(number, channel, source % SOURCE_GROUP, r,
                                              slice / source_octets);
      if (SOURCE_GROUP == 1) {
        *part = source % 2 == 0 ? pair[0] : pair[1];
      } else {
        *reinterpret_cast<float2*>(part) = {pair[0], pair[1]};
      }
    }
  }
}

KERNEL void narrow_diagonal_gradient(GRADIENT_PARAMETERS) {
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
      NO_UNROLL
      for (int column = 16 * strip; column < 16 * strip + 16 && is_real(column);
           column += product_columns) {
        add_columns(sums, {seat, stage_at(stage), stage_at(stage) + SourceTile::bytes, column});
      }
    }
  }
  write_part(sums, seat, partials);
}
