// The forward and backward_data passes as one job: a filter takes a source to a result.
#pragma once

#include "cpu/lib/images.hpp"
#include "ops/conv.hpp"

namespace lamina::cpu {

// The backward_filter pass counts as forward: its source is x, and dy stands where the result does.
class Direction {
 public:
  explicit Direction(const ops::Conv& conv) : conv(conv) {}

  bool backward() const { return conv.pass == ops::ConvPass::backward_data; }
  const Operand& source() const { return backward() ? conv.y : conv.x; }
  const Operand& result() const { return backward() ? conv.x : conv.y; }
  // Channels in each group.
  int64_t sources() const { return source().shape[1] / conv.groups; }
  int64_t results() const { return result().shape[1] / conv.groups; }

  // The box of the source that a box of the result depends on, and a bound on its size.
  Box source_of(const Box& box) const;
  BoxSize most_source_of(BoxSize size) const;
  int64_t most_source_channels(int64_t result_channels) const;
  // As box_of_pixels, but with several frames where they share their sources.
  BoxSize compact_box(BoxSize whole, int64_t pixels, int64_t row_unit) const;

  // The filter's strides along those channels, and from one group to the next.
  int64_t filter_source_stride() const { return conv.w.strides[backward() ? 2 : 3]; }
  int64_t filter_result_stride() const { return conv.w.strides[backward() ? 3 : 2]; }
  int64_t filter_group_stride() const { return conv.group_outputs() * conv.w.strides[2]; }

  ops::Conv conv;
};

// The cycles that a method which works channels-last spends moving x and y.
double image_moving_cycles(const ops::Conv& conv, Isa isa);

}  // namespace lamina::cpu
