// Winograd's method for stride 1, in float32. It turns a convolution into 36 matrix products, one
// for each point, whose rows are tiles: a quarter of the multiplications for a 3 x 3 filter.
//
// A filter too long for one transform is cut into parts that start a tile apart. They then share
// the windows' points, and the products' reduction runs over the parts as it would over taps.
#pragma once

#include "cpu/conv/methods.hpp"
#include "cpu/conv/panels.hpp"
#include "cpu/conv/winograd_kernel.hpp"

namespace lamina::cpu {

// The geometry of one problem with one size of tile. backward_data is run as a forward pass on dy,
// with the filter turned round.
struct WinogradShape {
  WinogradShape(const ops::Conv& conv, int tile);

  // 0 when a filter this long cannot be covered.
  static int64_t parts_of(int64_t taps, int tile);
  int64_t parts() const { return row_parts * column_parts; }

  // The result, in tiles.
  BoxSize tiles() const;
  Box pixels_of(Box tiles) const;
  // The tiles, and the pixels, whose windows a box of tiles needs.
  BoxSize window_tiles(BoxSize tiles) const;
  BoxSize window_pixels(BoxSize tiles) const;
  double cycles(Isa isa) const;
  // Whether small boxes pay. Cores with AVX-512 have a second-level cache that can hold their
  // points, and a slow third level. With several parts, small boxes would be mostly margin.
  bool keeps_points_near(Isa isa) const { return isa == Isa::avx512 && parts() == 1; }

  Direction direction;
  int tile;
  int64_t row_parts, column_parts;
};

// Room for the points of some tiles, laid out (point, tile, channel).
class PointBuffer {
 public:
  PointBuffer() = default;
  // There is a copy for each worker, unless their number is given.
  PointBuffer(Method& method, int64_t tiles, int64_t channels, int64_t copies = 0);

  // A grid of these tiles, to which the caller adds the pixels.
  TileGrid grid(const Call& call, int64_t copy, BoxSize tiles) const;

 private:
  int64_t tile_stride_ = 0;
  int64_t point_stride_ = 0;
  Scratch<float> points_;
};

// Copies the source of a box of tiles between margins of zeros, and transforms its windows.
class WindowStage {
 public:
  // largest counts the source's channels, as the boxes below do.
  WindowStage(Method& method, const WinogradShape& shape, BoxSize largest);

  void transform(const Call& call, int worker, const Box& tiles, TileGrid windows) const;

 private:
  WinogradShape shape_;
  WinogradTransforms transforms_;
  BoxStage<float> source_;
};

inline WinogradTransforms transforms_for(Isa isa, int tile) {
  return kernels_for<WinogradKernels>(isa).by_tile[tile - smallest_winograd_tile];
}

// One core's cycles to transform one channel of one tile, its copies included.
inline double transform_cycles(Isa isa) {
  return 150.0 / static_cast<double>(std::min<int64_t>(lanes_of<float>(isa), 11));
}

inline Upcoming floats_at(const float* data, int64_t count) {
  return {data, count * int64_t{sizeof(float)}};
}

// An odd number of cache lines, so that the 36 points of a tile fall in different sets.
inline int64_t spread_stride(int64_t floats) { return (ceil_div(floats, 16) | 1) * 16; }

// The points of a packed panel with some number of source channels. Within one point, the filter's
// parts lie as the panel's taps do.
class PanelPoints {
 public:
  PanelPoints(const WinogradShape& shape, const Panels<float>& panels, int64_t sources);

  TileGrid grid(float* panel, float* points) const;
  int64_t point_stride() const { return grid_.point_stride; }
  int64_t size() const { return winograd_points * point_stride(); }
  PanelStrides strides() const { return strides_; }

 private:
  TileGrid grid_{};
  int64_t first_tap_ = 0;
  PanelStrides strides_;
};

MethodPointer make_winograd_gather(const ops::Conv& conv, int tile, Isa isa);
MethodPointer make_winograd_filter_gradient(const ops::Conv& conv, int tile, Isa isa);

}  // namespace lamina::cpu
