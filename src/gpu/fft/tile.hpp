// What one group of pass.cl holds: its stages and their radices.
#pragma once

#include <optional>

#include "device/accelerator.hpp"

namespace lamina::gpu::fft {

inline constexpr int sector_bytes = 32;  // the least that the cache moves
inline constexpr int cache_line_bytes = 128;

inline bool has_clusters(const Capabilities& device) { return device.compute_capability == 90; }

struct TileRequest {
  DType dtype;
  std::vector<int64_t> lengths;  // of a line, or the two of a frame
  int64_t lines;                 // or frames, in the whole pass
  // The distance in memory between neighbours along each of those axes, and then between lines.
  std::vector<int64_t> source_steps, result_steps;
  bool round_trip, paired, sums;
  bool clustered, mirrors;
  bool has_busy_end;  // it weighs its source, or parts twins
  int largest_prime;
  int operation_registers;  // beyond those of the butterflies
};

// Local memory: what a tile may take, and what each of its points does.
int64_t usable_bytes(const Capabilities& device);
int64_t point_bytes(const TileRequest& request);

// One index of the tile. A stage turns its digit from one of the position into one of the
// frequency.
struct Digit {
  int radix;
  int axis;    // one past the axes for the last digit, which counts lines
  int span;    // its place value in the position
  int weight;  // and in the frequency
};

struct Tile {
  TileRequest request;
  std::vector<Digit> digits;
  int cluster = 1;  // groups that share the tile
  int group_size = 0;
  int resident_groups = 0;  // on a compute unit

  int stages() const { return static_cast<int>(digits.size()) - 1; }
  int lines() const { return digits.back().radix; }
  int points() const;
  int max_radix() const;
  // How many points of the last stage fall to each work-item.
  int last_points() const;
  // Above 1 for a tile that holds too few columns to move whole cache lines.
  double access_penalty() const;
};

// Nothing if the device cannot hold such a tile.
std::optional<Tile> choose_tile(const Capabilities& device, const TileRequest& request);

}  // namespace lamina::gpu::fft
