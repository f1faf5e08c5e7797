// Sums of products along the rows of patches.
#pragma once

#include "cpu/simd/isa.hpp"

namespace lamina::cpu {

// Strides count elements, which have `parts` reals.
template <class T>
struct PatchRows {
  const T* data;
  int64_t row_stride, column_stride;
};

template <class T>
struct PatchKernels {
  // to += a * b, or conj(a) * b. Each row of `to` is contiguous, and its stride counts reals.
  void (*add_products)(PatchRows<T> a, PatchRows<T> b, int parts, bool conjugate_a, int64_t rows,
                       int64_t columns, T* to, int64_t stride);

  template <Isa>
  static PatchKernels built_for();
};

}  // namespace lamina::cpu
