// Loads and stores on real Numbers. Widening bfloat16 in a pass of its own would leave memory idle
// while a kernel computes, so the kernels that stream do it here, behind a branch.
#pragma once

#include "cpu/simd/formats.hpp"
#include "cpu/simd/numbers.hpp"

namespace lamina::cpu {
inline namespace LAMINA_ISA {

template <class T>
ALWAYS_INLINE bool holds_bfloat16(Numbers<T> numbers) {
  return takes_bfloat16<T>(Isa::LAMINA_ISA) && numbers.bfloat16;
}

// The address that lies this many parts on.
template <class T>
ALWAYS_INLINE T* part_at(Numbers<T> numbers, int64_t offset) {
  const int64_t size = holds_bfloat16(numbers) ? sizeof(uint16_t) : sizeof(T);
  return reinterpret_cast<T*>(reinterpret_cast<char*>(numbers.data) + offset * size);
}

template <class T>
ALWAYS_INLINE Vec<T> load_reals(Numbers<T> from, int64_t offset, int count = lanes<T>) {
  if (!holds_bfloat16(from)) return load(from.data + offset, count);
  const uint16_t* const halves = reinterpret_cast<const uint16_t*>(from.data) + offset;
  return BFloat16::widen<T>(load<uint16_t, lanes<T>>(halves, count));
}

template <class T>
ALWAYS_INLINE void store_reals(Numbers<T> to, int64_t offset, Vec<T> value, int count = lanes<T>) {
  if (!holds_bfloat16(to)) return store(to.data + offset, value, count);
  store(reinterpret_cast<uint16_t*>(to.data) + offset, BFloat16::narrow(value), count);
}

}  // namespace LAMINA_ISA
}  // namespace lamina::cpu
