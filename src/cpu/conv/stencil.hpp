// The taps and the filter of the planes method, and what it shares with the depthwise one.
#pragma once

#include "cpu/conv/direction.hpp"
#include "cpu/conv/spans.hpp"
#include "cpu/conv/stencil_kernel.hpp"

namespace lamina::cpu {

// The filter as runs of taps. A strided backward_data pass has several phases of rows and columns,
// each pair with its own taps; any other pass has one.
class StencilPhases {
 public:
  explicit StencilPhases(const Direction& direction);

  // Calls body(stencil, first row, first column) for each phase in a box of the result. The stencil
  // has its geometry, for a source that starts at the box given, and the caller adds the data.
  template <class T, class Body>
  void for_each(const Box& box, const Box& source, const Body& body) const {
    for (size_t i = 0; i < rows.list.size(); ++i) {
      const Span row = rows.within(rows.list[i], box.h);
      for (size_t j = 0; j < columns.list.size(); ++j) {
        const Span column = columns.within(columns.list[j], box.w);
        Stencil<T> stencil{};
        stencil.runs = runs_[i].data();
        stencil.run_count = std::ssize(runs_[i]);
        stencil.tap_columns = tap_columns_[j].data();
        stencil.tap_column_count = std::ssize(tap_columns_[j]);
        stencil.tap_step = tap_step_;
        stencil.filter_taps = filter_taps_;
        stencil.rows = {row.count, row.source - source.h.begin, rows.source_step, source.h.size()};
        stencil.columns = column.count;
        stencil.left = column.source - source.w.begin;
        if (row.count > 0 && column.count > 0)
          body(stencil, row.first - box.h.begin, column.first - box.w.begin);
      }
    }
  }

  // For a source whose columns are dealt into as many planes as the stride, this far apart.
  void deal_columns(int64_t plane_stride);

  Spans rows;
  Spans columns;

 private:
  // For each phase.
  std::vector<std::vector<TapRun>> runs_;
  std::vector<std::vector<TapColumn>> tap_columns_;
  int64_t tap_step_;
  int64_t filter_taps_;
};

// A box of a tensor, to prefetch. It is empty if the box's rows have gaps, or if the tensor is
// small enough to be in cache already.
Pieces pieces_of(const Call& call, const Operand& images, const Box& box);

// Why neither method applies, or null.
const char* stencil_refusal(const ops::Conv& conv);

// The cycles that the kernels need for this many vectors of the convolution's output and planes.
double stencil_cycles(const ops::Conv& conv, Isa isa, double vectors);

// Whether x and dy are finite. A filter gradient that is not has then merely overflowed, and
// stands: computing it again in another order would change the bits of its other elements.
bool has_finite_images(const Call& call, const ops::Conv& conv, Isa isa);

// The filter, or several partial sums of its gradient, packed (k, c, r, s) in the workspace, and
// the bias.
template <class T>
class FlatFilter {
 public:
  FlatFilter(Method& method, const Direction& direction, int64_t copies);

  T* weights(const Call& call, int64_t copy = 0) const {
    return weights_.in(call) + copy * conv_.w.count();
  }
  // Null when absent.
  const T* bias(const Call& call, int64_t channel) const {
    return shift_ ? bias_.in(call) + channel : nullptr;
  }

  // Fails when a weight is not finite.
  bool read(const Call& call) const;
  // Fails when a pixel that is not finite may have spoilt the sums.
  bool add_up_and_write(const Call& call) const;

 private:
  ops::Conv conv_;
  Isa isa_;
  Transfer<T> transfer_{isa_};
  int64_t copies_;
  Operand shift_;
  int64_t bias_size_;
  Scratch<T> weights_;
  Scratch<T> bias_;
};

}  // namespace lamina::cpu
