#include "cpu/conv/panels.hpp"

#include <numeric>

namespace lamina::cpu {

template <class T>
Panels<T>::Panels(const Direction& direction, Isa isa, PanelOrder order, int64_t widest)
    : direction_(direction), transfer_(isa) {
  const auto kernels = kernels_for<ProductKernels<T>>(isa);
  const int64_t lanes = lanes_of<T>(isa);
  const int64_t results = round_up(direction.results(), lanes);
  width_ = results <= std::min(kernels.most_columns, widest)
               ? results
               : even_part(results, std::min(kernels.best_columns, widest), lanes);
  per_group_ = ceil_div(results, width_);
  channels_first_ =
      order == PanelOrder::like_filter && direction.filter_source_stride() == direction.conv.taps();
}

template <class T>
PanelStrides Panels<T>::strides(int64_t sources) const {
  const ops::Conv& conv = direction_.conv;
  const int64_t tap = channels_first_ ? width_ : sources * width_;
  return {conv.columns.taps * tap, tap, channels_first_ ? conv.taps() * width_ : width_,
          conv.taps_in_frame() * tap};
}

template <class T>
Panel Panels<T>::operator[](int64_t index) const {
  const int64_t group = index / per_group_;
  const int64_t first = group * direction_.results() + index % per_group_ * width_;
  return {group, {first, std::min(first + width_, (group + 1) * direction_.results())}};
}

template <class T>
int64_t Panels<T>::to_fill_bytes() const {
  const auto runs_of = [](int64_t channels) { return 8 / std::gcd<int64_t>(8, channels); };
  return direction_.conv.groups == 1 ? runs_of(width_) : per_group_ * runs_of(direction_.results());
}

template <class T>
Tiling Panels<T>::pieces(int64_t wanted) const {
  Tiling tiling({count(), direction_.sources()});
  tiling.cut(1, ceil_div(direction_.sources(), ceil_div(wanted, count())), 16);
  return tiling;
}

template <class T>
Place Panels<T>::origin(const Call& call, const Panel& panel, int64_t source) const {
  const int64_t first = panel.channels.begin - panel.group * direction_.results();
  return place_in(call, direction_.conv.w,
                  source * direction_.filter_source_stride() +
                      panel.group * direction_.filter_group_stride() +
                      first * direction_.filter_result_stride());
}

template <class T>
void Panels<T>::pack(const Call& call, const Panel& panel, Range sources, PanelStrides in_panel,
                     T* packed) const {
  const ops::Conv& conv = direction_.conv;
  // Spare lanes are never stored, but a stray subnormal in one would slow the product down.
  if (panel.channels.size() < width_) {
    const int64_t runs = channels_first_ ? 1 : conv.taps();
    for (int64_t run = 0; run < runs; ++run)
      std::fill_n(packed + run * in_panel.s, size(sources.size()) / runs, T{0});
  }
  transfer_.read(origin(call, panel, sources.begin),
                 {{conv.frames.taps, conv.filter_strides().t, in_panel.t},
                  {conv.rows.taps, conv.filter_strides().r, in_panel.r},
                  {conv.columns.taps, conv.filter_strides().s, in_panel.s},
                  {sources.size(), direction_.filter_source_stride(), in_panel.c},
                  {panel.channels.size(), direction_.filter_result_stride(), 1}},
                 packed);
}

template <class T>
void Panels<T>::unpack(const Call& call, const Panel& panel, Range sources, T* packed) const {
  const ops::Conv& conv = direction_.conv;
  const PanelStrides in_panel = strides(sources.size());
  transfer_.write(packed,
                  {{conv.frames.taps, conv.filter_strides().t, in_panel.t},
                   {conv.rows.taps, conv.filter_strides().r, in_panel.r},
                   {conv.columns.taps, conv.filter_strides().s, in_panel.s},
                   {sources.size(), direction_.filter_source_stride(), in_panel.c},
                   {panel.channels.size(), direction_.filter_result_stride(), 1}},
                  origin(call, panel, sources.begin), scale_of(call));
}

template class Panels<float>;
template class Panels<double>;

int64_t TapRows::list(int64_t height, int64_t width) {
  if (std::exchange(listed_, {height, width}) != std::pair(height, width)) {
    ProductRow* next = rows_;
    for (int64_t r = 0; r < height; ++r) {
      for (int64_t s = 0; s < width; ++s) {
        const ProductRow tap{r * in_x_.r + s * in_x_.s, r * in_panel_.r + s * in_panel_.s, 0};
        for (int64_t c = 0; c < channels_; ++c) *next++ = {tap.a + c, tap.c + c * in_panel_.c, 0};
      }
    }
  }
  return height * width * channels_;
}

double product_cycles(Isa isa, DType dtype, double rows, int64_t columns, double reduction,
                      double steps_per_call) {
  const int64_t vectors = ceil_div(columns * size_of(accumulator_of(dtype)), vector_bytes_of(isa));
  // With one vector in a row, loads set the pace. Without fused instructions, twice as many do.
  const double per_step =
      (vectors == 1 ? 0.65 : 0.5 * static_cast<double>(vectors)) * (isa == Isa::baseline ? 1.3 : 1);
  // As steps of the reduction. The baseline finishes a last vector that is not full row by row.
  const double tile_overhead =
      isa != Isa::baseline || columns * size_of(accumulator_of(dtype)) % vector_bytes_of(isa) == 0
          ? 10
          : 25;
  return rows * per_step * reduction * (1 + tile_overhead / std::max(steps_per_call, 1.0));
}

}  // namespace lamina::cpu
