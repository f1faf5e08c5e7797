// The tensor-map encoders, with the limits that cuda.h documents.
#include "driver/tensor_map.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "driver/api.hpp"
#include "settings.hpp"

namespace sim {
namespace {

void demand(bool condition, const char* rule) {
  if (!condition) throw std::invalid_argument(rule);
}

uint64_t element_bytes(int type) {
  switch (type) {
    case tensor_map_data_type_uint8:
      return 1;
    case tensor_map_data_type_uint16:
      return 2;
    case tensor_map_data_type_uint64:
      return 8;
    default:
      return 4;
  }
}

// set_box fills in what differs between the two modes.
template <class SetBox>
Result encode(void* opaque, int type, uint32_t rank, void* base, const uint64_t* shape,
              const uint64_t* strides, const uint32_t* steps, int swizzle,
              const SetBox& set_box) try {
  demand(current_context() != nullptr, "a context must be current");
  demand(architecture() >= 90, "compute capability 9.0 is needed");
  demand(reinterpret_cast<uintptr_t>(opaque) % 64 == 0, "the map must be aligned to 64 bytes");
  demand(reinterpret_cast<uintptr_t>(base) % 16 == 0, "the tensor must be aligned to 16 bytes");
  demand(rank == 4 || rank == 5, "ptx.cuh copies only tensors of four or five axes");
  TensorMap map{};
  map.rank = rank;
  map.base = static_cast<uint8_t*>(base);
  map.swizzle_span = 16 << swizzle;
  map.round_to_tf32 = type == tensor_map_data_type_tfloat32;
  for (int axis = 0; axis < map.rank; ++axis) {
    demand(shape[axis] >= 1 && shape[axis] <= uint64_t{1} << 32, "sizes run from 1 to 2^32");
    demand(steps[axis] >= 1 && steps[axis] <= 8, "steps run from 1 to 8");
    demand(axis == 0 || (strides[axis - 1] % 16 == 0 && strides[axis - 1] < uint64_t{1} << 40),
           "strides are multiples of 16 bytes below 2^40");
    map.shape[axis] = shape[axis];
    map.steps[axis] = steps[axis];
    map.byte_strides[axis] = axis == 0 ? element_bytes(type) : strides[axis - 1];
  }
  demand(steps[0] == 1, "the innermost axis takes no step");
  set_box(map);
  const uint64_t row_bytes = map.box[0] * map.byte_strides[0];
  demand(row_bytes % 16 == 0, "a row is a multiple of 16 bytes");
  demand(swizzle == tensor_map_swizzle_none || row_bytes <= map.swizzle_span,
         "a row is no wider than the swizzle");
  std::memcpy(opaque, &map, sizeof map);
  return success;
} catch (const std::invalid_argument& broken) {
  return refuse(broken.what());
}

}  // namespace

Result cuTensorMapEncodeTiled(void* opaque, int type, uint32_t rank, void* base,
                              const uint64_t* shape, const uint64_t* strides, const uint32_t* box,
                              const uint32_t* steps, int /*interleave*/, int swizzle,
                              int /*promotion*/, int /*fill*/) {
  return encode(opaque, type, rank, base, shape, strides, steps, swizzle, [&](TensorMap& map) {
    for (int axis = 0; axis < map.rank; ++axis) {
      demand(box[axis] >= 1 && box[axis] <= 256, "a box's sides run from 1 to 256");
      map.box[axis] = box[axis];
    }
  });
}

Result cuTensorMapEncodeIm2col(void* opaque, int type, uint32_t rank, void* base,
                               const uint64_t* shape, const uint64_t* strides, const int* lower,
                               const int* upper, uint32_t channels, uint32_t pixels,
                               const uint32_t* steps, int /*interleave*/, int swizzle,
                               int /*promotion*/, int /*fill*/) {
  return encode(opaque, type, rank, base, shape, strides, steps, swizzle, [&](TensorMap& map) {
    demand(channels >= 1 && channels <= 256, "channels run from 1 to 256");
    demand(pixels >= 1 && pixels <= 1024, "pixels run from 1 to 1024");
    map.im2col = true;
    map.box = {static_cast<uint16_t>(channels), static_cast<uint16_t>(pixels)};
    const int limit = map.window_values() / 2;
    for (int i = 0; i < map.rank - 2; ++i) {
      map.lower_corner[i] = static_cast<int8_t>(lower[i]);
      map.upper_corner[i] = static_cast<int8_t>(upper[i]);
      demand(std::min(lower[i], upper[i]) >= -limit && std::max(lower[i], upper[i]) < limit,
             "corners run from -128 to 127, or with five axes from -16 to 15");
      demand(static_cast<int64_t>(shape[i + 1]) + upper[i] > lower[i],
             "the corners must enclose a position");
    }
  });
}

}  // namespace sim
