// Moves blocks between tensors, of any type and strides, and the matrices that kernels work on.
#pragma once

#include "core/dtype.hpp"
#include "cpu/simd/views.hpp"

namespace lamina::cpu {

// Two axes of a tensor.
struct Block {
  void* data;
  DType dtype;
  int64_t rows, columns;
  int64_t row_stride, column_stride;
};

struct Scale {
  double alpha, beta;
};

template <class T>
struct TransferKernels {
  void (*read)(const Block& from, Matrix<T> to);
  // to = alpha * from + beta * to. With 1 and 0, bits of the same type pass unchanged.
  void (*write)(Matrix<T> from, const Block& to, Scale scale);

  bool (*all_finite)(const T* values, int64_t count);

  template <Isa>
  static TransferKernels built_for();
};

}  // namespace lamina::cpu
