// Max and average pooling.
#pragma once

#include <lamina/c/pool.h>

#include <lamina/cpp/height_width.hpp>
#include <lamina/cpp/plan.hpp>

namespace lamina {
inline namespace v1 {

struct PoolDesc {
  HeightWidth window = 1;
  std::optional<HeightWidth> stride{};  // the window, unless given
  HeightWidth padding = 0;
  std::optional<HeightWidth> pad_after{};  // where it differs from padding
  HeightWidth dilation = 1;
  lamina_pool_mode mode = LAMINA_POOL_MAX;
  lamina_rounding rounding = LAMINA_ROUND_FLOOR;
  lamina_pool_axes axes = LAMINA_POOL_IMAGE;
  lamina_pool_ties ties = LAMINA_TIES_FIRST;
  double lowest = 0;
  int32_t divisor = 0;
  bool divide_empty = false;

  lamina_pool_desc to_c() const {
    const HeightWidth step = stride.value_or(window);
    const HeightWidth after = pad_after.value_or(padding);
    return {sizeof(lamina_pool_desc),
            {window.height, window.width},
            {step.height, step.width},
            {padding.height, padding.width},
            {after.height, after.width},
            {dilation.height, dilation.width},
            mode,
            rounding,
            axes,
            ties,
            lowest,
            divisor,
            divide_empty ? 1 : 0,
            window.depth,
            step.depth,
            padding.depth,
            after.depth,
            dilation.depth};
  }
};

inline Shape pool_output_shape(const PoolDesc& desc, const Tensor& x) {
  const lamina_pool_desc c_desc = desc.to_c();
  Shape shape(x.shape().size());
  check(lamina_pool_output_shape(&c_desc, &x.view(), shape.data()));
  return shape;
}
inline Operation pool_forward(const PoolDesc& desc, const Tensor& x, const Tensor& y,
                              const OptionalTensor& indices = std::nullopt) {
  return {lamina_plan_pool_forward, desc.to_c(), x, y, indices};
}
inline Operation pool_backward(const PoolDesc& desc, const Tensor& dy,
                               const OptionalTensor& indices, const Tensor& dx) {
  return {lamina_plan_pool_backward, desc.to_c(), dy, indices, dx};
}
inline Operation pool_backward_by_value(const PoolDesc& desc, const Tensor& x, const Tensor& y,
                                        const Tensor& dy, const Tensor& dx) {
  return {lamina_plan_pool_backward_by_value, desc.to_c(), x, y, dy, dx};
}

}  // namespace v1
}  // namespace lamina
