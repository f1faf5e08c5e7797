// Element-wise layers and softmax.
#include "nn/type.hpp"
#include "runtime/arithmetic.hpp"
#include "runtime/boundary.hpp"

using namespace lamina::compat;

namespace {

// add_steps(call, y) writes the result, which is shaped like `model`. In place, it overwrites
// `source` instead, and the result becomes a view of that.
template <class AddSteps>
void maybe_in_place(LayerState* state, const Tensor& source, const Tensor& result,
                    const Tensor& model, bool inplace, const AddSteps& add_steps) {
  Call call(state_of(state));
  add_steps(call, inplace ? call.view(source) : call.resized(result, model.shape()));
  call.run();
  if (inplace) result.set(source);
}

void activate(LayerState* state, lamina_function function, double scalar, LayerTensor* input,
              LayerTensor* output, bool inplace) {
  const Tensor x = NAMED(input);
  maybe_in_place(state, x, NAMED(output), x, inplace,
                 [&](Call& call, const View& y) { call.map(function, scalar, {call.view(x)}, y); });
}

// forward is the tensor of the forward pass that function reads.
void map_gradient(LayerState* state, lamina_function function, double scalar, const Tensor& forward,
                  LayerTensor* gradOutput, LayerTensor* gradInput, bool inplace = false) {
  const Tensor dy = NAMED(gradOutput);
  maybe_in_place(state, dy, NAMED(gradInput), forward, inplace, [&](Call& call, const View& dx) {
    call.map(function, scalar, {call.view(dy), call.view(forward)}, dx);
  });
}

// y = otherwise where x <= threshold, and else values. For ReLU, that is one step.
void gate(Call& call, const View& values, View x, float threshold, float otherwise, const View& y) {
  if (threshold != 0 && x.count() > 0) {
    const View excess = call.temporary(x.dtype, x.shape);
    call.map(LAMINA_SUBTRACT, threshold, {x}, excess);
    x = excess;
  }
  if (otherwise == 0 || x.count() == 0) return call.map(LAMINA_RELU_BACKWARD, {}, {values, x}, y);
  const View is_below = call.temporary(x.dtype, x.shape);
  call.map(LAMINA_FILL, 1.0, {}, is_below);
  call.map(LAMINA_RELU_BACKWARD, {}, {is_below, x}, is_below, {.alpha = -1, .beta = 1});
  call.map(LAMINA_MASKED_FILL, otherwise, {values, is_below}, y);
}

lamina_softmax_desc softmax_of(const Tensor& tensor, bool log) {
  const int rank = tensor.rank();
  require_argument(2, rank >= 1 && rank <= 4, tensor.name(), ": 1D, 2D, 3D or 4D tensor expected");
  return {sizeof(lamina_softmax_desc), rank % 2 == 0 ? 1 : 0, log ? 1 : 0};
}

void softmax_forward(LayerState* state, bool log, LayerTensor* input, LayerTensor* output) {
  Call call(state_of(state));
  const lamina_softmax_desc desc = softmax_of(NAMED(input), log);
  const View x = call.view(NAMED(input));
  call.add(lamina_plan_softmax_forward, desc, {}, x,
           in_place(call.resized(NAMED(output), x.shape)));
  call.run();
}

void softmax_backward(LayerState* state, bool log, LayerTensor* output, LayerTensor* gradOutput,
                      LayerTensor* gradInput) {
  Call call(state_of(state));
  const lamina_softmax_desc desc = softmax_of(NAMED(output), log);
  const View y = call.view(NAMED(output));
  call.add(lamina_plan_softmax_backward, desc, {}, y, call.view(NAMED(gradOutput), y.shape),
           in_place(call.resized(NAMED(gradInput), y.shape)));
  call.run();
}

}  // namespace

void THNN_(Abs_updateOutput)(LayerState* state, LayerTensor* input, LayerTensor* output) {
  guarded([&] { map(state_of(state), LAMINA_ABS, NAMED(output), {NAMED(input)}); });
}

void THNN_(Abs_updateGradInput)(LayerState* state, LayerTensor* input, LayerTensor* gradOutput,
                                LayerTensor* gradInput) {
  guarded(
      [&] { map_gradient(state, LAMINA_ABS_BACKWARD, 1, NAMED(input), gradOutput, gradInput); });
}

void THNN_(Tanh_updateOutput)(LayerState* state, LayerTensor* input, LayerTensor* output) {
  guarded([&] { map(state_of(state), LAMINA_TANH, NAMED(output), {NAMED(input)}); });
}

void THNN_(Tanh_updateGradInput)(LayerState* state, LayerTensor* /*input*/, LayerTensor* gradOutput,
                                 LayerTensor* gradInput, LayerTensor* output) {
  guarded(
      [&] { map_gradient(state, LAMINA_TANH_BACKWARD, 0, NAMED(output), gradOutput, gradInput); });
}

void THNN_(Sigmoid_updateOutput)(LayerState* state, LayerTensor* input, LayerTensor* output) {
  guarded([&] { map(state_of(state), LAMINA_SIGMOID, NAMED(output), {NAMED(input)}); });
}

void THNN_(Sigmoid_updateGradInput)(LayerState* state, LayerTensor* input, LayerTensor* gradOutput,
                                    LayerTensor* gradInput, LayerTensor* /*output*/) {
  guarded([&] {
    map_gradient(state, LAMINA_BACKWARD + LAMINA_SIGMOID, 0, NAMED(input), gradOutput, gradInput);
  });
}

void THNN_(ELU_updateOutput)(LayerState* state, LayerTensor* input, LayerTensor* output,
                             float alpha, bool inplace) {
  guarded([&] { activate(state, LAMINA_ELU, alpha, input, output, inplace); });
}

void THNN_(ELU_updateGradInput)(LayerState* state, LayerTensor* /*input*/, LayerTensor* gradOutput,
                                LayerTensor* gradInput, LayerTensor* output, float alpha,
                                bool inplace) {
  guarded([&] {
    map_gradient(state, LAMINA_ELU_BACKWARD_FROM_OUTPUT, alpha, NAMED(output), gradOutput,
                 gradInput, inplace);
  });
}

void THNN_(LeakyReLU_updateOutput)(LayerState* state, LayerTensor* input, LayerTensor* output,
                                   float negval, bool inplace) {
  guarded([&] { activate(state, LAMINA_LEAKY_RELU, negval, input, output, inplace); });
}

void THNN_(LeakyReLU_updateGradInput)(LayerState* state, LayerTensor* input,
                                      LayerTensor* gradOutput, LayerTensor* gradInput, float negval,
                                      bool inplace) {
  guarded([&] {
    map_gradient(state, LAMINA_BACKWARD + LAMINA_LEAKY_RELU, negval, NAMED(input), gradOutput,
                 gradInput, inplace);
  });
}

void THNN_(Threshold_updateOutput)(LayerState* state, LayerTensor* input, LayerTensor* output,
                                   float threshold, float val, bool inplace) {
  guarded([&] {
    const Tensor x = NAMED(input);
    maybe_in_place(state, x, NAMED(output), x, inplace, [&](Call& call, const View& y) {
      gate(call, call.view(x), call.view(x), threshold, val, y);
    });
  });
}

void THNN_(Threshold_updateGradInput)(LayerState* state, LayerTensor* input,
                                      LayerTensor* gradOutput, LayerTensor* gradInput,
                                      float threshold, float /*val*/, bool inplace) {
  guarded([&] {
    const Tensor x = NAMED(input);
    const Tensor dy = NAMED(gradOutput);
    maybe_in_place(state, dy, NAMED(gradInput), x, inplace, [&](Call& call, const View& dx) {
      gate(call, call.view(dy), call.view(x), threshold, 0, dx);
    });
  });
}

void THNN_(SoftMax_updateOutput)(LayerState* state, LayerTensor* input, LayerTensor* output) {
  guarded([&] { softmax_forward(state, false, input, output); });
}

void THNN_(SoftMax_updateGradInput)(LayerState* state, LayerTensor* /*input*/,
                                    LayerTensor* gradOutput, LayerTensor* gradInput,
                                    LayerTensor* output) {
  guarded([&] { softmax_backward(state, false, output, gradOutput, gradInput); });
}

void THNN_(LogSoftMax_updateOutput)(LayerState* state, LayerTensor* input, LayerTensor* output) {
  guarded([&] { softmax_forward(state, true, input, output); });
}

void THNN_(LogSoftMax_updateGradInput)(LayerState* state, LayerTensor* /*input*/,
                                       LayerTensor* gradOutput, LayerTensor* gradInput,
                                       LayerTensor* output) {
  guarded([&] { softmax_backward(state, true, output, gradOutput, gradInput); });
}
