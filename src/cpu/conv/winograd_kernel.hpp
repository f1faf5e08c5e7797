// Winograd's transforms on six points. Along each axis, a window of 6 pixels gives `tile` outputs
// of a filter with 7 - tile taps, for 6 multiplications.
#pragma once

#include "cpu/simd/views.hpp"

namespace lamina::cpu {

inline constexpr int winograd_side = 6;
inline constexpr int winograd_points = winograd_side * winograd_side;
inline constexpr int smallest_winograd_tile = 2;
inline constexpr int largest_winograd_tile = 4;

// Pixels, or a filter's taps, cut into tiles, and each tile's 36 points. A tile owns the pixels up
// to the next one's start; the last owns the rest.
struct TileGrid {
  Pixels<float> pixels;
  int64_t images, height, width, channels;
  int64_t rows, columns;  // of tiles
  // Channels are contiguous, and padded to whole vectors. Tiles are in row-major order.
  float* points;
  int64_t tile_stride, point_stride;
};

// All read their pixels in whole vectors.
struct WinogradTransforms {
  // The whole 6 x 6 window at each tile, which must be readable.
  void (*windows_to_points)(const TileGrid&);
  void (*filter_to_points)(const TileGrid&);
  void (*outputs_to_points)(const TileGrid&);
  // Both return whether everything was finite.
  bool (*points_to_filter)(const TileGrid&);
  bool (*points_to_outputs)(const TileGrid&);
};

struct WinogradKernels {
  WinogradTransforms by_tile[largest_winograd_tile - smallest_winograd_tile + 1];

  template <Isa>
  static WinogradKernels built_for();
};

}  // namespace lamina::cpu
