#include "cpu/conv/winograd.hpp"

#include <optional>

#include "cpu/epilogue/finisher.hpp"

namespace lamina::cpu {
namespace {

// With fewer channels in a group, the transforms cost more than they save.
constexpr int64_t fewest_channels = 8;
constexpr int64_t most_taps = 16;

const char* refusal(const ops::Conv& conv, bool isolating) {
  if (!isolating && !conv.allow_winograd) return "it needs allow_winograd";
  if (isolating && conv.pass == ops::ConvPass::backward_filter)
    return "a zero in dy would let in the pixels that it masks";
  if (conv.dtype() == DType::float64) return "its rounding errors would waste float64";
  if (conv.has_bias_per_position()) return "the bias differs between positions";
  for (const ops::Window& window : {conv.rows, conv.columns}) {
    if (window.stride != 1 || window.dilation != 1) return "the stride or the dilation is not 1";
    if (window.output < (isolating ? 2 : 4)) return "the output is smaller than a tile";
    if (window.taps < 2 || window.taps > most_taps)
      return "a side of the filter is not from 2 to 16";
    // A last part that is too short would be filled with a zero.
    if (isolating && window.taps % 2 == 0) return "a side of the filter is even";
  }
  if (std::min(conv.group_inputs(), conv.group_outputs()) < fewest_channels)
    return "a group has fewer than 8 channels";
  return nullptr;
}

WinogradShape fastest_shape(const ops::Conv& conv, bool isolating, Isa isa) {
  std::optional<WinogradShape> best;
  for (int index = 0; index < winograd_size_count; ++index) {
    const WinogradShape shape(conv, index);
    if ((shape.side == isolating_side) != isolating || shape.parts() == 0) continue;
    if (!best || shape.cycles(isa) < best->cycles(isa)) best = shape;
  }
  return best.value();
}

}  // namespace

WinogradShape::WinogradShape(const ops::Conv& conv, int size_index)
    : direction(conv),
      size_index(size_index),
      side(winograd_sizes[size_index].side),
      tile(winograd_sizes[size_index].tile),
      row_parts(parts_of(conv.rows.taps)),
      column_parts(parts_of(conv.columns.taps)) {}

int64_t WinogradShape::parts_of(int64_t taps) const {
  const int64_t longest = side + 1 - tile;
  if (taps <= longest) return 1;
  return longest < tile ? 0 : 1 + ceil_div(taps - longest, tile);
}

BoxSize WinogradShape::tiles() const {
  const BoxSize pixels = extent_of(direction.result());
  return {pixels.n, ceil_div(pixels.h, tile), ceil_div(pixels.w, tile), pixels.c};
}

Box WinogradShape::pixels_of(Box tiles) const {
  const BoxSize whole = extent_of(direction.result());
  tiles.h = {tiles.h.begin * tile, std::min(tiles.h.end * tile, whole.h)};
  tiles.w = {tiles.w.begin * tile, std::min(tiles.w.end * tile, whole.w)};
  return tiles;
}

BoxSize WinogradShape::window_tiles(BoxSize tiles) const {
  return {tiles.n, tiles.h + row_parts - 1, tiles.w + column_parts - 1, tiles.c};
}

BoxSize WinogradShape::window_pixels(BoxSize tiles) const {
  const BoxSize windows = window_tiles(tiles);
  return {tiles.n, (windows.h - 1) * tile + side, (windows.w - 1) * tile + side, tiles.c};
}

double WinogradShape::cycles(Isa isa) const {
  const ops::Conv& conv = direction.conv;
  const bool gradient = conv.pass == ops::ConvPass::backward_filter;
  const auto count = static_cast<double>(tiles().pixels());
  const auto results = static_cast<double>(direction.result().shape[1]);
  const auto sources = static_cast<double>(direction.sources());
  const auto steps = static_cast<double>(gradient ? points() * parts() : live_points()) * sources;
  const double products =
      product_cycles(isa, conv.dtype(), count * static_cast<double>(conv.groups),
                     direction.results(), steps, steps / points());
  const double filter_tiles = static_cast<double>(parts()) * sources * results;
  const bool kept = conv.constant_filter && !gradient;
  const double transforms =
      count * results +
      static_cast<double>(window_tiles(tiles()).pixels() * direction.source().shape[1]) +
      (gradient ? 1.5
       : kept   ? 0
                : 1) *
          filter_tiles;
  // A kept filter is fetched while the products run, which hides about half of the wait. With
  // very few tiles the products are over long before it has come from memory.
  const int64_t kept_bytes = conv.w.count() / conv.taps() * live_points() * int64_t{sizeof(float)};
  const double fetching = streaming_cycles(isa, kept ? kept_bytes : 2 * conv.w.bytes());
  return products + transforms * transform_cycles(isa) + image_moving_cycles(conv, isa) +
         finishing_cycles(conv.result(), conv.epilogue(), isa) +
         (kept ? std::max(fetching / 2, 2 * fetching - products) : fetching);
}

PointBuffer::PointBuffer(Method& method, const WinogradShape& shape, int64_t tiles,
                         int64_t channels, int64_t copies)
    : tile_stride_(channels % 64 == 0 ? channels + 16 : round_up(channels, 16)),
      // A product may read a vector past the last channel.
      point_stride_(spread_stride(tiles * tile_stride_ + 16)),
      copy_stride_(shape.points() * point_stride_),
      points_(method.reserve_shared<float>(copy_stride_, copies > 0 ? copies : method.workers())) {}

TileGrid PointBuffer::grid(const Call& call, int64_t copy, BoxSize tiles) const {
  TileGrid grid{};
  grid.images = tiles.n;
  grid.channels = tiles.c;
  grid.rows = tiles.h;
  grid.columns = tiles.w;
  grid.points = points_.in(call) + copy * copy_stride_;
  grid.tile_stride = tile_stride_;
  grid.point_stride = point_stride_;
  return grid;
}

WindowStage::WindowStage(Method& method, const WinogradShape& shape, BoxSize largest)
    : shape_(shape),
      transforms_(shape.transforms(method.isa())),
      source_(method, shape.direction.source(), shape.window_pixels(largest),
              shape.direction.sources() % lanes_of<float>(method.isa()) == 0 ? Access::read
                                                                             : Access::read_copy) {}

void WindowStage::transform(const Call& call, int worker, const Box& tiles,
                            TileGrid windows) const {
  const ops::Conv& conv = shape_.direction.conv;
  const auto start = [&](const ops::Window& window, int64_t first_tile) {
    const int64_t pad = shape_.direction.backward() ? window.taps - 1 - window.pad : window.pad;
    return first_tile * shape_.tile - pad;
  };
  const int64_t top = start(conv.rows, tiles.h.begin), left = start(conv.columns, tiles.w.begin);
  const BoxSize size = shape_.window_pixels(tiles.size());
  const BoxSize whole = extent_of(shape_.direction.source());
  const Box inside{tiles.n, clip({top, top + size.h}, whole.h),
                   clip({left, left + size.w}, whole.w), tiles.c};
  windows.pixels = source_.input(call, worker, inside);
  windows.top = inside.h.begin - top;
  windows.left = inside.w.begin - left;
  windows.height = inside.h.size();
  windows.width = inside.w.size();
  transforms_.windows_to_points(windows);
}

PanelPoints::PanelPoints(const WinogradShape& shape, const Panels<float>& panels, int64_t sources)
    : points_(shape.points()) {
  const ops::Conv& conv = shape.direction.conv;
  const PanelStrides taps = panels.strides(sources);
  const int64_t sign = shape.direction.backward() ? -1 : 1;
  if (sign < 0) first_tap_ = (conv.taps() - 1) * taps.s;
  grid_.pixels = {nullptr, taps.c, sign * taps.r, sign * taps.s};
  grid_.images = panels.channels_first() ? sources : 1;
  grid_.height = conv.rows.taps;
  grid_.width = conv.columns.taps;
  grid_.channels = grid_.tile_stride = taps.s;
  grid_.rows = shape.row_parts;
  grid_.columns = shape.column_parts;
  grid_.point_stride = spread_stride(shape.parts() * sources * panels.width());
  strides_ = {shape.column_parts * taps.s, taps.s,
              panels.width() * (panels.channels_first() ? shape.parts() : 1)};
}

TileGrid PanelPoints::grid(float* panel, float* points) const {
  TileGrid grid = grid_;
  grid.pixels.data = panel + first_tap_;
  grid.points = points;
  return grid;
}

void offer_winograd(Candidates& candidates, const ops::Conv& conv) {
  for (const bool isolating : {true, false}) {
    const auto make = [&](Isa isa) {
      const WinogradShape shape = fastest_shape(conv, isolating, isa);
      return conv.pass == ops::ConvPass::backward_filter ? make_winograd_filter_gradient(shape, isa)
                                                         : make_winograd_gather(shape, isa);
    };
    offer(candidates, isolating ? "winograd_4x4" : "winograd", make, refusal(conv, isolating));
  }
}

}  // namespace lamina::cpu
