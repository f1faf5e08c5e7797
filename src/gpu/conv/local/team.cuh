// The warps that share one pixel of a tile and keep its sums in registers. A block has
// TILE_CHANNELS channels; each warp takes WARP_FRAGMENTS x 16 of them, and WARP_SLICES x 32 images.
#include "gpu/conv/local/sums.cuh"

namespace {

struct Team {
  static constexpr int warps_down = TILE_CHANNELS / 16 / WARP_FRAGMENTS;
  static constexpr int warps_across = TILE_BATCH / 32 / WARP_SLICES;
  static constexpr int size = 32 * warps_down * warps_across;
  // A warp's fragments are this many channels apart, and the results leave in rounds of as many.
  static constexpr int round_channels = 16 * warps_down;

  u32 thread = threadIdx.x;
  u32 number = thread / size;
  u32 member = thread % size;
  u32 h = number / TILE_W;  // in the tile
  u32 w = number % TILE_W;
  u32 first_row = member / 32 / warps_across * 16;
  u32 first_slice = member / 32 % warps_across * WARP_SLICES;
};

using TeamSums = SliceSums[WARP_FRAGMENTS][WARP_SLICES];

// Takes over the block's shared memory. The result has `channels` channels in a group.
template <int channels>
FUNCTION void store_teams(const TeamSums& sums, const Output& output) {
  // Worked out afresh, so as not to hold registers while the sums need them.
  const Tile tile(output.layer, CEIL_DIV(channels, TILE_CHANNELS), opaque(blockIdx.x));
  const Team team{u32(opaque(threadIdx.x))};
  constexpr int pixel_pitch = Team::round_channels + 1;
  using Results = Sums<Team::round_channels, 1, TILE_W * pixel_pitch, pixel_pitch>;
  const Results results{ptx::dynamic_shared()};
  UNROLL for (int i = 0; i < WARP_FRAGMENTS; ++i) {
    __syncthreads();
    UNROLL for (int lower = 0; lower < 2; ++lower) {
      const int cell = Results::cell(team.first_row + 8 * lower + lane() / 4, team.h, team.w);
      UNROLL for (int plane = 0; plane < 2 * WARP_SLICES; ++plane) {
        results.quad(cell, 2 * team.first_slice + plane, lane() % 4) =
            Results::quad_of(sums[i][plane / 2], lower, plane % 2);
      }
    }
    __syncthreads();
    const int first = tile.part * TILE_CHANNELS + i * Team::round_channels;
    results.store(output, tile, tile.group * channels + first, channels - first);
  }
}

}  // namespace
