// The backward_filter pass by Winograd's method. The points of x's windows and of dy's tiles are
// multiplied with tiles as the reduction, and each task transforms its block's sums back once.
#include <atomic>

#include "cpu/conv/filter_sums.hpp"
#include "cpu/conv/winograd.hpp"

namespace lamina::cpu {
namespace {

struct Blocking {
  int64_t most_pairs;  // large blocks, since each one transforms its x and dy afresh
  int64_t box_tiles;
};
constexpr Blocking near_blocking{128L * 64, 32};
constexpr Blocking far_blocking{128L * 128, 128};

class WinogradFilterGradient final : public Shortcut {
 public:
  WinogradFilterGradient(const WinogradShape& shape, Isa isa)
      : Shortcut(shape.direction.conv, isa, shape.cycles(isa)),
        shape_(shape),
        kernels_(kernels_for<ProductKernels<float>>(isa)),
        transforms_(shape.transforms(isa)),
        blocking_(shape.keeps_points_near(isa) ? near_blocking : far_blocking),
        boxes_(shape.tiles(),
               box_of_pixels(shape.tiles(), blocking_.box_tiles, shape.tiles().c, 1)),
        sums_(*this, shape.direction, block_costs()),
        windows_(*this, shape, with_channels(boxes_.box_size(), sums_.most_x_channels())),
        x_points_(*this, shape, shape.window_tiles(boxes_.box_size()).pixels(),
                  sums_.most_x_channels()),
        dy_(*this, shape.direction.result(), dy_size(),
            shape.direction.results() % lanes_of<float>(isa) == 0 ? Access::read
                                                                  : Access::read_copy),
        dy_points_(*this, shape, boxes_.box_size().pixels(), dy_size().c),
        panel_size_(PanelPoints(shape, sums_.panels(), sums_.most_channels()).size()),
        point_sums_(reserve_per_worker<float>(sums_.most_panels() * panel_size_)),
        product_rows_(reserve_per_worker<ProductRow>(shape.parts() * sums_.most_channels())) {}

 private:
  BlockCosts block_costs() const {
    const auto tiles = static_cast<double>(boxes_.box_size().pixels());
    const auto windows = static_cast<double>(shape_.window_tiles(boxes_.box_size()).pixels());
    const auto parts = static_cast<double>(shape_.parts());
    const double transform = shape_.transform_cycles(isa());
    return {.boxes = boxes_.count(),
            .most_pairs = blocking_.most_pairs,
            .pair_in_box =
                shape_.points() * parts * tiles * 0.5 / static_cast<double>(lanes_of<float>(isa())),
            .x_channel_in_box = windows * transform,
            .dy_channel_in_box = tiles * transform,
            .pair_in_share = 1.5 * parts * transform};
  }

  BoxSize dy_size() const {
    const BoxSize tiles = boxes_.box_size();
    return {tiles.n, tiles.h * shape_.tile, tiles.w * shape_.tile,
            sums_.most_panels() * sums_.panels().width()};
  }

  bool attempt(const Call& call) const override {
    std::atomic<bool> finite = true;
    for_each_task(sums_.tasks(), [&](int64_t task, int worker) {
      if (finite && !sum_block(call, worker, task)) finite = false;
    });
    if (finite) sums_.finish(call);
    return finite;
  }

  bool sum_block(const Call& call, int worker, int64_t task) const {
    const FilterBlock block = sums_.block_of(task);
    float* points = point_sums_.in(call, worker);
    // The products leave a panel's spare lanes alone, and they too are checked for infinities.
    if (shape_.direction.results() % sums_.panels().width() != 0)
      std::fill_n(points, block.panels.size() * panel_size_, 0.0F);
    const Range boxes = sums_.boxes_of(task);
    for (int64_t box = boxes.begin; box < boxes.end; ++box)
      add_box(call, worker, block, boxes_[box], box > boxes.begin);

    const PanelPoints panel_points(shape_, sums_.panels(), block.channels.size());
    for (int64_t i = 0; i < block.panels.size(); ++i) {
      float* panel = sums_.sums_of(call, task) + i * sums_.panels().size(block.channels.size());
      if (!transforms_.points_to_filter(panel_points.grid(panel, points + i * panel_size_)))
        return false;
    }
    return true;
  }

  void add_box(const Call& call, int worker, const FilterBlock& block, Box tiles,
               bool accumulate) const {
    const Panels<float>& panels = sums_.panels();
    const Range x_channels = sums_.x_channels(block);
    tiles.c = x_channels;
    const TileGrid x = x_points_.grid(call, worker, shape_.window_tiles(tiles.size()));
    windows_.transform(call, worker, tiles, x);

    tiles.c = panels.channels_of(block.panels);
    const Box dy_box = shape_.pixels_of(tiles);
    TileGrid dy = dy_points_.grid(call, worker, tiles.size());
    dy.pixels = dy_.input(call, worker, dy_box);
    dy.height = dy_box.h.size();
    dy.width = dy_box.w.size();
    transforms_.outputs_to_points(dy);

    const int64_t x_row = x.columns * x.tile_stride;
    const int64_t dy_row = dy.columns * dy.tile_stride;
    const PanelPoints panel_points(shape_, panels, block.channels.size());
    const int64_t point_stride = panel_points.point_stride();
    TapRows parts(product_rows_.in(call, worker), shape_.direction.conv, x_row, x.tile_stride,
                  block.channels.size(), panel_points.strides());

    // Each panel's product fetches a share of the next point's operands.
    const auto next_share = [&](const TileGrid& grid, int point, int64_t i) {
      const Range share = share_of(grid.point_stride, i, block.panels.size());
      return memory_at(grid.points + (point + 1) * grid.point_stride + share.begin, share.size());
    };
    for (int point = 0; point < shape_.points(); ++point) {
      for (int64_t i = 0; i < block.panels.size(); ++i) {
        const Panel panel = panels[block.panels.begin + i];
        const int64_t channel =
            panel.group * shape_.direction.sources() + block.channels.begin - x_channels.begin;
        float* sums = point_sums_.in(call, worker) + point * point_stride;
        const float* next_sums =
            sums + (i + 1 < block.panels.size() ? (i + 1) * panel_size_ : point_stride);
        kernels_.multiply(
            {.a = x.points + point * x.point_stride + channel,
             .b = dy.points + point * dy.point_stride + panel.channels.begin - tiles.c.begin,
             .c = sums + i * panel_size_,
             .rows = parts.data(),
             .row_count = parts.list(shape_.row_parts, shape_.column_parts),
             .columns = panel.channels.size(),
             .reduction = {{dy.images, x.rows * x_row, dy.rows * dy_row},
                           {dy.rows, x_row, dy_row},
                           {dy.columns, x.tile_stride, dy.tile_stride}},
             .accumulate = accumulate,
             .upcoming = {memory_at(next_sums, point_stride), next_share(x, point, i),
                          next_share(dy, point, i)}});
      }
    }
  }

  WinogradShape shape_;
  ProductKernels<float> kernels_;
  WinogradTransforms transforms_;
  Blocking blocking_;
  BoxTiling boxes_;  // of tiles
  FilterSums<float> sums_;
  WindowStage windows_;
  PointBuffer x_points_;
  BoxStage<float> dy_;
  PointBuffer dy_points_;
  int64_t panel_size_;
  Scratch<float> point_sums_;
  Scratch<ProductRow> product_rows_;
};

}  // namespace

MethodPointer make_winograd_filter_gradient(const WinogradShape& shape, Isa isa) {
  return std::make_shared<WinogradFilterGradient>(shape, isa);
}

}  // namespace lamina::cpu
