// What the stand-in driver keeps in the 128 opaque bytes of a tensor map.
#pragma once

#include <array>
#include <cstdint>

namespace sim {

struct TensorMap {
  uint8_t* base;
  uint64_t reserved;  // Lamina clears a bit here, for a fault in real drivers
  std::array<uint64_t, 5> shape;
  std::array<uint64_t, 5> byte_strides;
  std::array<uint16_t, 5> box;  // of an im2col map: channels and pixels
  std::array<uint8_t, 5> steps;
  std::array<int8_t, 3> lower_corner;
  std::array<int8_t, 3> upper_corner;
  uint8_t rank;
  uint8_t swizzle_span;  // in bytes; 16 for none
  bool round_to_tf32;
  bool im2col;

  // An im2col map's corners, and a copy's taps, share 16 bits among the axes that they move along.
  int window_values() const { return 1 << 16 / (rank - 2); }
};
static_assert(sizeof(TensorMap) <= 128);

// Within each span, the 16-byte chunks are permuted by the address bits from 7 upwards.
constexpr uint32_t swizzled(uint32_t address, uint32_t span) {
  return address ^ (address >> 3 & (span - 16));
}

}  // namespace sim
