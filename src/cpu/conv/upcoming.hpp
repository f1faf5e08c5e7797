// Shares out the memory that later work will touch among the products that come before it.
#pragma once

#include "cpu/conv/product_kernel.hpp"
#include "cpu/lib/images.hpp"

namespace lamina::cpu {

template <class T>
Upcoming memory_at(const T* data, int64_t count) {
  return {data, count * int64_t{sizeof(T)}};
}

// Stretches of memory that have one length and lie evenly.
struct Stretches {
  Upcoming first{};
  int64_t count = 1, stride = 0;
};

// What holds a box: one stretch, or else one for each row, or nothing if most of those would be
// gaps.
inline Stretches memory_of(const Call& call, const Operand& images, const Box& box) {
  if (!images || box.size().pixels() <= 0) return {};
  const auto last = [](Range range) { return Range{range.end - 1, range.end}; };
  const auto stretch_of = [&](const Box& part) {
    const int64_t first = offset_of(images, part);
    const int64_t span =
        offset_of(images, {last(part.n), last(part.h), last(part.w), last(part.c), last(part.d)}) +
        1 - first;
    if (span <= 0 || span > 2 * part.size().pixels() * part.c.size()) return Upcoming{};
    return Upcoming{place_in(call, images, first).data, span * size_of(images.dtype)};
  };
  if (const Upcoming whole = stretch_of(box); whole.bytes > 0) return {whole};
  Box row = box;
  row.h.end = row.h.begin + 1;
  return {stretch_of(row), box.h.size(), ops::strides_of(images).h * size_of(images.dtype)};
}

// Hands out memory in order, in proportion to the work that goes with each piece. A piece keeps to
// the stretch that holds its middle.
class Rations {
 public:
  Rations(Stretches all, int64_t total_work)
      : all_(all),
        bytes_per_work_(static_cast<double>(all.first.bytes * all.count) /
                        static_cast<double>(total_work)) {}

  Upcoming take(int64_t work) {
    const auto bytes = static_cast<int64_t>(bytes_per_work_ * static_cast<double>(work));
    if (bytes == 0) return {};
    const int64_t length = all_.first.bytes, index = (taken_ + bytes / 2) / length;
    const int64_t begin = std::exchange(taken_, taken_ + bytes) - index * length;
    const Range piece = clip({begin, begin + bytes}, length);
    return {static_cast<const char*>(all_.first.data) + index * all_.stride + piece.begin,
            piece.size()};
  }

 private:
  Stretches all_;
  double bytes_per_work_;
  int64_t taken_ = 0;
};

}  // namespace lamina::cpu
