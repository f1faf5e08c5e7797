// The sizes and steps in the descriptors of operations on images and volumes.
#pragma once

#include <cstdint>

namespace lamina {
inline namespace v1 {

// A value for each spatial axis; one number serves all. Only volumes read the depth. Two numbers
// leave it 0, which descriptors take for their default.
struct HeightWidth {
  constexpr HeightWidth(int64_t all) : HeightWidth(all, all, all) {}
  constexpr HeightWidth(int64_t height, int64_t width) : height(height), width(width) {}
  constexpr HeightWidth(int64_t depth, int64_t height, int64_t width)
      : height(height), width(width), depth(depth) {}

  int64_t height;
  int64_t width;
  int64_t depth = 0;
};

}  // namespace v1
}  // namespace lamina
