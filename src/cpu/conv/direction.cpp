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
  const int64_t groups = std::min(conv.groups, ceil_div(size.c - 1, results()) + 1);
  return {size.n, reach(conv.rows, size.h), reach(conv.columns, size.w), groups * sources()};
}

}  // namespace lamina::cpu
