// SpatialCrossMapLRN, for any type.
#pragma once

#include "nn/images.hpp"

namespace lamina::compat {

inline lamina_lrn_desc describe_lrn(int size, Scalar alpha, Scalar beta, Scalar k) {
  require_positive("size", size);
  return {sizeof(lamina_lrn_desc), size, alpha.real, beta.real, k.real, LAMINA_LRN_EXTRA_ABOVE, 0};
}

inline void lrn_forward(State& state, const lamina_lrn_desc& desc, const Tensor& input,
                        const Tensor& output, const Tensor& scale) {
  Call call(state);
  const Images x(call, input);
  const auto result = [&](const Tensor& tensor) {
    return as_batch(call.resized(tensor, x.shape()));
  };
  call.add(lamina_plan_lrn_forward, desc, {}, x.batch(), written(result(output)),
           written(result(scale)));
  call.run();
}

inline void lrn_backward(State& state, const lamina_lrn_desc& desc, const Tensor& input,
                         const Tensor& output, const Tensor& scale, const Tensor& gradOutput,
                         const Tensor& gradInput) {
  Call call(state);
  const Images x(call, input);
  const auto given = [&](const Tensor& tensor) { return as_batch(call.view(tensor, x.shape())); };
  call.add(lamina_plan_lrn_backward_from_output, desc, {}, x.batch(), given(output), given(scale),
           given(gradOutput), written(as_batch(call.resized(gradInput, x.shape()))));
  call.run();
}

}  // namespace lamina::compat
