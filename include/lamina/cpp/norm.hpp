// Batch, instance, group, layer and RMS normalisation.
#pragma once

#include <lamina/c/norm.h>

#include <lamina/cpp/plan.hpp>

namespace lamina {
inline namespace v1 {

struct NormDesc {
  lamina_norm_kind kind = LAMINA_BATCH_NORM;
  int32_t groups = 1;
  int32_t axes = 1;
  bool training = true;
  lamina_function activation = LAMINA_COPY;
  double activation_parameter = 0;
  double epsilon = 1e-5;
  double momentum = 0.1;

  lamina_norm_desc to_c() const {
    return {sizeof(lamina_norm_desc), kind,    groups,  axes, training ? 1 : 0, activation, 0,
            activation_parameter,     epsilon, momentum};
  }
};

// The optional tensors of each pass, to be named: {.scale = scale, .bias = bias}.
struct NormForwardTensors {
  OptionalTensor scale{}, bias{}, residual{}, moments{}, running_mean{}, running_variance{};
  OptionalTensor saved_mean{}, saved_inverse_std{}, mask{};
};
struct NormBackwardTensors {
  OptionalTensor scale{}, bias{}, mean{}, spread{}, residual{}, y{}, mask{}, sums{};
  OptionalTensor dscale{}, dbias{}, dresidual{};
};

inline Operation norm_forward(const NormDesc& desc, const Tensor& x, const Tensor& y,
                              const NormForwardTensors& more = {}) {
  return Operation(lamina_plan_norm_forward, desc.to_c(), x, more.scale, more.bias, more.residual,
                   more.moments, more.running_mean, more.running_variance, y, more.saved_mean,
                   more.saved_inverse_std, more.mask);
}
inline Operation norm_backward(const NormDesc& desc, const Tensor& x, const Tensor& dy,
                               const OptionalTensor& dx, const NormBackwardTensors& more = {}) {
  return Operation(lamina_plan_norm_backward, desc.to_c(), x, more.scale, more.bias, more.mean,
                   more.spread, more.residual, more.y, more.mask, more.sums, dy, dx, more.dscale,
                   more.dbias, more.dresidual);
}

}  // namespace v1
}  // namespace lamina
