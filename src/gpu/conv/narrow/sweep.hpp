// Convolutions whose groups are narrow, down to depthwise. They do little arithmetic for each
// byte, so their kernels keep a tile's halo on chip instead of gathering each window afresh.
//
// All three passes sweep the filter over a *source* to meet the pixels of a *target*: x and y, or
// in backward_data dy and dx. The filter gradient reads both.
#pragma once

#include "gpu/lib/program.hpp"
#include "ops/conv.hpp"

namespace lamina::gpu::narrow {

// What filling and draining the device adds to the time of any of these kernels.
inline constexpr double ramp_seconds = 5e-6;

// Target position p meets tap t at source position (p * down + first + t * step) / up, if whole.
struct Axis {
  int64_t source, target;  // sizes
  int64_t taps, down, up, first, step;

  // The first source position that target position 0 or a later one meets.
  int64_t lowest() const { return ceil_div(first + std::min<int64_t>(0, (taps - 1) * step), up); }
  // How many source positions, from lowest, the first `count` target positions meet.
  int64_t span(int64_t count) const {
    const int64_t last = (count - 1) * down + first + std::max<int64_t>(0, (taps - 1) * step);
    return std::max<int64_t>(1, floor_div(last, up) - lowest() + 1);
  }
};

// Of the target, within one frame. Rows and columns are multiples of their axis's `up`.
struct TileSize {
  int64_t images, channels, rows, columns;
};
std::string to_string(const TileSize& tile);

// A kernel and its share of the problem.
struct Launch {
  Program program;
  Grid grid;
  int64_t tiles;
  int64_t splits = 1;  // groups that share out the tiles
  int64_t parts = 0;   // partial sums of the filter gradient
};

struct Sweep {
  Sweep(const ops::Conv& conv, Accelerator& device);

  // Why no narrow-group kernel applies; empty when they may.
  std::string refusal() const;
  // Whether the strides and windows are short enough for a tile to hold its halo.
  bool is_compact() const;
  bool gradient() const { return conv.pass == ops::ConvPass::backward_filter; }
  const Operand& source() const {
    return conv.pass == ops::ConvPass::backward_data ? conv.y : conv.x;
  }
  const Operand& target() const {
    return conv.pass == ops::ConvPass::backward_data ? conv.x : conv.y;
  }
  int64_t source_group() const { return source().shape[1] / conv.groups; }
  int64_t target_group() const { return target().shape[1] / conv.groups; }
  // A single group with a handful of target channels, as in backward_data of an RGB layer.
  bool few_targets() const { return conv.groups == 1 && !gradient() && channels() <= 4; }
  int64_t channels() const { return target().shape[1]; }
  // For each block of channels.
  int64_t tiles(const TileSize& tile) const;

  // With the constants of sweep.cl. A tile's source starts `lead` columns before the first needed.
  Program program(const char* path, const char* entry, int64_t group_size, const TileSize& tile,
                  int64_t lead = 0) const;
  Executor executor(const Launch& launch, const TileSize& tile) const;
  // Adds to the estimate the cost of the launch and, for a filter gradient, the workspace and time
  // to add up its parts.
  Candidate candidate(std::string name, double seconds, int64_t parts,
                      std::function<Executor()> prepare) const;

  ops::Conv conv;
  Accelerator* device;
  Axis frames, rows, columns;
};

}  // namespace lamina::gpu::narrow
