// Convolutions and linear layers, fused with the work that follows them in a network.
#pragma once

#include <lamina/c/fused_conv.h>

#include <lamina/cpp/height_width.hpp>
#include <lamina/cpp/plan.hpp>

namespace lamina {
inline namespace v1 {

struct FusedConvDesc {
  HeightWidth stride = 1;
  HeightWidth padding = 0;
  std::optional<HeightWidth> pad_after{};  // where it differs from padding
  HeightWidth dilation = 1;
  int64_t groups = 1;
  lamina_function activation = LAMINA_COPY;
  double activation_parameter = 0;
  bool allow_tf32 = false;
  bool constant_filter = false;
  bool allow_winograd = false;

  lamina_fused_conv_desc to_c() const {
    const HeightWidth after = pad_after.value_or(padding);
    return {sizeof(lamina_fused_conv_desc),
            {stride.height, stride.width},
            {padding.height, padding.width},
            {after.height, after.width},
            {dilation.height, dilation.width},
            groups,
            activation,
            allow_tf32 ? 1 : 0,
            activation_parameter,
            constant_filter ? 1 : 0,
            allow_winograd ? 1 : 0,
            stride.depth,
            padding.depth,
            after.depth,
            dilation.depth};
  }
};

struct LinearDesc {
  lamina_function activation = LAMINA_COPY;
  double activation_parameter = 0;
  bool allow_tf32 = false;
  bool constant_filter = false;

  lamina_linear_desc to_c() const {
    return {sizeof(lamina_linear_desc), activation, allow_tf32 ? 1 : 0, activation_parameter,
            constant_filter ? 1 : 0};
  }
};

// The optional tensors of a forward pass. The last two are outputs.
struct ForwardFusion {
  OptionalTensor scale{}, shift{}, residual{};
  OptionalTensor saved{}, moments{};

  template <class Planner, class Descriptor>
  Operation around(Planner planner, const Descriptor& desc, const Tensor& x, const Tensor& w,
                   const Tensor& y) const {
    return {planner, desc.to_c(), x, w, scale, shift, residual, y, saved, moments};
  }
};

// The optional tensors of backward_data. The last is an output.
struct BackwardFusion {
  OptionalTensor other{}, saved{};
  OptionalTensor norm_x{}, mean{}, inverse_std{}, norm_scale{}, norm_bias{};
  OptionalTensor sums{};

  template <class Planner, class Descriptor>
  Operation around(Planner planner, const Descriptor& desc, const Tensor& dy, const Tensor& w,
                   const Tensor& dx) const {
    return {planner, desc.to_c(), dy,         w,         other, saved, norm_x,
            mean,    inverse_std, norm_scale, norm_bias, dx,    sums};
  }
};

inline Operation fused_conv_forward(const FusedConvDesc& desc, const Tensor& x, const Tensor& w,
                                    const Tensor& y, const ForwardFusion& fusion = {}) {
  return fusion.around(lamina_plan_fused_conv_forward, desc, x, w, y);
}
inline Operation fused_conv_backward_data(const FusedConvDesc& desc, const Tensor& dy,
                                          const Tensor& w, const Tensor& dx,
                                          const BackwardFusion& fusion = {}) {
  return fusion.around(lamina_plan_fused_conv_backward_data, desc, dy, w, dx);
}
inline Operation fused_conv_transposed_forward(const FusedConvDesc& desc, const Tensor& x,
                                               const Tensor& w, const Tensor& y,
                                               const ForwardFusion& fusion = {}) {
  return fusion.around(lamina_plan_fused_conv_transposed_forward, desc, x, w, y);
}
inline Operation fused_conv_transposed_backward_data(const FusedConvDesc& desc, const Tensor& dy,
                                                     const Tensor& w, const Tensor& dx,
                                                     const BackwardFusion& fusion = {}) {
  return fusion.around(lamina_plan_fused_conv_transposed_backward_data, desc, dy, w, dx);
}
inline Operation linear_forward(const LinearDesc& desc, const Tensor& x, const Tensor& w,
                                const Tensor& y, const ForwardFusion& fusion = {}) {
  return fusion.around(lamina_plan_linear_forward, desc, x, w, y);
}
inline Operation linear_backward_data(const LinearDesc& desc, const Tensor& dy, const Tensor& w,
                                      const Tensor& dx, const BackwardFusion& fusion = {}) {
  return fusion.around(lamina_plan_linear_backward_data, desc, dy, w, dx);
}
inline Operation linear_backward_filter(const LinearDesc& desc, const Tensor& x, const Tensor& dy,
                                        const Tensor& dw) {
  return {lamina_plan_linear_backward_filter, desc.to_c(), x, dy, dw};
}

}  // namespace v1
}  // namespace lamina
