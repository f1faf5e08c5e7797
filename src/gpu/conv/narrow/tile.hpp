// Tiles in shared memory for the tensor-core kernels, and what a kernel built on them costs.
#pragma once

#include "gpu/conv/narrow/sweep.hpp"

namespace lamina::gpu::narrow {

// A multiprocessor's work on one tile.
struct Work {
  double sectors = 0;       // of 32 bytes, moved to and from the second-level cache
  double instructions = 0;  // of warps
  double half_products = 0;
  double round_trips = 0;  // to memory, that a block waits for one after another

  Work operator+(const Work& other) const {
    return {sectors + other.sectors, instructions + other.instructions,
            half_products + other.half_products, round_trips + other.round_trips};
  }
};

// A tile is made of 16-byte chunks, each of channels of a pixel or of columns of a channel. The
// other of those two axes numbers its lines. Pitches are in bytes.
struct SharedTile {
  // Columns are dealt out into `deal` runs, so that those of one strip are neighbours. The tile
  // starts at a multiple of `start_multiple` columns. It is `loaded` unless it only passes results
  // on.
  static SharedTile of_channels(const Layout& images, const TileSize& size, int64_t deal,
                                int64_t strip_columns, int64_t start_multiple, bool loaded);
  static SharedTile of_columns(const Layout& images, const TileSize& size);

  // The template arguments of Tile in tile.cuh.
  std::array<int64_t, 12> parameters() const;
  bool asynchronous() const { return run > 1; }
  // Of the tile, that lie together in memory.
  int64_t contiguous_bytes(const Layout& images) const;
  Work transfer(const Layout& images, int64_t threads) const;

  TileSize size;
  bool chunks_of_channels;
  int64_t chunks, lines;
  int64_t chunk_pitch, line_pitch, deal, row_pitch, image_pitch, bytes;
  // Elements that one access moves along a chunk; or if that is 1, across lines.
  int64_t run, pair;
};

// What a thread fills with loads before it waits for them, when it gathers.
inline constexpr int gather_registers = 32;

// Blocks that fit on a multiprocessor together; 0 when not even one does. Gathering is slow unless
// some of the shared memory is left to serve as cache.
int64_t resident_groups(const Capabilities& device, int64_t threads, int64_t registers,
                        int64_t shared_bytes, bool leave_cache = false);

struct Occupancy {
  int64_t blocks, tiles_per_block;
  int64_t resident, warps;
  bool prefetches;
  int64_t contiguous_bytes;
};
double tiled_seconds(const Sweep& sweep, const Work& work, const Occupancy& occupancy);

// Adds the constants of tensor_cores.cuh.
void define_tiles(Program& program, const Sweep& sweep, const SharedTile& source,
                  const SharedTile& target, int64_t resident);

}  // namespace lamina::gpu::narrow
