// The forward and backward_data passes by Winograd's method. Points take up to four times the room
// of what they come from, so only the smaller side, filter or images, is transformed beforehand and
// shared; a constant filter always is. Each task transforms its part of the other side while that
// stays in cache.
//
// Results that are not finite are made again by the direct formula. So are those of a channel that
// has a zero weight, which the isolating transform turns into NaN.
#include <atomic>
#include <bit>
#include <limits>
#include <optional>

#include "cpu/conv/mender.hpp"
#include "cpu/conv/packed_filter.hpp"
#include "cpu/conv/winograd.hpp"
#include "cpu/epilogue/finisher.hpp"

namespace lamina::cpu {
namespace {

// The rows of a product: fewer would not repay streaming its b.
constexpr int64_t box_tiles = 64;
constexpr int64_t small_box_points = 40 * 36;
constexpr int64_t fewest_box_tiles = 12;
// The result channels whose points are held together, and then transformed back.
constexpr int64_t batch_channels = 64;
constexpr int64_t near_bytes = 640 << 10;
constexpr int64_t most_shared_tiles = 400;
constexpr int64_t box_tiles_with_shared_windows = 200;
constexpr int64_t chunk_channels = 128;

// Counts the vectors of result channels that zero weights send the direct way: in each panel, from
// the first that has one to the last. They are done both ways, so a few cost what the rest save.
class SpoiltVectors {
 public:
  SpoiltVectors(int64_t panels, int64_t vectors) : bits_(panels), most_(vectors / 3) {}

  // There is a bit for each vector of the panel.
  void add(int64_t panel, unsigned bits) {
    const unsigned before = bits_[panel].fetch_or(bits);
    count_ += span_of(before | bits) - span_of(before);
  }
  bool too_many() const { return count_ > most_; }

 private:
  static int span_of(unsigned bits) {
    return bits == 0 ? 0 : static_cast<int>(std::bit_width(bits >> std::countr_zero(bits)));
  }

  std::vector<std::atomic<unsigned>> bits_;
  int64_t most_;
  std::atomic<int64_t> count_ = 0;
};

// The last point along an axis serves only a part's last tap and a tile's last output. So points
// are of four kinds, with a bit for each axis along which they are last.
constexpr int point_kinds = 4;
constexpr int last_down = 1, last_across = 2;

// What both orders of work have in common. The channel axis of tasks_ counts panels.
class WinogradGather : public Shortcut {
 protected:
  WinogradGather(const WinogradShape& shape, Isa isa, int64_t widest_panel)
      : Shortcut(shape.direction.conv, isa, shape.cycles(isa)),
        shape_(shape),
        transforms_(shape.transforms(isa)),
        panels_(shape.direction, isa,
                shape.parts() == 1 ? PanelOrder::like_filter : PanelOrder::taps_first,
                std::min(widest_panel, narrow_panel())),
        kernels_(kernels_for<ProductKernels<float>>(isa)) {}

  const Direction& direction() const { return shape_.direction; }

  // box counts tiles and panels, and batch the panels whose sums are held at once.
  void cut_tasks(BoxSize box, int64_t batch, int64_t packed_sources) {
    tasks_ = BoxTiling(with_channels(shape_.tiles(), panels_.count()), box);
    const int64_t channels = batch * panels_.width();
    const BoxSize pixels{box.n, box.h * shape_.tile, box.w * shape_.tile, channels};
    sums_ = PointBuffer(*this, shape_, box.pixels(), channels);
    result_.emplace(*this, direction().result(), pixels, Access::write);
    mender_.emplace(*this, direction(), panels_, pixels);
    finisher_.emplace(*this, direction().result(), direction().conv.epilogue(), pixels);
    packed_ = reserve_per_worker<float>(panels_.size(packed_sources));
    product_rows_ = reserve_per_worker<ProductRow>(point_kinds * box.pixels());
  }

  // points has the layout of `whole`, which holds these sources or more.
  void transform_panel(const Call& call, int worker, int64_t panel, Range sources,
                       const PanelPoints& whole, float* points, SpoiltVectors& spoilt) const {
    float* packed = packed_.in(call, worker);
    panels_.pack(call, panels_[panel], sources, packed);
    TileGrid grid = PanelPoints(shape_, panels_, sources.size()).grid(packed, points);
    grid.tile_stride = whole.strides().s;
    grid.point_stride = whole.point_stride();
    const int64_t channels = panels_[panel].channels.size();
    const int64_t rows = direction().conv.taps() * sources.size();
    // The spare lanes are zeros too.
    if (transforms_.filter_to_points(grid) <= rows * (panels_.width() - channels)) return;
    unsigned bits = 0;
    for (int64_t row = 0; row < rows; ++row, packed += panels_.width()) {
      for (int64_t c = 0; c < channels; ++c) {
        if (packed[c] == 0) bits |= 1U << c / lanes_of<float>(isa());
      }
    }
    spoilt.add(panel, bits);
  }

  // For each kind of point, its product, less the pointers. It leaves out the parts and the tiles
  // that have no use for such a point.
  using Products = std::array<Product<float>, point_kinds>;
  Products products_of(const Call& call, int worker, const Box& tiles, const TileGrid& windows,
                       const TileGrid& sums, int64_t sources) const {
    const int64_t window_row = windows.columns * windows.tile_stride;
    const PanelStrides in_point = PanelPoints(shape_, panels_, sources).strides();
    const BoxSize pixels = shape_.pixels_of(tiles).size();
    ProductRow* end = product_rows_.in(call, worker);
    Products products{};
    for (int kind = 0; kind < point_kinds; ++kind) {
      const bool down = (kind & last_down) != 0, across = (kind & last_across) != 0;
      const int64_t height = down ? pixels.h / shape_.tile : sums.rows;
      const int64_t width = across ? pixels.w / shape_.tile : sums.columns;
      Product<float>& product = products[kind];
      product.rows = end;
      for (int64_t n = 0; n < sums.images; ++n) {
        for (int64_t i = 0; i < height; ++i) {
          for (int64_t j = 0; j < width; ++j) {
            *end++ = {(n * windows.rows + i) * window_row + j * windows.tile_stride,
                      ((n * sums.rows + i) * sums.columns + j) * sums.tile_stride, 0};
          }
        }
      }
      product.row_count = end - product.rows;
      product.reduction[0] = {down ? 1 : shape_.row_parts, window_row, in_point.r};
      product.reduction[1] = {across ? 1 : shape_.column_parts, windows.tile_stride, in_point.s};
      product.reduction[2] = {sources, 1, in_point.c};
    }
    return products;
  }

  Product<float> product_at(const Products& products, int point, const float* a, const float* b,
                            float* c) const {
    const int last = shape_.side - 1;
    Product<float> product = products[(point / shape_.side == last ? last_down : 0) |
                                      (point % shape_.side == last ? last_across : 0)];
    const auto& [down, across, channels] = product.reduction;
    const int64_t above = shape_.row_parts - down.count,
                  before = shape_.column_parts - across.count;
    product.a = a + above * down.a_step + before * across.a_step;
    product.b = b + above * down.b_step + before * across.b_step;
    product.c = c;
    return product;
  }

  void write_outputs(const Call& call, int worker, const Box& tiles, Range panels,
                     TileGrid sums) const {
    const Box box = shape_.pixels_of(tiles);
    sums.pixels = result_->output(call, worker, box, scale_of(call));
    sums.height = box.h.size();
    sums.width = box.w.size();
    const bool finite = transforms_.points_to_outputs(sums);
    for (int64_t index = panels.begin; !finite && index < panels.end; ++index) {
      Pixels<float> own = sums.pixels;
      own.data += panels_[index].channels.begin - box.c.begin;
      mender_->mend(call, worker, box, panels_[index], own);
    }
    finisher_->apply(call, box, sums.pixels);
    result_->commit(call, sums.pixels, box, scale_of(call));
  }

  WinogradShape shape_;
  WinogradTransforms transforms_;
  Panels<float> panels_;
  ProductKernels<float> kernels_;
  BoxTiling tasks_;
  PointBuffer sums_;

 private:
  // With few tiles, it takes more panels to occupy the workers.
  int64_t narrow_panel() const {
    const int64_t boxes = std::max<int64_t>(1, shape_.tiles().pixels() / fewest_box_tiles);
    return std::max(direction().result().shape[1] * boxes / workers(), 2 * lanes_of<float>(isa()));
  }

  // Fails if the filter has too many zeros.
  virtual bool transform_shared_side(const Call& call, SpoiltVectors& spoilt) const = 0;
  virtual void run_task(const Call& call, int worker, int64_t task,
                        SpoiltVectors& spoilt) const = 0;

  bool attempt(const Call& call) const final {
    SpoiltVectors spoilt(panels_.count(),
                         panels_.count() * panels_.width() / lanes_of<float>(isa()));
    if (!transform_shared_side(call, spoilt)) return false;
    // With a beta, the first tasks overwrite what gemm would need.
    const auto goes_on = [&] { return call.beta != 0 || !spoilt.too_many(); };
    finisher_->start(call);
    for_each_task(tasks_.count(), [&](int64_t task, int worker) {
      if (goes_on()) run_task(call, worker, task, spoilt);
    });
    if (goes_on()) finisher_->end(call);
    return goes_on();
  }

  std::optional<Mender> mender_;
  std::optional<Finisher<float>> finisher_;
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
        unit_(direction().conv.epilogue().has_mask() ? panels_.to_fill_bytes() : 1),
        batch_(std::min(round_up(std::max<int64_t>(batch_channels / panels_.width(), 1), unit_),
                        panels_.count())),
        box_(choose_box()),
        windows_(*this, shape, with_channels(box_, source_channels())),
        points_(*this, shape, shape.window_tiles(box_).pixels(), source_channels()),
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
    for (int64_t tiles = shape_.keeps_points_near(isa()) ? small_box_points / shape_.points()
                                                         : box_tiles;
         tiles >= fewest_box_tiles; tiles = tiles * 3 / 4) {
      for (int64_t parts = 1; parts <= 8; ++parts) {
        const int64_t panels =
            even_part(whole.c, ceil_div(std::min(few_groups, whole.c), parts), unit_);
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
                          static_cast<double>(shape_.points() * box.pixels()), channels, reduction,
                          reduction) +
           static_cast<double>(transforms) * shape_.transform_cycles(isa());
  }

  int64_t source_channels() const {
    return direction().most_source_channels(panels_.most_channels(box_.c));
  }

  const float* points_of(const Call& call, int64_t panel, int point) const {
    return filter_.in(call) + panel * panel_points_.size() + point * panel_points_.point_stride();
  }

  // The filter of the product that follows one panel's at one point.
  const float* points_after(const Call& call, Range panels, Range batch, int64_t panel,
                            int point) const {
    if (panel + 1 < batch.end) return points_of(call, panel + 1, point);
    if (point + 1 < shape_.points()) return points_of(call, batch.begin, point + 1);
    return points_of(call, batch.end < panels.end ? batch.end : panels.begin, 0);
  }

  bool transform_shared_side(const Call& call, SpoiltVectors& spoilt) const override {
    return filter_.try_update(call, [&](float* points) {
      for_each_task(pieces_.count(), [&](int64_t task, int worker) {
        if (spoilt.too_many()) return;
        const Tile piece = pieces_[task];
        const int64_t panel = piece.ranges[0].begin;
        const Range sources = piece.ranges[1];
        transform_panel(
            call, worker, panel, sources, panel_points_,
            points + panel * panel_points_.size() + sources.begin * panel_points_.strides().c,
            spoilt);
      });
      return !spoilt.too_many();
    });
  }

  void run_task(const Call& call, int worker, int64_t task, SpoiltVectors&) const override {
    Box tiles = tasks_[task];
    const Range panels = std::exchange(tiles.c, panels_.channels_of(tiles.c));
    const Range sources = direction().source_of(tiles).c;
    const TileGrid windows = points_.grid(
        call, worker, shape_.window_tiles(with_channels(tiles.size(), sources.size())));
    windows_.transform(call, worker, {tiles.n, tiles.h, tiles.w, sources}, windows);
    const Products of_kind =
        products_of(call, worker, tiles, windows, sums_.grid(call, worker, tiles.size()),
                    direction().sources());

    // Points that are few stay in cache, and leave the products time to fetch the images.
    const bool near =
        (panels.size() * panel_points_.size() + shape_.points() * windows.point_stride) *
            int64_t{sizeof(float)} <=
        near_bytes;
    const int64_t products = shape_.points() * panels.size();
    const Box own = shape_.pixels_of(tiles);
    Box next = tasks_[std::min(task + 1, tasks_.count() - 1)];
    next.c = panels_.channels_of(next.c);
    Rations next_source(
        memory_of(call, direction().source(), direction().source_of(shape_.pixels_of(next))),
        products);
    Rations result(memory_of(call, direction().result(), own), products);
    Rations residual(memory_of(call, residual_, own), products);

    for (int64_t first = panels.begin; first < panels.end; first += batch_) {
      const Range batch{first, std::min(first + batch_, panels.end)};
      tiles.c = panels_.channels_of(batch);
      const TileGrid sums = sums_.grid(call, worker, tiles.size());
      for (int point = 0; point < shape_.points(); ++point) {
        for (int64_t index = batch.begin; index < batch.end; ++index) {
          const Panel panel = panels_[index];
          Product<float> product = product_at(
              of_kind, point,
              windows.points + point * windows.point_stride + panel.group * direction().sources() -
                  sources.begin,
              points_of(call, index, point),
              sums.points + point * sums.point_stride + panel.channels.begin - tiles.c.begin);
          product.columns = panel.channels.size();
          if (near) {
            product.upcoming[0] = result.take(1);
            product.upcoming[1] = residual.take(1);
          } else {
            product.upcoming[0] = memory_at(points_after(call, panels, batch, index, point),
                                            panel_points_.point_stride());
            product.upcoming[1] =
                memory_at(windows.points + (point + 1) % shape_.points() * windows.point_stride,
                          index + 1 == batch.end ? windows.point_stride : 0);
          }
          product.upcoming[2] = next_source.take(1);
          kernels_.multiply(product);
        }
      }
      write_outputs(call, worker, tiles, batch, sums);
    }
  }

  Operand residual_ = direction().conv.epilogue().residual;
  PanelPoints panel_points_;
  Tiling pieces_;  // of the filter
  int64_t unit_;   // of panels, so that no two batches share a byte of a mask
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
        points_(*this, shape, shape.window_tiles(box_).pixels(), chunk_,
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

  bool transform_shared_side(const Call& call, SpoiltVectors&) const override {
    const int64_t slices_per_box = ceil_div(direction().sources(), slices_.box_size().c);
    for_each_task(slices_.count(), [&](int64_t task, int worker) {
      const Box slice = slices_[task];
      TileGrid grid = windows_of(call, task / slices_per_box, slice.c.begin / chunk_, slice.size());
      grid.points += slice.c.begin % chunk_;
      windows_.transform(call, worker, slice, grid);
    });
    return true;
  }

  void run_task(const Call& call, int worker, int64_t task, SpoiltVectors& spoilt) const override {
    Box tiles = tasks_[task];
    const int64_t panel = std::exchange(tiles.c, panels_.channels_of(tiles.c)).begin;
    const TileGrid sums = sums_.grid(call, worker, tiles.size());
    float* const filter = filter_.in(call, worker);
    for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
      const Range sources{chunk * chunk_, std::min((chunk + 1) * chunk_, direction().sources())};
      const PanelPoints panel_points(shape_, panels_, sources.size());
      transform_panel(call, worker, panel, sources, panel_points, filter, spoilt);
      const int64_t filter_stride = panel_points.point_stride();
      const TileGrid windows = windows_of(call, task / panels_.count(), chunk, tiles.size());
      const Products of_kind = products_of(call, worker, tiles, windows, sums, sources.size());
      for (int point = 0; point < shape_.points(); ++point) {
        const float* const a = windows.points + point * windows.point_stride;
        const float* const b = filter + point * filter_stride;
        Product<float> product =
            product_at(of_kind, point, a, b, sums.points + point * sums.point_stride);
        product.columns = tiles.c.size();
        product.accumulate = chunk > 0;
        product.upcoming[0] = memory_at(a + windows.point_stride, windows.point_stride);
        product.upcoming[1] = memory_at(b + filter_stride, filter_stride);
        kernels_.multiply(product);
      }
    }
    write_outputs(call, worker, tiles, {panel, panel + 1}, sums);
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

MethodPointer make_winograd_gather(const WinogradShape& shape, Isa isa) {
  const ops::Conv& conv = shape.direction.conv;
  const int64_t filter_rows = shape.parts() * shape.direction.results();
  if (conv.groups == 1 && !conv.constant_filter &&
      shape.window_tiles(shape.tiles()).pixels() <= std::min(most_shared_tiles, filter_rows)) {
    return std::make_shared<SharedWindows>(shape, isa);
  }
  return std::make_shared<SharedFilter>(shape, isa);
}

}  // namespace lamina::cpu
