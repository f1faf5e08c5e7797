// The host's half of shares.cl: what the plans of direct.cl and strips.cl have in common.
#pragma once

#include "gpu/conv/narrow/sweep.hpp"

namespace lamina::gpu::narrow {

bool channels_fastest(const Sweep& sweep);
// What the stores of a planar target take, if its rows end within sectors of memory. Otherwise 0.
double ragged_store_seconds(const Sweep& sweep);
// Whether a work-item can keep this many values in registers.
bool fits_registers(const Sweep& sweep, int64_t values);

// How the tiles of a sweep are dealt to teams of work-items.
struct Shares {
  // A team for each tile of results.
  static Shares of_correlation(const Sweep& sweep, const TileSize& size, int team_size);
  // Teams for each filter and block of its taps, which split the tiles.
  static Shares of_gradient(const Sweep& sweep, const TileSize& size, int64_t tap_frames,
                            int64_t tap_columns);

  // With the constants of shares.cl.
  Program program(const char* path, const char* entry, int64_t lead = 0) const;
  Executor executor(const Program& program) const;
  // On each multiprocessor, counting a warp again for each tile that it takes.
  double warps() const;

  Sweep sweep;
  TileSize size;
  int team_size;
  Grid grid;
  int64_t tap_frames = 1, tap_columns = 0;
  int64_t splits = 1;
  int64_t turns = 1;  // tiles for each work-item
};

// The tilings, after a copy of the filter into this order.
Candidates with_filter_copy(const Sweep& sweep, const Dims& order,
                            Candidates (*tilings)(const Sweep&));
// The same, if neighbouring work-items with different channels would not find their weights
// together.
Candidates with_gathered_filter(const Sweep& sweep, Candidates (*tilings)(const Sweep&));

}  // namespace lamina::gpu::narrow
