// Convolution of images and volumes, and locally connected layers.
#pragma once

#include <lamina/c/conv.h>

#include <lamina/cpp/height_width.hpp>
#include <lamina/cpp/plan.hpp>

namespace lamina {
inline namespace v1 {

struct ConvDesc {
  HeightWidth stride = 1;
  HeightWidth padding = 0;
  std::optional<HeightWidth> pad_after{};  // where it differs from padding
  HeightWidth dilation = 1;
  int64_t groups = 1;
  lamina_activation activation = LAMINA_ACTIVATION_NONE;
  bool allow_tf32 = false;
  HeightWidth filter_tile = 0;
  bool constant_filter = false;
  bool allow_winograd = false;

  lamina_conv_desc to_c() const {
    const HeightWidth after = pad_after.value_or(padding);
    return {sizeof(lamina_conv_desc),
            {stride.height, stride.width},
            {padding.height, padding.width},
            {after.height, after.width},
            {dilation.height, dilation.width},
            groups,
            activation,
            allow_tf32 ? 1 : 0,
            {filter_tile.height, filter_tile.width},
            constant_filter ? 1 : 0,
            allow_winograd ? 1 : 0,
            stride.depth,
            padding.depth,
            after.depth,
            dilation.depth};
  }
};

inline Shape conv_output_shape(const ConvDesc& desc, const Tensor& x, const Tensor& w) {
  const lamina_conv_desc c_desc = desc.to_c();
  Shape shape(x.rank());
  check(lamina_conv_output_shape(&c_desc, &x.view(), &w.view(), shape.data()));
  return shape;
}
inline Operation conv_forward(const ConvDesc& desc, const Tensor& x, const Tensor& w,
                              const OptionalTensor& bias, const Tensor& y) {
  return {lamina_plan_conv_forward, desc.to_c(), x, w, bias, y};
}
inline Operation conv_backward_data(const ConvDesc& desc, const Tensor& dy, const Tensor& w,
                                    const OptionalTensor& bias, const Tensor& dx) {
  return {lamina_plan_conv_backward_data, desc.to_c(), dy, w, bias, dx};
}
inline Operation conv_backward_filter(const ConvDesc& desc, const Tensor& x, const Tensor& dy,
                                      const Tensor& dw) {
  return {lamina_plan_conv_backward_filter, desc.to_c(), x, dy, dw};
}

}  // namespace v1
}  // namespace lamina
