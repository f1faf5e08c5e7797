#pragma once

#include "cpu/simd/views.hpp"

namespace lamina::cpu {

// y may be the same matrix as an input.
template <class T>
struct ElementwiseBlock {
  int64_t rows, columns;
  Matrix<T> inputs[3];
  Matrix<T> y;
};

template <class T>
struct ElementwiseKernels {
  using Function = void (*)(const ElementwiseBlock<T>&);
  Function relu;
  Function relu_backward;

  template <Isa>
  static ElementwiseKernels built_for();
};

}  // namespace lamina::cpu
