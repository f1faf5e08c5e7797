// Winograd's method for stride 1, in float32. It turns a convolution into a matrix product for each
// of 16 or 36 points, whose rows are tiles: 4/9 or 1/4 of the multiplications for a 3 x 3 filter.
//
// A filter too long for one transform is cut into parts that start a tile apart. They then share
// the windows' points, and the products' reduction runs over the parts as it would over taps.
#pragma once

#include "cpu/conv/methods.hpp"
#include "cpu/conv/panels.hpp"
#include "cpu/conv/upcoming.hpp"
#include "cpu/conv/winograd_kernel.hpp"

namespace lamina::cpu {

// The geometry of one problem with one size of tile. backward_data is run as a forward pass on dy,
// with the filter turned round.
struct WinogradShape {
  WinogradShape(const ops::Conv& conv, int size_index);

  // 0 when a filter this long cannot be covered.
  int64_t parts_of(int64_t taps) const;
  int64_t parts() const { return row_parts * column_parts; }
  int points() const { return side * side; }
  // The steps of the reduction for one source channel, over all the points. The last point along an
  // axis has the last tap of a part, which all but the last part lack.
  int64_t live_points() const {
    return ((side - 1) * row_parts + 1) * ((side - 1) * column_parts + 1);
  }
  WinogradTransforms transforms(Isa isa) const {
    return kernels_for<WinogradKernels>(isa).by_size[size_index];
  }

  // The result, in tiles.
  BoxSize tiles() const;
  Box pixels_of(Box tiles) const;
  // The tiles, and the pixels, whose windows a box of tiles needs.
  BoxSize window_tiles(BoxSize tiles) const;
  BoxSize window_pixels(BoxSize tiles) const;
  // One core's cycles to transform one channel of one tile, its copies included.
  double transform_cycles(Isa isa) const {
    return 4.0 * points() / static_cast<double>(std::min<int64_t>(lanes_of<float>(isa), 11));
  }
  double cycles(Isa isa) const;
  // Whether small boxes pay. Cores with AVX-512 have a second-level cache that can hold their
  // points, and a slow third level. With several parts, small boxes would be mostly margin.
  bool keeps_points_near(Isa isa) const { return isa == Isa::avx512 && parts() == 1; }

  Direction direction;
  int size_index;  // in winograd_sizes
  int side, tile;
  int64_t row_parts, column_parts;
};

// Room for the points of some tiles, laid out (point, tile, channel).
class PointBuffer {
 public:
  PointBuffer() = default;
  // There is a copy for each worker, unless their number is given.
  PointBuffer(Method& method, const WinogradShape& shape, int64_t tiles, int64_t channels,
              int64_t copies = 0);

  // A grid of these tiles, to which the caller adds the pixels.
  TileGrid grid(const Call& call, int64_t copy, BoxSize tiles) const;

 private:
  int64_t tile_stride_ = 0;
  int64_t point_stride_ = 0;
  int64_t copy_stride_ = 0;
  Scratch<float> points_;
};

// Transforms the windows of a box of tiles.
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

// An odd number of cache lines, so that the points of a tile fall in different sets.
inline int64_t spread_stride(int64_t floats) { return (ceil_div(floats, 16) | 1) * 16; }

// The points of a packed panel with some number of source channels. Within one point, the filter's
// parts lie as the panel's taps do.
class PanelPoints {
 public:
  PanelPoints(const WinogradShape& shape, const Panels<float>& panels, int64_t sources);

  TileGrid grid(float* panel, float* points) const;
  int64_t point_stride() const { return grid_.point_stride; }
  int64_t size() const { return points_ * point_stride(); }
  PanelStrides strides() const { return strides_; }

 private:
  TileGrid grid_{};
  int points_;
  int64_t first_tap_ = 0;
  PanelStrides strides_;
};

MethodPointer make_winograd_gather(const WinogradShape& shape, Isa isa);
MethodPointer make_winograd_filter_gradient(const WinogradShape& shape, Isa isa);

}  // namespace lamina::cpu
