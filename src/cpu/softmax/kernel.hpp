#pragma once

#include "cpu/simd/views.hpp"

namespace lamina::cpu {

// result may be the same matrix as an input.
template <class T>
struct SoftmaxBlock {
  int64_t rows, columns;
  bool lines_are_rows;
  bool log;
  Matrix<T> input;  // x, or y in the backward pass
  Matrix<T> dy;
  Matrix<T> result;
};

template <class T>
struct SoftmaxKernels {
  void (*forward)(const SoftmaxBlock<T>&);
  void (*backward)(const SoftmaxBlock<T>&);

  template <Isa>
  static SoftmaxKernels built_for();
};

}  // namespace lamina::cpu
