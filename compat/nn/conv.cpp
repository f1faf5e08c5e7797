// SpatialConvolutionMM.
#include "nn/window.hpp"
#include "runtime/arithmetic.hpp"

using namespace lamina::compat;
using namespace lamina::compat::nn;

namespace {

// What the passes share. weights and biases are the parameters, or their gradients.
struct Convolution {
  Convolution(const Call& call, const Window& window, LayerTensor* input, const Tensor& weights,
              LayerTensor* biases, const char* biases_name)
      : x(call, NAMED(input)), w(call.view(weights)) {
    const auto [rows, columns] = window.size;
    const Dims filter{x.channels(), rows, columns};
    require_argument(4, w.rank() == 2 || w.rank() == 4, weights.name(),
                     ": 2D or 4D tensor expected, got the size ", w.shape);
    if (w.rank() == 2 && w.shape[1] == filter.product(0, 3)) w = w.split(1, filter);
    require_argument(4, w.rank() == 4 && Dims(w.shape.begin() + 1, 3) == filter, weights.name(),
                     ": the size ", w.shape, " does not hold filters of ", filter,
                     ", the input's planes by kH by kW");
    bias = optional_vector(call, biases, biases_name, w.shape[0]);
    y_shape = Window::output_shape(x, w.shape[0], window.count(0, x.height()),
                                   window.count(1, x.width()));
    window.describe(desc);
  }

  Images x;
  View w;
  std::optional<View> bias;
  Dims y_shape;
  lamina_conv_desc desc = default_conv_desc();
};

}  // namespace

void THNN_(SpatialConvolutionMM_updateOutput)(LayerState* state, LayerTensor* input,
                                              LayerTensor* output, LayerTensor* weight,
                                              LayerTensor* bias, LayerTensor* /*columns*/,
                                              LayerTensor* /*ones*/, int kW, int kH, int dW, int dH,
                                              int padW, int padH) {
  guarded([&] {
    Call call(state_of(state));
    const Convolution layer(call, {kW, kH, dW, dH, padW, padH}, input, NAMED(weight), bias, "bias");
    call.add(lamina_plan_conv_forward, layer.desc, {}, layer.x.batch(), layer.w,
             if_present(layer.bias), written(as_batch(call.resized(NAMED(output), layer.y_shape))));
    call.run();
  });
}

void THNN_(SpatialConvolutionMM_updateGradInput)(LayerState* state, LayerTensor* input,
                                                 LayerTensor* gradOutput, LayerTensor* gradInput,
                                                 LayerTensor* weight, LayerTensor* bias,
                                                 LayerTensor* /*columns*/, LayerTensor* /*ones*/,
                                                 int kW, int kH, int dW, int dH, int padW,
                                                 int padH) {
  guarded([&] {
    Call call(state_of(state));
    const Convolution layer(call, {kW, kH, dW, dH, padW, padH}, input, NAMED(weight), bias, "bias");
    call.add(lamina_plan_conv_backward_data, layer.desc, {},
             as_batch(call.view(NAMED(gradOutput), layer.y_shape)), layer.w, nullptr,
             written(as_batch(call.resized(NAMED(gradInput), layer.x.shape()))));
    call.run();
  });
}

void THNN_(SpatialConvolutionMM_accGradParameters)(LayerState* state, LayerTensor* input,
                                                   LayerTensor* gradOutput, LayerTensor* gradWeight,
                                                   LayerTensor* gradBias, LayerTensor* /*columns*/,
                                                   LayerTensor* /*ones*/, int kW, int kH, int dW,
                                                   int dH, int padW, int padH, float scale) {
  guarded([&] {
    Call call(state_of(state));
    const Convolution layer(call, {kW, kH, dW, dH, padW, padH}, input, NAMED(gradWeight), gradBias,
                            "gradBias");
    const View dy = as_batch(call.view(NAMED(gradOutput), layer.y_shape));
    const Scaling accumulate{scale, 1};
    call.add(lamina_plan_conv_backward_filter, layer.desc, accumulate, layer.x.batch(), dy,
             written(layer.w));
    if (layer.bias) {
      call.add(lamina_plan_reduce, summation, accumulate, dy,
               written(layer.bias->with_unit_axis(1).with_unit_axis(1)));
    }
    call.run();
  });
}
