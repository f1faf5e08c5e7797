// Descriptors for Hopper's tensor memory accelerator (TMA). One holds its tensor's address, so it
// is encoded at each launch, within Stream::run, where the GPU's context is current. Every list
// runs from the innermost axis outwards.
#pragma once

#include <array>

#include "core/plan.hpp"

namespace lamina::cuda {

// Passed to a kernel by value, as a __grid_constant__ parameter.
struct alignas(64) TensorMap {
  std::array<uint64_t, 16> opaque;
};

struct MappedTensor {
  DType dtype;
  Dims shape;
  Dims strides;       // in elements; the first is 1, and the others are multiples of 16 bytes
  int swizzle_bytes;  // of the tile in shared memory: 0, 32, 64 or 128
  bool round_to_tf32 = false;  // loads round float32 to nearest
};

// Moves boxes of the tensor; what lies outside it reads as zero and is not written, except that a
// store finishes the 16 bytes in which a row ends. steps is the
// distance between the elements taken along each axis, and box counts the elements passed over.
struct TiledMap {
  MappedTensor tensor;
  Dims box;
  Dims steps{};  // empty: all 1

  TensorMap encode(Address address) const;
};

// Loads `channels` channels of `pixels` consecutive window positions from a (c, w, h, [d], n)
// tensor. Along w, h and d, they run from lower_corner to size - 1 + upper_corner in the given
// steps.
struct Im2colMap {
  MappedTensor tensor;
  std::array<int, 3> lower_corner;
  std::array<int, 3> upper_corner;
  std::array<int, 3> steps;
  int channels;
  int pixels;

  TensorMap encode(Address address) const;
};

}  // namespace lamina::cuda
