// The forward and backward_data passes by Winograd's method. A task transforms the windows of a box
// of tiles, then multiplies and transforms back a few panels at a time.
//
// The filter's points are four times its size. With many boxes they are made once and shared. With
// few tiles there is one box, and each task makes its own panels' points as it needs them.
#include <atomic>

#include "cpu/conv/winograd.hpp"

namespace lamina::cpu {
namespace {

constexpr int64_t box_point_bytes = 256 << 10;
constexpr int64_t fewest_tiles = 64;
constexpr int64_t most_tiles_in_one_box = 200;
constexpr int64_t batch_channels = 64;
constexpr int64_t most_grouped_channels = 64;

class WinogradGather final : public Shortcut {
 public:
  WinogradGather(const WinogradShape& shape, Isa isa)
      : Shortcut(shape.direction.conv, isa, shape.cycles(isa)),
        shape_(shape),
        kernels_(kernels_for<ProductKernels<float>>(isa)),
        transforms_(transforms_for(isa, shape.tile)),
        panels_(direction(), isa,
                shape.parts() == 1 ? PanelOrder::like_filter : PanelOrder::taps_first),
        panel_points_(shape, panels_, direction().sources()),
        one_box_(shape.tiles().pixels() <=
                 std::min(most_tiles_in_one_box, 2 * direction().results())),
        batch_(one_box_
                   ? 1
                   : std::clamp<int64_t>(batch_channels / panels_.width(), 1, panels_.count())),
        tasks_(cut_tasks()),
        windows_(*this, shape, source_size()),
        sums_(*this, tasks_.box_size().pixels(), batch_ * panels_.width()),
        result_(*this, direction().result(), batch_size(), Access::write),
        bias_(*this, direction().conv.bias, {1, 1, 1, batch_size().c}, Access::read),
        panel_(reserve_per_worker<float>(panels_.size())),

        filter_(one_box_ ? reserve_per_worker<float>(panel_points_.size())
                         : reserve_shared<float>(panels_.count() * panel_points_.size())),
        product_rows_(reserve_per_worker<ProductRow>(tasks_.box_size().pixels())) {}

 private:
  const Direction& direction() const { return shape_.direction; }

  // These boxes count tiles and panels.
  BoxTiling cut_tasks() const {
    BoxSize whole = shape_.tiles();
    whole.c = panels_.count();
    const int64_t most_panels =
        direction().conv.groups > 1
            ? ceil_div(std::max(most_grouped_channels, direction().results()), panels_.width())
            : whole.c;
    if (one_box_)
      return {whole,
              {whole.n, whole.h, whole.w, std::min(most_panels, ceil_div(whole.c, workers()))}};

    const int64_t tile_bytes = winograd_points *
                               (direction().sources() + batch_ * panels_.width()) *
                               int64_t{sizeof(float)};
    // More channels mean a larger filter, whose stream takes more tiles to repay.
    const int64_t least = std::min(std::max(fewest_tiles, direction().sources() / 4),
                                   ceil_div(whole.pixels(), workers()));
    const int64_t tiles = std::max({box_point_bytes / tile_bytes, least, int64_t{12}});
    const int64_t boxes = BoxTiling(whole, box_of_pixels(whole, tiles, whole.c, 1)).count();
    return {whole,
            box_of_pixels(whole, tiles,
                          std::min(most_panels, ceil_div(whole.c, ceil_div(workers(), boxes))), 1)};
  }

  BoxSize source_size() const {
    BoxSize size = tasks_.box_size();
    size.c =
        direction()
            .most_source_of({1, 1, 1, size.c * std::min(panels_.width(), direction().results())})
            .c;
    return size;
  }

  BoxSize batch_size() const {
    const BoxSize tiles = tasks_.box_size();
    return {tiles.n, tiles.h * shape_.tile, tiles.w * shape_.tile, batch_ * panels_.width()};
  }

  bool attempt(const Call& call) const override {
    // An infinity shows only in the results, by when earlier boxes have overwritten the old ones.
    if (call.beta != 0) return false;
    if (!one_box_)
      for_each_task(panels_.count(),
                    [&](int64_t panel, int worker) { transform_panel(call, worker, panel); });
    std::atomic<bool> finite = true;
    for_each_task(tasks_.count(), [&](int64_t task, int worker) {
      if (finite && !run_box(call, worker, tasks_[task])) finite = false;
    });
    return finite;
  }

  float* points_of(const Call& call, int worker, int64_t panel) const {
    return filter_.in(call, worker) + (one_box_ ? 0 : panel * panel_points_.size());
  }

  void transform_panel(const Call& call, int worker, int64_t panel) const {
    float* packed = panel_.in(call, worker);
    panels_.pack(call, panels_[panel], 0, packed);
    transforms_.filter_to_points(panel_points_.grid(packed, points_of(call, worker, panel)));
  }

  bool run_box(const Call& call, int worker, Box tiles) const {
    const Range panels = std::exchange(tiles.c, panels_.channels_of(tiles.c));
    const Range sources = direction().source_of(tiles).c;
    const TileGrid windows = windows_.transform(call, worker, {tiles.n, tiles.h, tiles.w, sources});
    const int64_t window_row = windows.columns * windows.tile_stride;
    const int64_t sum_stride = sums_.grid(call, worker, tiles.size()).tile_stride;

    ProductRow* const rows = product_rows_.in(call, worker);
    int64_t count = 0;
    for (int64_t n = 0; n < tiles.n.size(); ++n) {
      for (int64_t i = 0; i < tiles.h.size(); ++i) {
        for (int64_t j = 0; j < tiles.w.size(); ++j, ++count) {
          rows[count] = {(n * windows.rows + i) * window_row + j * windows.tile_stride,
                         count * sum_stride, 0};
        }
      }
    }

    const PanelStrides in_point = panel_points_.strides();
    const int64_t point_stride = panel_points_.point_stride();
    for (int64_t first = panels.begin; first < panels.end; first += batch_) {
      const Range batch{first, std::min(first + batch_, panels.end)};
      tiles.c = panels_.channels_of(batch);
      if (one_box_) transform_panel(call, worker, first);
      const TileGrid sums = sums_.grid(call, worker, tiles.size());
      for (int point = 0; point < winograd_points; ++point) {
        for (int64_t index = batch.begin; index < batch.end; ++index) {
          const Panel panel = panels_[index];
          const bool last = index + 1 == batch.end;
          const float* next = points_of(call, worker, last ? batch.begin : index + 1) +
                              (last ? point + 1 : point) * point_stride;
          kernels_.multiply(
              {.a = windows.points + point * windows.point_stride +
                    panel.group * direction().sources() - sources.begin,
               .b = points_of(call, worker, index) + point * point_stride,
               .c = sums.points + point * sums.point_stride + panel.channels.begin - tiles.c.begin,
               .bias = nullptr,
               .rows = rows,
               .row_count = count,
               .columns = panel.channels.size(),
               .depth = {{shape_.row_parts, window_row, in_point.r},
                         {shape_.column_parts, windows.tile_stride, in_point.s},
                         {direction().sources(), 1, in_point.c}},
               .accumulate = false,
               .relu = false,
               .upcoming = {next, point_stride * int64_t{sizeof(float)}}});
        }
      }
      if (!write_outputs(call, worker, shape_.pixels_of(tiles), sums)) return false;
    }
    return true;
  }

  bool write_outputs(const Call& call, int worker, const Box& box, TileGrid sums) const {
    sums.pixels = result_.output(call, worker, box, scale_of(call));
    sums.height = box.h.size();
    sums.width = box.w.size();
    if (direction().conv.bias) sums.bias = bias_.input(call, worker, box).data;
    sums.relu = direction().conv.relu;
    if (!transforms_.points_to_outputs(sums)) return false;
    result_.commit(call, sums.pixels, box, scale_of(call));
    return true;
  }

  WinogradShape shape_;
  ProductKernels<float> kernels_;
  WinogradTransforms transforms_;
  Panels<float> panels_;
  PanelPoints panel_points_;
  bool one_box_;
  int64_t batch_;  // of panels
  BoxTiling tasks_;
  WindowStage windows_;
  PointBuffer sums_;
  BoxStage<float> result_;
  BoxStage<float> bias_;
  Scratch<float> panel_;

  Scratch<float> filter_;
  Scratch<ProductRow> product_rows_;
};

}  // namespace

MethodPointer make_winograd_gather(const ops::Conv& conv, int tile, Isa isa) {
  return std::make_shared<WinogradGather>(WinogradShape(conv, tile), isa);
}

}  // namespace lamina::cpu
