#include "device/cuda/tensor_map.hpp"

#include "core/error.hpp"
#include "device/cuda/driver.hpp"

namespace lamina::cuda {
namespace {

using Counts = std::array<uint32_t, max_rank>;

// Missing entries are 1.
Counts counts_of(const Dims& dims) {
  Counts counts;
  counts.fill(1);
  std::ranges::copy(dims, counts.begin());
  return counts;
}

// Copies move bits, so only the element's size matters, unless it is to be rounded.
int data_type_of(const MappedTensor& tensor) {
  if (tensor.round_to_tf32) return abi::tensor_map_data_type_tfloat32;
  const int64_t bytes = size_of(tensor.dtype);
  return bytes == 1   ? abi::tensor_map_data_type_uint8
         : bytes == 2 ? abi::tensor_map_data_type_uint16
         : bytes == 4 ? abi::tensor_map_data_type_uint32
                      : abi::tensor_map_data_type_uint64;
}

int swizzle_of(const MappedTensor& tensor) {
  return tensor.swizzle_bytes == 0    ? abi::tensor_map_swizzle_none
         : tensor.swizzle_bytes == 32 ? abi::tensor_map_swizzle_32b
         : tensor.swizzle_bytes == 64 ? abi::tensor_map_swizzle_64b
                                      : abi::tensor_map_swizzle_128b;
}

// Drivers up to CUDA 13.1 set a bit that lets the engine fetch past the end of a tensor smaller
// than 128 KiB, which can fault. CUTLASS clears the same bit.
void protect_small_tensor(TensorMap& map, const MappedTensor& tensor) {
  int64_t elements = 1;
  for (int axis = 0; axis < tensor.shape.size(); ++axis) {
    elements += (tensor.shape[axis] - 1) * tensor.strides[axis];
  }
  if (driver_version() <= 13010 && elements * size_of(tensor.dtype) < (128 << 10)) {
    map.opaque[1] &= ~(uint64_t{1} << 21);
  }
}

// The driver's two encoders differ only in the arguments that describe what one copy moves.
template <class Encoder, class... Traversal>
TensorMap encode_with(Encoder encoder, const MappedTensor& tensor, Address address,
                      Traversal... traversal) {
  std::array<uint64_t, max_rank> shape{};
  std::array<uint64_t, max_rank> byte_strides{};
  for (int axis = 0; axis < tensor.shape.size(); ++axis) {
    shape[axis] = tensor.shape[axis];
    byte_strides[axis] = tensor.strides[axis] * size_of(tensor.dtype);
  }
  TensorMap map{};
  const abi::Result result =
      encoder(&map, data_type_of(tensor), tensor.shape.size(), pointer_to(address), shape.data(),
              &byte_strides[1], traversal..., abi::tensor_map_interleave_none, swizzle_of(tensor),
              abi::tensor_map_l2_promotion_l2_128b, abi::tensor_map_float_oob_fill_none);
  if (result != abi::success) {
    fail_with(result, concat("map a tensor of shape ", tensor.shape, " and strides ",
                             tensor.strides, " for TMA")
                          .c_str());
  }
  protect_small_tensor(map, tensor);
  return map;
}

}  // namespace

TensorMap TiledMap::encode(Address address) const {
  return encode_with(driver().cuTensorMapEncodeTiled, tensor, address, counts_of(box).data(),
                     counts_of(steps).data());
}

TensorMap Im2colMap::encode(Address address) const {
  Dims all_steps = {1};
  for (int axis = 0; axis < tensor.shape.size() - 2; ++axis) all_steps.push_back(steps[axis]);
  return encode_with(driver().cuTensorMapEncodeIm2col, tensor, address, lower_corner.data(),
                     upper_corner.data(), channels, pixels, counts_of(all_steps).data());
}

}  // namespace lamina::cuda
