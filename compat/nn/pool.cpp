// Pooling and upsampling.
#include <cfloat>

#include "nn/window.hpp"

using namespace lamina::compat;
using namespace lamina::compat::nn;

namespace {

struct Pooling {
  Pooling(const Call& call, lamina_pool_mode mode, const Window& window, bool ceil_mode,
          LayerTensor* input)
      : x(call, NAMED(input)) {
    const auto [pad_rows, pad_columns] = window.padding;
    require(pad_rows <= window.size[0] / 2 && pad_columns <= window.size[1] / 2,
            "padW, padH: pad should be smaller than half of kernel size, got ", pad_columns, ", ",
            pad_rows);
    const bool padded = pad_rows != 0 || pad_columns != 0;
    const auto count = [&](int axis, long size) {
      const long windows = window.count(axis, size, ceil_mode);
      // Without any padding, Torch7 keeps a last window that starts past the image.
      const bool drops_last =
          padded && (windows - 1) * window.stride[axis] >= size + window.padding[axis];
      return drops_last ? windows - 1 : windows;
    };
    y_shape = Window::output_shape(x, x.channels(), count(0, x.height()), count(1, x.width()));
    window.describe(desc);
    std::ranges::copy(window.size, desc.window);
    desc.mode = mode;
    desc.rounding = LAMINA_ROUND_EXPLICIT;
    desc.lowest = -FLT_MAX;
    desc.divide_empty = 1;
  }

  Dims indices_shape() const {
    Dims shape = y_shape;
    if (shape.rank() == 3) shape.insert(0, 1);
    return shape;
  }

  void forward(Call& call, LayerTensor* output, Operand indices) const {
    call.add(lamina_plan_pool_forward, desc, {}, x.batch(),
             written(as_batch(call.resized(NAMED(output), y_shape))), indices);
    call.run();
  }

  void backward(Call& call, LayerTensor* gradOutput, Operand indices,
                LayerTensor* gradInput) const {
    call.add(lamina_plan_pool_backward, desc, {}, as_batch(call.view(NAMED(gradOutput), y_shape)),
             indices, written(as_batch(call.resized(NAMED(gradInput), x.shape()))));
    call.run();
  }

  Images x;
  Dims y_shape;
  lamina_pool_desc desc = LAMINA_POOL_DESC_INIT;
};

lamina_pool_mode average(bool count_include_pad) {
  return count_include_pad ? LAMINA_POOL_AVERAGE : LAMINA_POOL_AVERAGE_UNPADDED;
}

// The centre of an output pixel is never near the edge of an input pixel, however step rounds.
constexpr lamina_resize_desc nearest{
    sizeof nearest, LAMINA_RESIZE_NEAREST, LAMINA_GRID_EXACT, {}, 0};

Dims upsampled_shape(const Images& x, int scale_factor) {
  require_positive("scale_factor", scale_factor);
  return x.shape_with(x.channels(), Dims{x.height(), scale_factor}.product(0, 2),
                      Dims{x.width(), scale_factor}.product(0, 2));
}

}  // namespace

void THNN_(SpatialAveragePooling_updateOutput)(LayerState* state, LayerTensor* input,
                                               LayerTensor* output, int kW, int kH, int dW, int dH,
                                               int padW, int padH, bool ceil_mode,
                                               bool count_include_pad) {
  guarded([&] {
    Call call(state_of(state));
    const Pooling layer(call, average(count_include_pad), {kW, kH, dW, dH, padW, padH}, ceil_mode,
                        input);
    layer.forward(call, output, nullptr);
  });
}

void THNN_(SpatialAveragePooling_updateGradInput)(LayerState* state, LayerTensor* input,
                                                  LayerTensor* gradOutput, LayerTensor* gradInput,
                                                  int kW, int kH, int dW, int dH, int padW,
                                                  int padH, bool ceil_mode,
                                                  bool count_include_pad) {
  guarded([&] {
    Call call(state_of(state));
    const Pooling layer(call, average(count_include_pad), {kW, kH, dW, dH, padW, padH}, ceil_mode,
                        input);
    layer.backward(call, gradOutput, nullptr, gradInput);
  });
}

void THNN_(SpatialMaxPooling_updateOutput)(LayerState* state, LayerTensor* input,
                                           LayerTensor* output, LayerTensor* indices, int kW,
                                           int kH, int dW, int dH, int padW, int padH,
                                           bool ceil_mode) {
  guarded([&] {
    Call call(state_of(state));
    const Pooling layer(call, LAMINA_POOL_MAX_OF_NUMBERS, {kW, kH, dW, dH, padW, padH}, ceil_mode,
                        input);
    layer.forward(call, output, written(call.resized(NAMED(indices), layer.indices_shape())));
  });
}

void THNN_(SpatialMaxPooling_updateGradInput)(LayerState* state, LayerTensor* input,
                                              LayerTensor* gradOutput, LayerTensor* gradInput,
                                              LayerTensor* indices, int kW, int kH, int dW, int dH,
                                              int padW, int padH, bool ceil_mode) {
  guarded([&] {
    Call call(state_of(state));
    const Pooling layer(call, LAMINA_POOL_MAX_OF_NUMBERS, {kW, kH, dW, dH, padW, padH}, ceil_mode,
                        input);
    // The CPU's nn gave indices the rank of the output.
    const Dims shape = NAMED(indices).rank() == 3 ? layer.y_shape : layer.indices_shape();
    layer.backward(call, gradOutput, as_batch(call.view(NAMED(indices), shape)), gradInput);
  });
}

void THNN_(SpatialUpSamplingNearest_updateOutput)(LayerState* state, LayerTensor* input,
                                                  LayerTensor* output, int scale_factor) {
  guarded([&] {
    Call call(state_of(state));
    const Images x(call, NAMED(input));
    call.add(lamina_plan_resize_forward, nearest, {}, x.batch(),
             written(as_batch(call.resized(NAMED(output), upsampled_shape(x, scale_factor)))));
    call.run();
  });
}

void THNN_(SpatialUpSamplingNearest_updateGradInput)(LayerState* state, LayerTensor* input,
                                                     LayerTensor* gradOutput,
                                                     LayerTensor* gradInput, int scale_factor) {
  guarded([&] {
    Call call(state_of(state));
    const Images x(call, NAMED(input));
    call.add(lamina_plan_resize_backward, nearest, {},
             as_batch(call.view(NAMED(gradOutput), upsampled_shape(x, scale_factor))),
             written(as_batch(call.resized(NAMED(gradInput), x.shape()))));
    call.run();
  });
}
