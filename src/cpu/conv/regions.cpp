#include "cpu/conv/regions.hpp"

namespace lamina::cpu {
namespace {

Spans spans_of(const Direction& direction, const ops::Window& window) {
  return direction.backward() ? spans_of_inputs(window) : spans_of_outputs(window);
}

}  // namespace

template <class T>
Regions<T>::Regions(const Direction& direction, bool joins_frames)
    : frames_(spans_of(direction, direction.conv.frames)),
      rows_(spans_of(direction, direction.conv.rows)),
      columns_(spans_of(direction, direction.conv.columns)),
      joins_frames_(joins_frames) {}

template <class T>
void Regions<T>::reserve(Method& method, BoxSize largest) {
  product_rows_ = method.reserve_per_worker<ProductRow>(largest.pixels());
  regions_ = method.reserve_per_worker<Region>(std::min(std::ssize(frames_.list), largest.d) *
                                               std::min(std::ssize(rows_.list), largest.h) *
                                               std::min(std::ssize(columns_.list), largest.w));
}

template <class T>
auto Regions<T>::list(const Call& call, int worker, const BoxOperands<T>& operands) const
    -> std::span<const Region> {
  const Box &box = operands.box, &source_box = operands.source_box;
  const Pixels<T> source = operands.source, result = operands.result, addend = operands.addend;
  const PanelStrides in_panel = operands.in_panel;
  const int64_t sources = operands.sources;
  Region* const regions = regions_.in(call, worker);
  Region* end = regions;
  ProductRow* rows = product_rows_.in(call, worker);
  const auto add = [&](const Span& frame, const Span& row, const Span& column) {
    const bool live = frame.taps > 0 && row.taps > 0 && column.taps > 0;
    const int64_t corner = (frame.source - source_box.d.begin) * source.d +
                           (row.source - source_box.h.begin) * source.h +
                           (column.source - source_box.w.begin) * source.w;
    const int64_t tap = frame.tap * in_panel.t + row.tap * in_panel.r + column.tap * in_panel.s;
    const ReductionLoop down{live ? row.taps : 0, rows_.source_tap_step * source.h,
                             rows_.tap_step * in_panel.r};
    const ReductionLoop across{column.taps, columns_.source_tap_step * source.w,
                               columns_.tap_step * in_panel.s};
    Region& region = *end++;
    region = {{.a = source.data + (live ? corner : 0),
               .b = operands.panel + (live ? tap : 0),
               .c = result.data,
               .rows = rows,
               .row_count = box.n.size() * frame.count * row.count * column.count,
               .columns = 0,
               .reduction = {down, across, {sources, 1, in_panel.c}},
               .accumulate = false},
              live ? frame.taps : 1};
    if (region.turns > 1 && joins_frames_ && across.a_step == sources &&
        across.b_step == sources * in_panel.c) {
      // A row of taps is one run, which leaves a loop for the frames.
      region.product.reduction[0] = {std::exchange(region.turns, 1),
                                     frames_.source_tap_step * source.d,
                                     frames_.tap_step * in_panel.t};
      region.product.reduction[1] = down;
      region.product.reduction[2].count *= column.taps;
    }
    for (int64_t n = 0; n < box.n.size(); ++n) {
      for (int64_t f = 0; f < frame.count; ++f) {
        const int64_t d = frame.first - box.d.begin + f * frames_.step;
        const ProductRow start{n * source.n + f * frames_.source_step * source.d,
                               n * result.n + d * result.d, n * addend.n + d * addend.d};
        for (int64_t i = 0; i < row.count; ++i) {
          const int64_t h = row.first - box.h.begin + i * rows_.step;
          for (int64_t j = 0; j < column.count; ++j) {
            const int64_t w = column.first - box.w.begin + j * columns_.step;
            *rows++ = {
                start.a + i * rows_.source_step * source.h + j * columns_.source_step * source.w,
                start.c + h * result.h + w * result.w, start.addend + h * addend.h + w * addend.w};
          }
        }
      }
    }
  };
  for_each_region(frames_, rows_, columns_, box, add);
  return {regions, end};
}

template class Regions<float>;
template class Regions<double>;

}  // namespace lamina::cpu
