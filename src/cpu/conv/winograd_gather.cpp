// The forward and backward_data passes by Winograd's method. Points take up to four times the room
// of what they come from, so only the smaller side, filter or images, is transformed beforehand and
// shared; a constant filter always is. Each task transforms its part of the other side while that
// stays in cache.
#include <atomic>
#include <limits>
#include <optional>

#include "cpu/conv/packed_filter.hpp"
#include "cpu/conv/winograd.hpp"
#include "cpu/epilogue/finisher.hpp"

namespace lamina::cpu {
namespace {

// The rows of a product: fewer would not repay streaming its b.
constexpr int64_t box_tiles = 64;
constexpr int64_t small_box_tiles = 40;
constexpr int64_t fewest_box_tiles = 12;
// The result channels whose points are held together, and then transformed back.
constexpr int64_t batch_channels = 64;
constexpr int64_t most_shared_tiles = 400;
constexpr int64_t box_tiles_with_shared_windows = 200;
constexpr int64_t chunk_channels = 128;

// What both orders of work have in common. The channel axis of tasks_ counts panels.
class WinogradGather : public Shortcut {
 protected:
  WinogradGather(const WinogradShape& shape, Isa isa, int64_t widest_panel)
      : Shortcut(shape.direction.conv, isa, shape.cycles(isa)),
        shape_(shape),
        transforms_(transforms_for(isa, shape.tile)),
        panels_(shape.direction, isa,
                shape.parts() == 1 ? PanelOrder::like_filter : PanelOrder::taps_first,
                widest_panel),
        kernels_(kernels_for<ProductKernels<float>>(isa)),
        finisher_(*this, direction().result(), direction().conv.epilogue()) {}

  const Direction& direction() const { return shape_.direction; }

  // box counts tiles and panels, and batch the panels whose sums are held at once.
  void cut_tasks(BoxSize box, int64_t batch, int64_t packed_sources) {
    tasks_ = BoxTiling(with_channels(shape_.tiles(), panels_.count()), box);
    const int64_t channels = batch * panels_.width();
    sums_ = PointBuffer(*this, box.pixels(), channels);
    result_.emplace(*this, direction().result(),
                    BoxSize{box.n, box.h * shape_.tile, box.w * shape_.tile, channels},
                    Access::write);
    packed_ = reserve_per_worker<float>(panels_.size(packed_sources));
    product_rows_ = reserve_per_worker<ProductRow>(box.pixels());
  }

  // points has the layout of `whole`, which holds these sources or more.
  void transform_panel(const Call& call, int worker, int64_t panel, Range sources,
                       const PanelPoints& whole, float* points) const {
    float* packed = packed_.in(call, worker);
    panels_.pack(call, panels_[panel], sources, packed);
    TileGrid grid = PanelPoints(shape_, panels_, sources.size()).grid(packed, points);
    grid.tile_stride = whole.strides().s;
    grid.point_stride = whole.point_stride();
    transforms_.filter_to_points(grid);
  }

  // The product for any point, less its pointers.
  Product<float> product_of(const Call& call, int worker, const TileGrid& windows,
                            const TileGrid& sums, int64_t sources) const {
    const int64_t window_row = windows.columns * windows.tile_stride;
    ProductRow* const rows = product_rows_.in(call, worker);
    int64_t count = 0;
    for (int64_t n = 0; n < sums.images; ++n) {
      for (int64_t i = 0; i < sums.rows; ++i) {
        for (int64_t j = 0; j < sums.columns; ++j, ++count) {
          rows[count] = {(n * windows.rows + i) * window_row + j * windows.tile_stride,
                         count * sums.tile_stride, 0};
        }
      }
    }
    const PanelStrides in_point = PanelPoints(shape_, panels_, sources).strides();
    Product<float> product{};
    product.rows = rows;
    product.row_count = count;
    product.reduction[0] = {shape_.row_parts, window_row, in_point.r};
    product.reduction[1] = {shape_.column_parts, windows.tile_stride, in_point.s};
    product.reduction[2] = {sources, 1, in_point.c};
    return product;
  }

  // Fails when a result is not finite.
  bool write_outputs(const Call& call, int worker, const Box& tiles, TileGrid sums) const {
    const Box box = shape_.pixels_of(tiles);
    sums.pixels = result_->output(call, worker, box, scale_of(call));
    sums.height = box.h.size();
    sums.width = box.w.size();
    if (!transforms_.points_to_outputs(sums)) return false;
    finisher_.apply(call, box, sums.pixels);
    result_->commit(call, sums.pixels, box, scale_of(call));
    return true;
  }

  WinogradShape shape_;
  WinogradTransforms transforms_;
  Panels<float> panels_;
  ProductKernels<float> kernels_;
  BoxTiling tasks_;
  PointBuffer sums_;

 private:
  virtual void transform_shared_side(const Call& call) const = 0;
  virtual bool run_task(const Call& call, int worker, int64_t task) const = 0;

  bool attempt(const Call& call) const final {
    // An infinity shows only in the results, by when earlier boxes have overwritten the old ones.
    if (call.beta != 0) return false;
    transform_shared_side(call);
    finisher_.start(call);
    std::atomic<bool> finite = true;
    for_each_task(tasks_.count(), [&](int64_t task, int worker) {
      if (finite && !run_task(call, worker, task)) finite = false;
    });
    return finite;
  }

  Finisher<float> finisher_;
  std::optional<BoxStage<float>> result_;
  Scratch<float> packed_;
  Scratch<ProductRow> product_rows_;
};

// A task transforms the windows of a box of tiles, and takes them through a few panels at a time.
class SharedFilter final : public WinogradGather {
 public:
  SharedFilter(const WinogradShape& shape, Isa isa)
      : WinogradGather(shape, isa, any_width),
        panel_points_(shape, panels_, direction().sources()),
        pieces_(panels_.pieces(wanted_tasks())),
        batch_(std::clamp<int64_t>(batch_channels / panels_.width(), 1, panels_.count())),
        box_(choose_box()),
        windows_(*this, shape, with_channels(box_, source_channels())),
        points_(*this, shape.window_tiles(box_).pixels(), source_channels()),
        filter_(*this, direction().conv, panels_.count() * panel_points_.size()) {
    cut_tasks(box_, batch_, pieces_.tile_size(1));
  }

 private:
  // Few tiles stream the filter more often, and few panels transform the windows more often.
  BoxSize choose_box() const {
    const BoxSize whole = with_channels(shape_.tiles(), panels_.count());
    const int64_t few_groups =
        ceil_div(std::max(batch_channels, direction().results()), panels_.width());
    BoxSize best{};
    double best_time = std::numeric_limits<double>::infinity();
    for (int64_t tiles = shape_.keeps_points_near(isa()) ? small_box_tiles : box_tiles;
         tiles >= fewest_box_tiles; tiles = tiles * 3 / 4) {
      for (int64_t parts = 1; parts <= 8; ++parts) {
        const int64_t panels = even_part(whole.c, ceil_div(std::min(few_groups, whole.c), parts));
        const BoxSize box = box_of_pixels(whole, tiles, panels, 1);
        const int64_t tasks = BoxTiling(whole, box).count();
        const double filled = static_cast<double>(whole.pixels()) * static_cast<double>(whole.c) /
                              static_cast<double>(box.pixels() * box.c);
        const double stream = streaming_cycles(isa(), panels * panel_points_.size() * 4);
        const double work = work_of(box);
        const double time =
            time_for(tasks, work + stream, work * filled + stream * static_cast<double>(tasks));
        if (time < best_time) best = box, best_time = time;
      }
    }
    return best;
  }

  // The cycles of one task's products and transforms.
  double work_of(BoxSize box) const {
    const int64_t channels = panels_.most_channels(box.c);
    const auto reduction = static_cast<double>(shape_.parts() * direction().sources());
    const int64_t transforms =
        box.pixels() * channels +
        shape_.window_tiles(box).pixels() * direction().most_source_channels(channels);
    return product_cycles(isa(), DType::float32,
                          static_cast<double>(winograd_points * box.pixels()), channels, reduction,
                          reduction) +
           static_cast<double>(transforms) * transform_cycles(isa());
  }

  int64_t source_channels() const {
    return direction().most_source_channels(panels_.most_channels(box_.c));
  }

  const float* points_of(const Call& call, int64_t panel, int point) const {
    return filter_.in(call) + panel * panel_points_.size() + point * panel_points_.point_stride();
  }

  void transform_shared_side(const Call& call) const override {
    filter_.update(call, [&](float* points) {
      for_each_task(pieces_.count(), [&](int64_t task, int worker) {
        const Tile piece = pieces_[task];
        const int64_t panel = piece.ranges[0].begin;
        const Range sources = piece.ranges[1];
        transform_panel(
            call, worker, panel, sources, panel_points_,
            points + panel * panel_points_.size() + sources.begin * panel_points_.strides().c);
      });
    });
  }

  bool run_task(const Call& call, int worker, int64_t task) const override {
    Box tiles = tasks_[task];
    const Range panels = std::exchange(tiles.c, panels_.channels_of(tiles.c));
    const Range sources = direction().source_of(tiles).c;
    const TileGrid windows = points_.grid(
        call, worker, shape_.window_tiles(with_channels(tiles.size(), sources.size())));
    windows_.transform(call, worker, {tiles.n, tiles.h, tiles.w, sources}, windows);
    Product<float> product = product_of(
        call, worker, windows, sums_.grid(call, worker, tiles.size()), direction().sources());

    for (int64_t first = panels.begin; first < panels.end; first += batch_) {
      const Range batch{first, std::min(first + batch_, panels.end)};
      tiles.c = panels_.channels_of(batch);
      const TileGrid sums = sums_.grid(call, worker, tiles.size());
      for (int point = 0; point < winograd_points; ++point) {
        for (int64_t index = batch.begin; index < batch.end; ++index) {
          const Panel panel = panels_[index];
          product.a = windows.points + point * windows.point_stride +
                      panel.group * direction().sources() - sources.begin;
          product.b = points_of(call, index, point);
          product.c =
              sums.points + point * sums.point_stride + panel.channels.begin - tiles.c.begin;
          product.columns = panel.channels.size();
          product.upcoming[0] = floats_at(index + 1 < batch.end ? points_of(call, index + 1, point)
                                                                : points_of(call, first, point + 1),
                                          panel_points_.point_stride());
          product.upcoming[1] = floats_at(windows.points + (point + 1) * windows.point_stride,
                                          index + 1 == batch.end ? windows.point_stride : 0);
          kernels_.multiply(product);
        }
      }
      if (!write_outputs(call, worker, tiles, sums)) return false;
    }
    return true;
  }

  PanelPoints panel_points_;
  Tiling pieces_;  // of the filter
  int64_t batch_;
  BoxSize box_;
  WindowStage windows_;
  PointBuffer points_;
  PackedFilter<float> filter_;
};

// A task transforms one panel, a chunk of source channels at a time, for a large box of tiles. The
// panel is narrow, so that its points and the sums fit the second-level cache together.
class SharedWindows final : public WinogradGather {
 public:
  SharedWindows(const WinogradShape& shape, Isa isa)
      : WinogradGather(shape, isa, 2 * lanes_of<float>(isa)),
        chunk_(even_part(direction().sources(), chunk_channels / shape.parts(), 16)),
        chunks_(ceil_div(direction().sources(), chunk_)),
        box_(choose_box()),
        slices_(with_channels(shape.tiles(), direction().sources()),
                with_channels(box_, workers() > 2 ? 16 : chunk_)),
        windows_(*this, shape, slices_.box_size()),
        points_(*this, shape.window_tiles(box_).pixels(), chunk_,
                BoxTiling(with_channels(shape.tiles(), 1), box_).count() * chunks_),
        filter_(reserve_per_worker<float>(PanelPoints(shape, panels_, chunk_).size())) {
    cut_tasks(box_, 1, chunk_);
  }

 private:
  BoxSize choose_box() const {
    const BoxSize whole = shape_.tiles();
    const int64_t fair_share = ceil_div(whole.pixels(), ceil_div(workers(), panels_.count()));
    return box_of_pixels(
        whole, std::clamp(fair_share, fewest_box_tiles, box_tiles_with_shared_windows), 1, 1);
  }

  TileGrid windows_of(const Call& call, int64_t box, int64_t chunk, BoxSize tiles) const {
    return points_.grid(call, box * chunks_ + chunk, shape_.window_tiles(tiles));
  }

  void transform_shared_side(const Call& call) const override {
    const int64_t slices_per_box = ceil_div(direction().sources(), slices_.box_size().c);
    for_each_task(slices_.count(), [&](int64_t task, int worker) {
      const Box slice = slices_[task];
      TileGrid grid = windows_of(call, task / slices_per_box, slice.c.begin / chunk_, slice.size());
      grid.points += slice.c.begin % chunk_;
      windows_.transform(call, worker, slice, grid);
    });
  }

  bool run_task(const Call& call, int worker, int64_t task) const override {
    Box tiles = tasks_[task];
    const int64_t panel = std::exchange(tiles.c, panels_.channels_of(tiles.c)).begin;
    const TileGrid sums = sums_.grid(call, worker, tiles.size());
    float* const filter = filter_.in(call, worker);
    for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
      const Range sources{chunk * chunk_, std::min((chunk + 1) * chunk_, direction().sources())};
      const PanelPoints panel_points(shape_, panels_, sources.size());
      transform_panel(call, worker, panel, sources, panel_points, filter);
      const int64_t filter_stride = panel_points.point_stride();
      const TileGrid windows = windows_of(call, task / panels_.count(), chunk, tiles.size());
      Product<float> product = product_of(call, worker, windows, sums, sources.size());
      product.columns = tiles.c.size();
      product.accumulate = chunk > 0;
      for (int point = 0; point < winograd_points; ++point) {
        product.a = windows.points + point * windows.point_stride;
        product.b = filter + point * filter_stride;
        product.c = sums.points + point * sums.point_stride;
        product.upcoming[0] = floats_at(product.a + windows.point_stride, windows.point_stride);
        product.upcoming[1] = floats_at(product.b + filter_stride, filter_stride);
        kernels_.multiply(product);
      }
    }
    return write_outputs(call, worker, tiles, sums);
  }

  int64_t chunk_;
  int64_t chunks_;
  BoxSize box_;
  BoxTiling slices_;  // of the source, in tiles and channels
  WindowStage windows_;
  PointBuffer points_;
  Scratch<float> filter_;
};

}  // namespace

MethodPointer make_winograd_gather(const ops::Conv& conv, int tile, Isa isa) {
  const WinogradShape shape(conv, tile);
  const int64_t filter_rows = shape.parts() * shape.direction.results();
  if (conv.groups == 1 && !conv.constant_filter &&
      shape.window_tiles(shape.tiles()).pixels() <= std::min(most_shared_tiles, filter_rows)) {
    return std::make_shared<SharedWindows>(shape, isa);
  }
  return std::make_shared<SharedFilter>(shape, isa);
}

}  // namespace lamina::cpu
