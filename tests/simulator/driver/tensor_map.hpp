// What the stand-in driver keeps in the 128 opaque bytes of a tensor map.
#pragma once

#include <array>
#include <cstdint>

namespace sim {

struct TensorMap {
  uint8_t* base;
  uint64_t reserved;  // Lamina clears a bit here, for a fault in real drivers
  std::array<uint64_t, 4> shape;
  std::array<uint64_t, 4> byte_strides;
  std::array<uint16_t, 4> box;  // of an im2col map: channels and pixels
  std::array<uint8_t, 4> steps;
  std::array<int8_t, 2> lower_corner;
  std::array<int8_t, 2> upper_corner;
  uint8_t swizzle_span;  // in bytes; 16 for none
  bool round_to_tf32;
  bool im2col;
};
static_assert(sizeof(TensorMap) <= 128);

// Within each span, the 16-byte chunks are permuted by the address bits from 7 upwards.
constexpr uint32_t swizzled(uint32_t address, uint32_t span) {
  return address ^ (address >> 3 & (span - 16));
}

}  // namespace sim
