// Shares out the memory that later work will touch among the products that come before it.
#pragma once

#include "cpu/conv/product_kernel.hpp"
#include "cpu/lib/images.hpp"

namespace lamina::cpu {

template <class T>
Upcoming memory_at(const T* data, int64_t count) {
  return {data, count * int64_t{sizeof(T)}};
}

// The stretch of memory that holds a box, or nothing if most of it would be gaps.
inline Upcoming memory_of(const Call& call, const Operand& images, const Box& box) {
  const int64_t count = box.size().pixels() * box.c.size();
  if (!images || count <= 0) return {};
  const auto last = [](Range range) { return Range{range.end - 1, range.end}; };
  const int64_t first = offset_of(images, box);
  const int64_t span =
      offset_of(images, {last(box.n), last(box.h), last(box.w), last(box.c), last(box.d)}) + 1 -
      first;
  if (span <= 0 || span > 2 * count) return {};
  return {place_in(call, images, first).data, span * size_of(images.dtype)};
}

// Hands out a stretch of memory in order, in proportion to the work that goes with each piece.
class Rations {
 public:
  Rations(Upcoming whole, int64_t total_work)
      : next_(static_cast<const char*>(whole.data)),
        bytes_per_work_(static_cast<double>(whole.bytes) / static_cast<double>(total_work)) {}

  Upcoming take(int64_t work) {
    const auto bytes = static_cast<int64_t>(bytes_per_work_ * static_cast<double>(work));
    return {std::exchange(next_, next_ + bytes), bytes};
  }

 private:
  const char* next_;
  double bytes_per_work_;
};

}  // namespace lamina::cpu
