#include "cpu/conv/stencil.hpp"

#include "core/loop_nest.hpp"
#include "cpu/conv/methods.hpp"

namespace lamina::cpu {
namespace {

// Bounds the margins of zeros and the number of phases.
constexpr int64_t longest_stride = 8;
constexpr int64_t longest_span = 256;
constexpr int64_t bytes_worth_prefetching = 1 << 20;

}  // namespace

StencilPhases::StencilPhases(const Direction& direction)
    : rows(direction.backward() ? phases_of_inputs(direction.conv.rows)
                                : phases_of_outputs(direction.conv.rows)),
      columns(direction.backward() ? phases_of_inputs(direction.conv.columns)
                                   : phases_of_outputs(direction.conv.columns)),
      filter_taps_(direction.conv.taps()) {
  // A run takes every skip-th tap, in the order that moves down the source.
  const int64_t pace = rows.source_tap_step;
  const bool slides = rows.source_step % pace == 0;
  const int64_t skip = slides ? rows.source_step / pace : 1;
  const int64_t filter_row = direction.conv.columns.taps;
  tap_step_ = skip * rows.tap_step * filter_row;

  for (const Span& row : rows.list) {
    std::vector<TapRun>& runs = runs_.emplace_back();
    for (int64_t start = 0; start < std::min(row.taps, std::abs(skip)); ++start) {
      const int64_t chain = ceil_div(row.taps - start, std::abs(skip));
      const int64_t length = even_part(chain, slides ? longest_run : 1);
      for (int64_t done = 0; done < chain; done += length) {
        const int64_t r = (skip > 0 ? start : row.taps - 1 - start) + done * skip;
        runs.push_back(
            {r * pace, (row.tap + r * rows.tap_step) * filter_row, std::min(length, chain - done)});
      }
    }
  }
  for (const Span& column : columns.list) {
    std::vector<TapColumn>& taps = tap_columns_.emplace_back();
    for (int64_t s = 0; s < column.taps; ++s)
      taps.push_back({s * columns.source_tap_step, column.tap + s * columns.tap_step});
  }
}

void StencilPhases::deal_columns(int64_t plane_stride) {
  const int64_t planes = columns.source_step;
  for (std::vector<TapColumn>& taps : tap_columns_) {
    for (TapColumn& tap : taps)
      tap.source = tap.source % planes * plane_stride + tap.source / planes;
  }
}

Pieces pieces_of(const Call& call, const Operand& images, const Box& box) {
  if (ops::is_volume(images)) return {};
  const Dims& strides = images.strides;
  const bool gapless = box.h.size() == 1 || strides[2] == box.w.size() * strides[3];
  if (!gapless || images.bytes() < bytes_worth_prefetching) return {};
  const auto* data = static_cast<const char*>(place_in(call, images, offset_of(images, box)).data);
  const int64_t size = size_of(images.dtype);
  if (strides[1] == 1) return {data, box.size().pixels(), strides[3] * size, cache_line};
  if (strides[3] != 1) return {};
  const int64_t plane = box.h.size() * box.w.size() * size;
  if (box.c.size() > 1 && plane != strides[1] * size)
    return {data, box.c.size(), strides[1] * size, plane};
  if (box.n.size() > 1) return {data, box.n.size(), strides[0] * size, box.c.size() * plane};
  return {data, ceil_div(box.c.size() * plane, cache_line), cache_line, cache_line};
}

const char* stencil_refusal(const ops::Conv& conv) {
  if (conv.has_bias_per_position()) return "the bias differs between positions";
  for (const ops::Window& window : conv.windows()) {
    if (window.stride > longest_stride || window.span() > longest_span)
      return "the stride or the window is too long";
  }
  return nullptr;
}

double stencil_cycles(const ops::Conv& conv, Isa isa, double vectors) {
  const bool slides = conv.rows.stride % conv.rows.dilation == 0;
  const int64_t chains =
      slides ? std::min(conv.rows.taps, conv.rows.stride / conv.rows.dilation) : conv.rows.taps;
  const auto runs = static_cast<double>(conv.columns.taps *
                                        std::max(chains, ceil_div(conv.rows.taps, longest_run)));
  const double tile_fill = static_cast<double>(conv.rows.output) /
                           static_cast<double>(round_up(conv.rows.output, stencil_height));
  const double per_tap = isa == Isa::baseline ? 0.7 : 0.52;
  return vectors / tile_fill * (per_tap * static_cast<double>(conv.taps()) + 0.6 * runs);
}

bool has_finite_images(const Call& call, const ops::Conv& conv, Isa isa) {
  const Transfer<double> transfer(isa);
  std::array<double, 1024> values;
  for (Operand images : {conv.x, conv.y}) {
    static_cast<Layout&>(images) = simplify_loops({images})[0];
    const int axis = images.rank() - 1;
    Tiling runs(images.shape);
    runs.cut(axis, std::ssize(values));
    for (int64_t i = 0; i < runs.count(); ++i) {
      const Block run = runs[i].block_of(call, images, no_axis, axis);
      if (!transfer.all_finite(transfer.input(run, values.data()).data, run.columns)) return false;
    }
  }
  return true;
}

template <class T>
FlatFilter<T>::FlatFilter(Method& method, const Direction& direction, int64_t copies)
    : conv_(direction.conv),
      isa_(method.isa()),
      copies_(copies),
      shift_(conv_.epilogue().shift),
      bias_size_(shift_ ? round_up(shift_.shape[1], lanes_of<T>(method.isa())) : 0),
      weights_(method.reserve_shared<T>(conv_.w.count(), copies)),
      bias_(method.reserve_shared<T>(bias_size_)) {}

template <class T>
bool FlatFilter<T>::read(const Call& call) const {
  if (shift_) {
    std::fill_n(bias_.in(call), bias_size_, T{0});
    transfer_.read(place_in(call, shift_, 0), {{shift_.shape[1], shift_.strides[1], 1}},
                   bias_.in(call));
  }
  const ops::ConvFilterStrides strides = conv_.filter_strides();
  transfer_.read(place_in(call, conv_.w, 0),
                 {{conv_.y.shape[1], strides.k, conv_.group_inputs() * conv_.taps()},
                  {conv_.group_inputs(), strides.c, conv_.taps()},
                  {conv_.rows.taps, strides.r, conv_.columns.taps},
                  {conv_.columns.taps, strides.s, 1}},
                 weights(call));
  return transfer_.all_finite(weights(call), conv_.w.count());
}

template <class T>
bool FlatFilter<T>::add_up_and_write(const Call& call) const {
  for (int64_t copy = 1; copy < copies_; ++copy)
    transfer_.add(weights(call, copy), weights(call), conv_.w.count());
  if (!transfer_.all_finite(weights(call), conv_.w.count()) &&
      !has_finite_images(call, conv_, isa_))
    return false;
  const ops::ConvFilterStrides strides = conv_.filter_strides();
  transfer_.write(weights(call),
                  {{conv_.y.shape[1], strides.k, conv_.group_inputs() * conv_.taps()},
                   {conv_.group_inputs(), strides.c, conv_.taps()},
                   {conv_.rows.taps, strides.r, conv_.columns.taps},
                   {conv_.columns.taps, strides.s, 1}},
                  place_in(call, conv_.w, 0), scale_of(call));
  return true;
}

template class FlatFilter<float>;
template class FlatFilter<double>;

}  // namespace lamina::cpu
