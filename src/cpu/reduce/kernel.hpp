#pragma once

#include "cpu/simd/views.hpp"

namespace lamina::cpu {

// Each sums a small matrix in T and adds the sums to totals, so that errors do not build up.
template <class T>
struct ReduceKernels {
  using Function = void (*)(Matrix<T> x, int64_t rows, int64_t columns, double* totals);
  Function sum_each_row;
  Function sum_each_column;

  template <Isa>
  static ReduceKernels built_for();
};

}  // namespace lamina::cpu
