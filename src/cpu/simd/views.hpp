// What kernels see of a tensor: elements of the type they compute in, contiguous along one axis.
#pragma once

#include "cpu/simd/isa.hpp"

namespace lamina::cpu {

// Each row is contiguous.
template <class T>
struct Matrix {
  T* data;
  int64_t stride;
};

// Each pixel's channels are contiguous.
template <class T>
struct Pixels {
  T* data;
  int64_t n, h, w;  // strides
  int64_t d = 0;    // between the frames of a volume
};

}  // namespace lamina::cpu
