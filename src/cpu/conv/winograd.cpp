#include "cpu/conv/winograd.hpp"

namespace lamina::cpu {
namespace {

// With fewer channels in a group, the transforms cost more than they save.
constexpr int64_t fewest_channels = 8;
constexpr int64_t most_taps = 16;

const char* refusal(const ops::Conv& conv) {
  if (!conv.allow_winograd) return "it needs allow_winograd";
  if (conv.dtype() == DType::float64) return "its rounding errors would waste float64";
  if (conv.has_bias_per_position()) return "the bias differs between positions";
  for (const ops::Window& window : {conv.rows, conv.columns}) {
    if (window.stride != 1 || window.dilation != 1) return "the stride or the dilation is not 1";
    if (window.output < largest_winograd_tile) return "the output is smaller than a tile";
    if (window.taps < 2 || window.taps > most_taps)
      return "a side of the filter is not from 2 to 16";
  }
  if (std::min(conv.group_inputs(), conv.group_outputs()) < fewest_channels)
    return "a group has fewer than 8 channels";
  return nullptr;
}

}  // namespace

WinogradShape::WinogradShape(const ops::Conv& conv, int tile)
    : direction(conv),
      tile(tile),
      row_parts(parts_of(conv.rows.taps, tile)),
      column_parts(parts_of(conv.columns.taps, tile)) {}

int64_t WinogradShape::parts_of(int64_t taps, int tile) {
  const int64_t longest = winograd_side + 1 - tile;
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
  return {tiles.n, (windows.h - 1) * tile + winograd_side, (windows.w - 1) * tile + winograd_side,
          tiles.c};
}

double WinogradShape::cycles(Isa isa) const {
  const ops::Conv& conv = direction.conv;
  const auto count = static_cast<double>(tiles().pixels());
  const auto reduction = static_cast<double>(parts() * direction.sources());
  const double products =
      product_cycles(isa, conv.dtype(), count * static_cast<double>(winograd_points * conv.groups),
                     direction.results(), reduction, reduction);
  const double transforms =
      count * static_cast<double>(direction.result().shape[1]) +
      static_cast<double>(window_tiles(tiles()).pixels() * direction.source().shape[1]) +
      (conv.pass == ops::ConvPass::backward_filter ? 1.5 : 1) * reduction *
          static_cast<double>(direction.result().shape[1]);
  return products + transforms * transform_cycles(isa) + image_moving_cycles(conv, isa) +
         streaming_cycles(isa, 2 * conv.w.bytes());
}

PointBuffer::PointBuffer(Method& method, int64_t tiles, int64_t channels, int64_t copies)
    : tile_stride_(channels % 64 == 0 ? channels + 16 : round_up(channels, 16)),
      // A product may read a vector past the last channel.
      point_stride_(spread_stride(tiles * tile_stride_ + 16)),
      points_(method.reserve_shared<float>((copies > 0 ? copies : method.workers()) *
                                           winograd_points * point_stride_)) {}

TileGrid PointBuffer::grid(const Call& call, int64_t copy, BoxSize tiles) const {
  TileGrid grid{};
  grid.images = tiles.n;
  grid.channels = tiles.c;
  grid.rows = tiles.h;
  grid.columns = tiles.w;
  grid.points = points_.in(call) + copy * winograd_points * point_stride_;
  grid.tile_stride = tile_stride_;
  grid.point_stride = point_stride_;
  return grid;
}

WindowStage::WindowStage(Method& method, const WinogradShape& shape, BoxSize largest)
    : shape_(shape),
      transforms_(transforms_for(method.isa(), shape.tile)),
      source_(method, shape.direction.source(), shape.window_pixels(largest), Access::read_copy) {}

void WindowStage::transform(const Call& call, int worker, const Box& tiles,
                            TileGrid windows) const {
  const auto range = [&](const ops::Window& window, int64_t first_tile, int64_t size) {
    const int64_t pad = shape_.direction.backward() ? window.taps - 1 - window.pad : window.pad;
    return Range{first_tile * shape_.tile - pad, first_tile * shape_.tile - pad + size};
  };
  const ops::Conv& conv = shape_.direction.conv;
  const BoxSize size = shape_.window_pixels(tiles.size());
  windows.pixels = source_.padded_input(call, worker,
                                        {tiles.n, range(conv.rows, tiles.h.begin, size.h),
                                         range(conv.columns, tiles.w.begin, size.w), tiles.c});
  transforms_.windows_to_points(windows);
}

PanelPoints::PanelPoints(const WinogradShape& shape, const Panels<float>& panels, int64_t sources) {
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
  const auto make = [&](Isa isa) {
    int best = smallest_winograd_tile;
    for (int tile = best + 1; tile <= largest_winograd_tile; ++tile) {
      const WinogradShape shape(conv, tile);
      if (shape.parts() > 0 && shape.cycles(isa) < WinogradShape(conv, best).cycles(isa))
        best = tile;
    }
    return conv.pass == ops::ConvPass::backward_filter
               ? make_winograd_filter_gradient(conv, best, isa)
               : make_winograd_gather(conv, best, isa);
  };
  offer(candidates, "winograd", make, refusal(conv));
}

}  // namespace lamina::cpu
