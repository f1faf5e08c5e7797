// What kernels see of a tensor that may be real or complex.
#pragma once

#include "cpu/simd/views.hpp"

namespace lamina::cpu {

// Each row is contiguous, with the parts of a complex number side by side.
template <class T>
struct Numbers {
  T* data;
  int64_t stride;  // in parts
  int parts;       // of an element: 1 or 2
  // Then data only marks where they start. Kernels that take these use real_rows.hpp.
  bool bfloat16 = false;
};

// Anywhere else, converting costs more than memory does.
template <class T>
__attribute__((always_inline)) constexpr bool takes_bfloat16(Isa isa) {
  return sizeof(T) == 4 && isa != Isa::baseline;
}

}  // namespace lamina::cpu
