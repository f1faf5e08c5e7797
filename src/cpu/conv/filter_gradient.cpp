// The backward_filter pass as implicit matrix products: rows are taps and channels of x, columns
// are channels of dy, and the reduction runs over pixels. A task's block of the filter fits the
// second-level cache, and boxes of pixels stream past it.
#include "cpu/conv/filter_sums.hpp"
#include "cpu/conv/methods.hpp"
#include "cpu/conv/spans.hpp"
#include "cpu/conv/upcoming.hpp"

namespace lamina::cpu {
namespace {

constexpr int64_t block_bytes = 320 << 10;
// With fewer channels, one tap's rows do not fill the register tiles.
constexpr int64_t many_channels = 12;
constexpr int64_t box_pixels = 256;
constexpr int64_t box_pixels_with_few_channels = 1600;
// A panel of dy that feeds fewer rows does not repay packing.
constexpr int64_t rows_worth_packing = 64;
constexpr int64_t crowded_stride = 128;

double filter_gradient_cycles(const ops::Conv& conv, Isa isa, double pace) {
  const double reduction = static_cast<double>(conv.batch() * conv.positions()) * live_share(conv);
  // Each group's dy is packed a pixel at a time, slowly if that is not whole vectors.
  const double packing = static_cast<double>(conv.batch() * conv.positions() * conv.groups) *
                         (conv.group_outputs() % 8 == 0 ? 6 : 20);
  return pace * product_cycles(
                    isa, conv.dtype(), static_cast<double>(conv.taps() * conv.x.shape[1]),
                    conv.group_outputs(), reduction, std::min<double>(reduction, box_pixels)) +
         image_moving_cycles(conv, isa) + streaming_cycles(isa, 2 * conv.w.bytes()) + packing;
}

// Cutting by taps keeps the reduction long; cutting by outputs keeps the rows many.
Spans spans_for(const ops::Window& window, int64_t channels) {
  const bool by_taps = channels >= many_channels && live_share(window) < 1;
  return by_taps ? spans_of_taps(window) : spans_of_outputs(window);
}

template <class T>
class FilterGradient final : public Method {
 public:
  FilterGradient(const ops::Conv& conv, Isa isa, const Multiplier<T>& multiplier)
      : Method(isa, filter_gradient_cycles(conv, isa, multiplier.pace)),
        direction_(conv),
        multiplier_(multiplier),
        scratch_(reserve_per_worker<T>(multiplier.scratch_size)),
        frames_(spans_of_taps(conv.frames)),
        rows_(spans_for(conv.rows, conv.group_inputs())),
        columns_(spans_for(conv.columns, conv.group_inputs())),
        boxes_(cut_boxes()),
        sums_(*this, direction_, block_costs()),
        x_(*this, conv.x,
           with_channels(direction_.most_source_of(boxes_.box_size()), sums_.most_x_channels()),
           packs_x() ? Access::read_copy : Access::read),
        dy_(*this, conv.y, with_channels(boxes_.box_size(), sums_.panels().width()),
            packs_dy() ? Access::read_copy : Access::read),
        product_rows_(
            reserve_per_worker<ProductRow>(conv.taps_in_frame() * sums_.most_channels())) {}

  void run(const Call& call) const override {
    for_each_task(sums_.tasks(), [&](int64_t task, int worker) {
      const FilterBlock block = sums_.block_of(task);
      T* sums = sums_.sums_of(call, task);
      std::fill_n(sums, block.panels.size() * sums_.panels().size(block.channels.size()), T{0});
      const Range boxes = sums_.boxes_of(task);
      for (int64_t box = boxes.begin; box < boxes.end; ++box) {
        const Box next = box + 1 < boxes.end ? boxes_[box + 1] : Box{};
        add_box(call, worker, block, boxes_[box], next, sums);
      }
    });
    sums_.finish(call);
  }

 private:
  // Each step of the reduction moves on by a pixel, and these would all fall in a few cache sets.
  bool packs_x() const {
    const ops::Conv& conv = direction_.conv;
    return conv.x.strides[1] == 1 &&
           ops::strides_of(conv.x).w * conv.columns.stride % crowded_stride == 0;
  }

  bool packs_dy() const {
    return !BoxStage<T>::is_direct(direction_.result()) ||
           direction_.results() % lanes_of<T>(isa()) != 0 ||
           direction_.sources() * direction_.conv.taps() >= rows_worth_packing;
  }

  BoxTiling cut_boxes() const {
    const BoxSize whole = extent_of(direction_.result());
    const int64_t pixels =
        direction_.sources() >= many_channels ? box_pixels : box_pixels_with_few_channels;
    return {whole, direction_.compact_box(whole, pixels, 1)};
  }

  BlockCosts block_costs() const {
    const ops::Conv& conv = direction_.conv;
    constexpr double copying = 0.3 * sizeof(T);
    const auto pixels = static_cast<double>(boxes_.box_size().pixels());
    const auto x_pixels =
        static_cast<double>(direction_.most_source_of(boxes_.box_size()).pixels());
    const double step = multiplier_.pace * 0.5 / static_cast<double>(lanes_of<T>(isa()));
    return {.boxes = boxes_.count(),
            .most_pairs = block_bytes / int64_t{sizeof(T)} / conv.taps(),
            .pair_in_box = static_cast<double>(conv.taps()) * pixels * step,
            .x_channel_in_box = x_pixels * copying,
            .dy_channel_in_box = pixels * copying,
            .pair_in_share = 0};
  }

  void add_box(const Call& call, int worker, const FilterBlock& block, Box box, Box next,
               T* sums) const {
    const Panels<T>& panels = sums_.panels();
    const int64_t channels = block.channels.size();
    Box x_box = direction_.source_of(box);
    x_box.c = sums_.x_channels(block);
    const Pixels<T> x = x_.input(call, worker, x_box);

    const int64_t work =
        box.size().pixels() * direction_.conv.taps() * channels * block.panels.size();
    Box next_x_box = direction_.source_of(next);
    next_x_box.c = x_box.c;
    next.c = panels.channels_of(block.panels);
    Rations next_x(memory_of(call, direction_.source(), next_x_box), work);
    Rations next_dy(memory_of(call, direction_.result(), next), work);

    const PanelStrides in_panel = panels.strides(channels);
    TapRows tap_rows(product_rows_.in(call, worker), direction_.conv, x.h, x.w, channels, in_panel);

    for (int64_t index = block.panels.begin; index < block.panels.end;
         ++index, sums += panels.size(channels)) {
      const Panel panel = panels[index];
      box.c = panel.channels;
      const Pixels<T> dy = dy_.input(call, worker, box);
      const T* group_x =
          x.data + (panel.group * direction_.sources() + block.channels.begin - x_box.c.begin);
      const auto add = [&](const Span& frame, const Span& row, const Span& column) {
        if (row.taps == 0 || column.taps == 0) return;
        // A product has a loop for the images or for the frames, and the other is made here.
        ReductionLoop inner{box.n.size(), x.n, dy.n};
        ReductionLoop outer{frame.count, frames_.source_step * x.d, dy.d};
        if (outer.count > inner.count) std::swap(inner, outer);
        const int64_t rows = tap_rows.list(row.taps, column.taps);
        const int64_t share = rows * inner.count * row.count * column.count;
        for (int64_t i = 0; i < outer.count; ++i) {
          multiplier_.multiply(
              {.a = group_x + i * outer.a_step + (frame.source - x_box.d.begin) * x.d +
                    (row.source - x_box.h.begin) * x.h + (column.source - x_box.w.begin) * x.w,
               .b = dy.data + i * outer.b_step + (frame.first - box.d.begin) * dy.d +
                    (row.first - box.h.begin) * dy.h + (column.first - box.w.begin) * dy.w,
               .c = sums + frame.tap * in_panel.t + row.tap * in_panel.r + column.tap * in_panel.s,
               .rows = tap_rows.data(),
               .row_count = rows,
               .columns = panel.channels.size(),
               .reduction = {inner,
                             {row.count, rows_.source_step * x.h, dy.h},
                             {column.count, columns_.source_step * x.w, dy.w}},
               .accumulate = true,
               .upcoming = {next_x.take(share), next_dy.take(share)},
               .scratch = scratch_.in(call, worker)});
        }
      };
      for_each_region(frames_, rows_, columns_, box, add);
    }
  }

  Direction direction_;
  Multiplier<T> multiplier_;
  Scratch<T> scratch_;
  Spans frames_, rows_, columns_;
  BoxTiling boxes_;
  FilterSums<T> sums_;
  BoxStage<T> x_;
  BoxStage<T> dy_;
  Scratch<ProductRow> product_rows_;
};

}  // namespace

template <class T>
MethodPointer make_filter_gradient(const ops::Conv& conv, Isa isa,
                                   const Multiplier<T>& multiplier) {
  return std::make_shared<FilterGradient<T>>(conv, isa, multiplier);
}
template MethodPointer make_filter_gradient(const ops::Conv&, Isa, const Multiplier<float>&);
template MethodPointer make_filter_gradient(const ops::Conv&, Isa, const Multiplier<double>&);

}  // namespace lamina::cpu
