// Nearest and linear resizing of images and volumes.
#pragma once

#include <lamina/c/resize.h>

#include <lamina/cpp/plan.hpp>

namespace lamina {
inline namespace v1 {

struct ResizeDesc {
  lamina_resize_mode mode = LAMINA_RESIZE_NEAREST;
  lamina_resize_grid grid = LAMINA_GRID_DEFAULT;
  std::array<double, 2> step{};
  double depth_step = 0;

  lamina_resize_desc to_c() const {
    return {sizeof(lamina_resize_desc), mode, grid, {step[0], step[1]}, depth_step};
  }
};

inline Operation resize_forward(const ResizeDesc& desc, const Tensor& x, const Tensor& y) {
  return {lamina_plan_resize_forward, desc.to_c(), x, y};
}
inline Operation resize_backward(const ResizeDesc& desc, const Tensor& dy, const Tensor& dx) {
  return {lamina_plan_resize_backward, desc.to_c(), dy, dx};
}

}  // namespace v1
}  // namespace lamina
