// Where the points of a tile lie in local memory.
#pragma once

#include "gpu/fft/tile.hpp"

namespace lamina::gpu::fft {

struct TileLayout {
  std::vector<int64_t> pitches;  // of the digits, in local memory
  int cells;
  // For each stage, then for stage 0 at the end of a round trip, and last for any mirror stage: the
  // other digits, starting with the one that neighbouring work-items differ in.
  std::vector<int64_t> orders;
};

// Searches for the padding with the fewest bank conflicts, which takes some milliseconds.
TileLayout lay_out(const Capabilities& device, const Tile& tile);

}  // namespace lamina::gpu::fft
