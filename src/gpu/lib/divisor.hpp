// A divisor as a member of a CUDA kernel's parameters, laid out like the struct in divisor.cuh.
#pragma once

#include "gpu/lib/arguments.hpp"

namespace lamina::gpu {

struct Divisor {
  explicit Divisor(int64_t divisor)
      : value(static_cast<int32_t>(divisor)), reciprocal(reciprocal_of(divisor)) {}

  int32_t value;
  Reciprocal reciprocal;
};

}  // namespace lamina::gpu
