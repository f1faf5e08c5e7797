// Winograd's transforms. Along each axis, a window of `side` pixels gives `tile` outputs of a
// filter with side + 1 - tile taps, for `side` multiplications.
#pragma once

#include "cpu/simd/views.hpp"

namespace lamina::cpu {

struct WinogradSize {
  int side, tile;
};

// With four points, each output is made from the pixels of its own window alone.
inline constexpr int isolating_side = 4;
inline constexpr int winograd_size_count = 4;
inline constexpr WinogradSize winograd_sizes[winograd_size_count] = {
    {isolating_side, 2}, {6, 2}, {6, 3}, {6, 4}};

// Pixels, or a filter's taps, cut into tiles, and each tile's points. A tile owns the pixels up to
// the next one's start; the last owns the rest.
struct TileGrid {
  Pixels<float> pixels;
  int64_t images, height, width, channels;
  int64_t top, left;      // how far the first window starts before the pixels
  int64_t rows, columns;  // of tiles
  // Channels are contiguous, and padded to whole vectors. Tiles are in row-major order.
  float* points;
  int64_t tile_stride, point_stride;
};

// All read their pixels in whole vectors.
struct WinogradTransforms {
  // The whole window at each tile, with zeros where it leaves the pixels.
  void (*windows_to_points)(const TileGrid&);
  // A weight of zero would let in the rounding errors of the pixel that it masks. So the isolating
  // size takes it as NaN, and returns the number of such weights.
  int64_t (*filter_to_points)(const TileGrid&);
  void (*outputs_to_points)(const TileGrid&);
  // Both return whether everything was finite.
  bool (*points_to_filter)(const TileGrid&);
  bool (*points_to_outputs)(const TileGrid&);
};

struct WinogradKernels {
  WinogradTransforms by_size[winograd_size_count];

  template <Isa>
  static WinogradKernels built_for();
};

}  // namespace lamina::cpu
