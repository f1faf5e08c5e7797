// The sliding window of convolution and pooling.
#pragma once

#include "nn/images.hpp"
#include "nn/type.hpp"
#include "runtime/boundary.hpp"

namespace lamina::compat::nn {

// Pairs are {height, width}, as in the engine; Torch7 puts the width first.
struct Window {
  Window(int kW, int kH, int dW, int dH, int padW, int padH)
      : size{kH, kW}, stride{dH, dW}, padding{padH, padW} {
    require(kW > 0 && kH > 0, "kW, kH: kernel size should be greater than zero, got ", kW, ", ",
            kH);
    require(dW > 0 && dH > 0, "dW, dH: stride should be greater than zero, got ", dW, ", ", dH);
  }

  template <class Descriptor>
  void describe(Descriptor& desc) const {
    std::ranges::copy(stride, desc.stride);
    std::ranges::copy(padding, desc.pad_before);
    std::ranges::copy(padding, desc.pad_after);
  }

  // The number of windows along axis, or 0 where there is none.
  long count(int axis, long input, bool round_up = false) const {
    const long slack = input + 2 * padding[axis] - size[axis] + (round_up ? stride[axis] - 1 : 0);
    return slack < 0 ? 0 : slack / stride[axis] + 1;
  }

  static Dims output_shape(const Images& x, long channels, long height, long width) {
    require(height > 0 && width > 0, "input: the size ", x.shape(), " is too small for the kernel");
    return x.shape_with(channels, height, width);
  }

  std::array<long, 2> size;
  std::array<long, 2> stride;
  std::array<long, 2> padding;
};

}  // namespace lamina::compat::nn
