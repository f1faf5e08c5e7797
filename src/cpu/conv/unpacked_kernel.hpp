#pragma once

#include "cpu/conv/product_kernel.hpp"

namespace lamina::cpu {

template <class T>
struct UnpackedKernels {
  // y[pixel.c + row] = the sum over columns of w[row][column] * x[pixel.a + column]
  void (*dot_rows)(Matrix<const T> w, int64_t rows, int64_t columns, const ProductRow* pixels,
                   int64_t pixel_count, const T* x, T* y);

  template <Isa>
  static UnpackedKernels built_for();
};

}  // namespace lamina::cpu
