// What turns a kernel's sums into its results, before alpha and beta:
//
//   result = activation(sum + bias)
#pragma once

#include <lamina/c/elementwise.h>

#include "core/plan.hpp"

namespace lamina::ops {

struct Epilogue {
  Operand bias;                              // absent, or broadcast to the results' (n, c, h, w)
  lamina_function activation = LAMINA_COPY;  // an element-wise function of one real number

  std::vector<Operand> operands() const { return {bias}; }
  // Whether the results are the sums themselves.
  bool empty() const { return !bias && activation == LAMINA_COPY; }
  // Whether the pixels of one channel read different values.
  bool varies_by_position() const { return bias && (bias.strides[2] != 0 || bias.strides[3] != 0); }
};

}  // namespace lamina::ops
