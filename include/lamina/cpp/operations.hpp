// One function for each pass. Inputs come first, then outputs; lamina.h gives the formulas.
#pragma once

#include <lamina/cpp/plan.hpp>

namespace lamina {
inline namespace v1 {

// A value for each image axis; one number serves both.
struct HeightWidth {
  constexpr HeightWidth(int64_t both) : height(both), width(both) {}
  constexpr HeightWidth(int64_t height, int64_t width) : height(height), width(width) {}

  int64_t height;
  int64_t width;
};

// ---- Convolution and locally connected layers

struct ConvDesc {
  HeightWidth stride = 1;
  HeightWidth padding = 0;
  std::optional<HeightWidth> pad_after{};  // where it differs from padding
  HeightWidth dilation = 1;
  int64_t groups = 1;
  lamina_activation activation = LAMINA_ACTIVATION_NONE;
  bool allow_tf32 = false;

  lamina_conv_desc to_c() const {
    const HeightWidth after = pad_after.value_or(padding);
    return {sizeof(lamina_conv_desc),
            {stride.height, stride.width},
            {padding.height, padding.width},
            {after.height, after.width},
            {dilation.height, dilation.width},
            groups,
            activation,
            allow_tf32 ? 1 : 0};
  }
};

inline Shape conv_output_shape(const ConvDesc& desc, const Tensor& x, const Tensor& w) {
  const lamina_conv_desc c_desc = desc.to_c();
  Shape shape(4);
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

// ---- Pooling

struct PoolDesc {
  HeightWidth window = 1;
  std::optional<HeightWidth> stride{};  // the window, unless given
  HeightWidth padding = 0;
  std::optional<HeightWidth> pad_after{};  // where it differs from padding
  HeightWidth dilation = 1;
  lamina_pool_mode mode = LAMINA_POOL_MAX;
  lamina_rounding rounding = LAMINA_ROUND_FLOOR;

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
            rounding};
  }
};

inline Shape pool_output_shape(const PoolDesc& desc, const Tensor& x) {
  const lamina_pool_desc c_desc = desc.to_c();
  Shape shape(4);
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

// ---- Local response normalisation

struct LrnDesc {
  int64_t size = 5;
  double alpha = 1e-4;
  double beta = 0.75;
  double k = 1;
  lamina_lrn_window window = LAMINA_LRN_EXTRA_BELOW;

  lamina_lrn_desc to_c() const {
    return {sizeof(lamina_lrn_desc), size, alpha, beta, k, window, 0};
  }
};

inline Operation lrn_forward(const LrnDesc& desc, const Tensor& x, const Tensor& y,
                             const OptionalTensor& denominator = std::nullopt) {
  return {lamina_plan_lrn_forward, desc.to_c(), x, y, denominator};
}
inline Operation lrn_backward(const LrnDesc& desc, const Tensor& x,
                              const OptionalTensor& denominator, const Tensor& dy,
                              const Tensor& dx) {
  return {lamina_plan_lrn_backward, desc.to_c(), x, denominator, dy, dx};
}

// ---- Softmax and its loss

struct SoftmaxDesc {
  int32_t axis = -1;
  bool log = false;

  lamina_softmax_desc to_c() const { return {sizeof(lamina_softmax_desc), axis, log ? 1 : 0}; }
};

inline Operation softmax_forward(const SoftmaxDesc& desc, const Tensor& x, const Tensor& y) {
  return {lamina_plan_softmax_forward, desc.to_c(), x, y};
}
inline Operation softmax_backward(const SoftmaxDesc& desc, const Tensor& y, const Tensor& dy,
                                  const Tensor& dx) {
  return {lamina_plan_softmax_backward, desc.to_c(), y, dy, dx};
}

struct NllLossDesc {
  int64_t ignore_label = -100;

  lamina_nll_loss_desc to_c() const { return {sizeof(lamina_nll_loss_desc), ignore_label}; }
};

inline Operation nll_loss_forward(const NllLossDesc& desc, const Tensor& x, const Tensor& labels,
                                  const Tensor& loss) {
  return {lamina_plan_nll_loss_forward, desc.to_c(), x, labels, loss};
}
inline Operation nll_loss_backward(const NllLossDesc& desc, const Tensor& labels,
                                   const OptionalTensor& dloss, const Tensor& dx) {
  return {lamina_plan_nll_loss_backward, desc.to_c(), labels, dloss, dx};
}

// ---- Element-wise functions and reductions

struct ElementwiseDesc {
  lamina_function function = LAMINA_COPY;
  double scalar = 0;

  lamina_elementwise_desc to_c() const {
    return {sizeof(lamina_elementwise_desc), function, 0, {scalar, 0}};
  }
};

// inputs holds as many tensors as the function takes.
inline Operation elementwise(const ElementwiseDesc& desc,
                             const std::array<OptionalTensor, 3>& inputs, const Tensor& y) {
  return {lamina_plan_elementwise, desc.to_c(), inputs[0], inputs[1], inputs[2], y};
}
inline Operation fill(double value, const Tensor& y) {
  return elementwise({LAMINA_FILL, value}, {}, y);
}
inline Operation copy(const Tensor& x, const Tensor& y) {
  return elementwise({LAMINA_COPY}, {x}, y);
}
inline Operation relu_forward(const Tensor& x, const Tensor& y) {
  return elementwise({LAMINA_RELU}, {x}, y);
}
inline Operation relu_backward(const Tensor& y, const Tensor& dy, const Tensor& dx) {
  return elementwise({LAMINA_RELU_BACKWARD}, {dy, y}, dx);
}

// Sums x over the axes that y broadcasts along.
inline Operation sum(const Tensor& x, const Tensor& y) {
  return {lamina_plan_reduce, lamina_reduce_desc LAMINA_REDUCE_DESC_INIT, x, y};
}

}  // namespace v1
}  // namespace lamina
