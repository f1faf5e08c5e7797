#include "cpu/conv/direction.hpp"

namespace lamina::cpu {

Box Direction::source_of(const Box& box) const {
  const auto reach = backward() ? outputs_of : inputs_of;
  return {box.n,
          reach(conv.rows, box.h),
          reach(conv.columns, box.w),
          {box.c.begin / results() * sources(), ceil_div(box.c.end, results()) * sources()},
          reach(conv.frames, box.d)};
}

BoxSize Direction::most_source_of(BoxSize size) const {
  const auto reach = backward() ? most_outputs_of : most_inputs_of;
  return {size.n, reach(conv.rows, size.h), reach(conv.columns, size.w),
          most_source_channels(size.c), reach(conv.frames, size.d)};
}

BoxSize Direction::compact_box(BoxSize whole, int64_t pixels, int64_t row_unit) const {
  const int64_t frames = even_part(whole.d, pixels >= 1024 ? 4 : 2);
  if (conv.frames.span() <= conv.frames.stride || frames * whole.h * whole.w <= pixels)
    return box_of_pixels(whole, pixels, whole.c, row_unit);
  BoxSize box = box_of_pixels({1, whole.h, whole.w, whole.c}, pixels / frames, whole.c, 4);
  box.d = frames;
  return box;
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
