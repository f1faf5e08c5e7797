// The backward_filter pass as implicit matrix products: rows are taps and channels of x, columns
// are channels of dy, and depth runs over pixels.
//
// A task owns a block of the filter that fits the second-level cache, and streams boxes of pixels
// past it. With too few blocks to occupy the threads, the boxes are split among tasks, whose sums a
// second step adds in a fixed order.
#include <cmath>

#include "cpu/conv/methods.hpp"
#include "cpu/conv/panels.hpp"
#include "cpu/conv/spans.hpp"

namespace lamina::cpu {
namespace {

constexpr int64_t block_bytes = 224 << 10;
constexpr int64_t most_block_channels = 192;
// With fewer channels, one tap's rows do not fill the register tiles.
constexpr int64_t many_channels = 12;
constexpr int64_t box_pixels = 400;
constexpr int64_t box_pixels_with_few_channels = 1600;
// A panel of dy that feeds fewer rows does not repay packing.
constexpr int64_t rows_worth_packing = 64;

double filter_gradient_cycles(const ops::Conv& conv, Isa isa) {
  const double depth = static_cast<double>(conv.batch() * conv.positions()) *
                       live_share(conv.rows) * live_share(conv.columns);
  return product_cycles(isa, conv.dtype(), static_cast<double>(conv.taps() * conv.x.shape[1]),
                        conv.group_outputs(), depth, std::min<double>(depth, box_pixels)) +
         streaming_cycles(isa, conv.y.bytes() + 2 * conv.w.bytes());
}

// Cutting by taps keeps the depth long; cutting by outputs keeps the rows many.
Spans spans_for(const ops::Window& window, int64_t channels) {
  const bool by_taps = channels >= many_channels && live_share(window) < 1;
  return by_taps ? spans_of_taps(window) : spans_of_outputs(window);
}

template <class T>
class FilterGradient final : public Method {
 public:
  FilterGradient(const ops::Conv& conv, Isa isa)
      : Method(isa, filter_gradient_cycles(conv, isa)),
        direction_(conv),
        kernels_(kernels_for<ProductKernels<T>>(isa)),
        rows_(spans_for(conv.rows, conv.group_inputs())),
        columns_(spans_for(conv.columns, conv.group_inputs())),
        panels_(direction_, isa),
        blocks_(cut_blocks()),
        block_size_(blocks_.tile_size(panel_axis) * panels_.size(blocks_.tile_size(channel_axis))),
        boxes_(extent_of(conv.y),
               conv.group_inputs() >= many_channels ? box_pixels : box_pixels_with_few_channels,
               conv.y.shape[1], 2),
        splits_(std::min(boxes_.count(), ceil_div(wanted_tasks(), blocks_.count()))),
        x_(*this, conv.x, x_size(), Access::read),
        dy_(*this, conv.y, dy_size(), packs_dy() ? Access::read_copy : Access::read),
        sums_(splits_ > 1 ? reserve_shared<T>(blocks_.count() * splits_ * block_size_)
                          : reserve_per_worker<T>(block_size_)),
        product_rows_(
            reserve_per_worker<ProductRow>(conv.taps() * blocks_.tile_size(channel_axis))) {}

  void run(const Call& call) const override {
    for_each_task(blocks_.count() * splits_, [&](int64_t task, int worker) {
      const Tile block = blocks_[task % blocks_.count()];
      const int64_t split = task / blocks_.count();
      T* sums = sums_.in(call, worker) + (splits_ > 1 ? task * block_size_ : 0);
      std::fill_n(sums, block_size_, T{0});
      const int64_t end = boxes_.count() * (split + 1) / splits_;
      for (int64_t box = boxes_.count() * split / splits_; box < end; ++box)
        add_box(call, worker, block, boxes_[box], sums);
      for (int64_t i = 0; splits_ == 1 && i < block.size(panel_axis); ++i)
        write_panel(call, block, i, sums);
    });
    if (splits_ == 1) return;
    const int64_t panels = blocks_.tile_size(panel_axis);
    for_each_task(blocks_.count() * panels,
                  [&](int64_t task, int) { join_splits(call, task / panels, task % panels); });
  }

 private:
  enum { panel_axis, channel_axis };

  bool packs_dy() const {
    return !BoxStage<T>::is_direct(direction_.result()) ||
           direction_.results() % lanes_of<T>(isa()) != 0 ||
           direction_.sources() * direction_.conv.taps() >= rows_worth_packing;
  }

  // Blocks are about square, since both x and dy are read once for each block.
  Tiling cut_blocks() const {
    Tiling blocks({panels_.count(), direction_.sources()});
    const int64_t per_tap = block_bytes / int64_t{sizeof(T)} / direction_.conv.taps();
    const auto side = static_cast<int64_t>(std::sqrt(per_tap));
    const int64_t channels = blocks.cut(
        channel_axis, std::min(side + side / 4, most_block_channels), side >= 48 ? 48 : 12);
    const bool one_slab = direction_.conv.groups == 1 || channels == direction_.sources();
    blocks.cut(panel_axis,
               one_slab ? std::min(per_tap / channels, most_block_channels) / panels_.width() : 1);
    return blocks;
  }

  BoxSize dy_size() const {
    BoxSize size = boxes_.box_size();
    size.c = panels_.width();
    return size;
  }

  BoxSize x_size() const {
    BoxSize size = boxes_.box_size();
    size.c = blocks_.tile_size(panel_axis) * std::min(panels_.width(), direction_.results());
    size = direction_.most_source_of(size);
    if (blocks_.tile_size(channel_axis) < direction_.sources())
      size.c = blocks_.tile_size(channel_axis);
    return size;
  }

  void add_box(const Call& call, int worker, const Tile& block, Box box, T* sums) const {
    const Range panels = block.ranges[panel_axis];
    const Range channels = block.ranges[channel_axis];
    box.c = panels_.channels_of(panels);
    Box x_box = direction_.source_of(box);
    x_box.c = {x_box.c.begin + channels.begin, x_box.c.end - direction_.sources() + channels.end};
    const Pixels<T> x = x_.input(call, worker, x_box);

    ProductRow* rows = product_rows_.in(call, worker);
    const int64_t tap_size = channels.size() * panels_.width();
    const int64_t filter_row = direction_.conv.columns.taps * tap_size;
    std::pair<int64_t, int64_t> listed_taps{0, 0};
    for (int64_t index = panels.begin; index < panels.end;
         ++index, sums += panels_.size(channels.size())) {
      const Panel panel = panels_[index];
      box.c = panel.channels;
      const Pixels<T> dy = dy_.input(call, worker, box);
      const T* group_x =
          x.data + (panel.group * direction_.sources() + channels.begin - x_box.c.begin);
      for_each_region(rows_, columns_, box, [&](const Span& row, const Span& column) {
        if (row.taps == 0 || column.taps == 0) return;
        if (std::exchange(listed_taps, {row.taps, column.taps}) !=
            std::pair(row.taps, column.taps)) {
          ProductRow* next = rows;
          for (int64_t r = 0; r < row.taps; ++r) {
            for (int64_t s = 0; s < column.taps; ++s) {
              const int64_t pixel =
                  r * rows_.source_tap_step * x.h + s * columns_.source_tap_step * x.w;
              for (int64_t c = 0; c < channels.size(); ++c) {
                *next++ = {pixel + c, r * filter_row + s * tap_size + c * panels_.width(), 0};
              }
            }
          }
        }
        kernels_.multiply(
            {.a = group_x + (row.source - x_box.h.begin) * x.h +
                  (column.source - x_box.w.begin) * x.w,
             .b = dy.data + (row.first - box.h.begin) * dy.h + (column.first - box.w.begin) * dy.w,
             .c = sums + row.tap * filter_row + column.tap * tap_size,
             .bias = nullptr,
             .rows = rows,
             .row_count = row.taps * column.taps * channels.size(),
             .columns = panel.channels.size(),
             .depth = {{box.n.size(), x.n, dy.n},
                       {row.count, rows_.source_step * x.h, dy.h},
                       {column.count, columns_.source_step * x.w, dy.w}},
             .accumulate = true,
             .relu = false});
      });
    }
  }

  void join_splits(const Call& call, int64_t block_index, int64_t panel) const {
    const Tile block = blocks_[block_index];
    if (panel >= block.size(panel_axis)) return;
    const int64_t size = panels_.size(block.size(channel_axis));
    T* sums = sums_.in(call) + block_index * block_size_;
    for (int64_t split = 1; split < splits_; ++split) {
      transfer_.add(sums + split * blocks_.count() * block_size_ + panel * size,
                    sums + panel * size, size);
    }
    write_panel(call, block, panel, sums);
  }

  // panel counts within the block.
  void write_panel(const Call& call, const Tile& block, int64_t panel, T* sums) const {
    panels_.unpack(call, panels_[block.ranges[panel_axis].begin + panel], 0,
                   block.ranges[channel_axis],
                   sums + panel * panels_.size(block.size(channel_axis)));
  }

  Direction direction_;
  ProductKernels<T> kernels_;
  Transfer<T> transfer_{isa()};
  Spans rows_;
  Spans columns_;
  Panels<T> panels_;
  Tiling blocks_;
  int64_t block_size_;
  BoxTiling boxes_;
  int64_t splits_;
  BoxStage<T> x_;
  BoxStage<T> dy_;
  Scratch<T> sums_;
  Scratch<ProductRow> product_rows_;
};

}  // namespace

void offer_filter_gradient(Candidates& candidates, const ops::Conv& conv) {
  offer<FilterGradient>(candidates, "gemm", conv, conv.dtype());
}

}  // namespace lamina::cpu
