#include "cpu/conv/direction.hpp"

namespace lamina::cpu {

Box Direction::source_of(const Box& box) const {
  const auto reach = backward() ? outputs_of : inputs_of;
  return {box.n,
          reach(conv.rows, box.h),
          reach(conv.columns, box.w),
          {box.c.begin / results() * sources(), ceil_div(box.c.end, results()) * sources()}};
}

BoxSize Direction::most_source_of(BoxSize size) const {
  const auto reach = backward() ? most_outputs_of : most_inputs_of;
  return {size.n, reach(conv.rows, size.h), reach(conv.columns, size.w),
          most_source_channels(size.c)};
}

int64_t Direction::most_source_channels(int64_t result_channels) const {
  return std::min(conv.groups, ceil_div(result_channels - 1, results()) + 1) * sources();
}

double image_moving_cycles(const ops::Conv& conv, Isa isa) {
  const auto moving = [&](const Operand& images) {
    const bool transposed = images.shape[1] > 1 && images.strides[1] != 1;
    return streaming_cycles(isa, images.bytes()) * (transposed ? 2 : 0.8);
  };
  return moving(conv.x) + moving(conv.y);
}

}  // namespace lamina::cpu
