// Element-wise functions.
#pragma once

#include <lamina/c/elementwise.h>

#include <lamina/cpp/plan.hpp>

namespace lamina {
inline namespace v1 {

struct ElementwiseDesc {
  lamina_function function = LAMINA_COPY;
  double scalar = 0;
  double scalar_imag = 0;

  lamina_elementwise_desc to_c() const {
    return {sizeof(lamina_elementwise_desc), function, 0, {scalar, scalar_imag}};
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
// For any of LAMINA_EACH_ACTIVATION. Its parameter is the descriptor's scalar.
inline Operation activation_forward(const ElementwiseDesc& desc, const Tensor& x, const Tensor& y) {
  return elementwise(desc, {x}, y);
}
inline Operation activation_backward(const ElementwiseDesc& desc, const Tensor& x, const Tensor& dy,
                                     const Tensor& dx) {
  return elementwise({LAMINA_BACKWARD + desc.function, desc.scalar}, {dy, x}, dx);
}
inline Operation relu_forward(const Tensor& x, const Tensor& y) {
  return elementwise({LAMINA_RELU}, {x}, y);
}
inline Operation relu_backward(const Tensor& y, const Tensor& dy, const Tensor& dx) {
  return elementwise({LAMINA_RELU_BACKWARD}, {dy, y}, dx);
}
inline Operation elu_forward(double alpha, const Tensor& x, const Tensor& y) {
  return elementwise({LAMINA_ELU, alpha}, {x}, y);
}
inline Operation elu_backward(double alpha, const Tensor& x, const Tensor& dy, const Tensor& dx) {
  return elementwise({LAMINA_ELU_BACKWARD, alpha}, {dy, x}, dx);
}
inline Operation tanh_forward(const Tensor& x, const Tensor& y) {
  return elementwise({LAMINA_TANH}, {x}, y);
}
inline Operation tanh_backward(const Tensor& y, const Tensor& dy, const Tensor& dx) {
  return elementwise({LAMINA_TANH_BACKWARD}, {dy, y}, dx);
}
inline Operation abs_forward(const Tensor& x, const Tensor& y) {
  return elementwise({LAMINA_ABS}, {x}, y);
}
inline Operation abs_backward(const Tensor& x, const Tensor& dy, const Tensor& dx) {
  return elementwise({LAMINA_ABS_BACKWARD}, {dy, x}, dx);
}

}  // namespace v1
}  // namespace lamina
