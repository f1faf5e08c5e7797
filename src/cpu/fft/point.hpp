// One point of every line in a strip. Only kernel files include this.
#pragma once

#include "cpu/simd/vector.hpp"

namespace lamina::cpu {
inline namespace LAMINA_ISA {

template <class T>
struct Point {
  Vec<T> re, im;

  static constexpr int64_t size = 2 * lanes<T>;

  ALWAYS_INLINE static Point at(const T* strip, int64_t slot) {
    return {load(strip + slot * size), load(strip + slot * size + lanes<T>)};
  }
  // The same number in every lane.
  ALWAYS_INLINE static Point constant(const T* pairs, int64_t index) {
    return {splat(pairs[2 * index]), splat(pairs[2 * index + 1])};
  }
  ALWAYS_INLINE void put(T* strip, int64_t slot) const {
    store(strip + slot * size, re);
    store(strip + slot * size + lanes<T>, im);
  }

  ALWAYS_INLINE Point conjugate() const { return {re, -im}; }
  ALWAYS_INLINE Point operator+(Point b) const { return {re + b.re, im + b.im}; }
  ALWAYS_INLINE Point operator-(Point b) const { return {re - b.re, im - b.im}; }
  ALWAYS_INLINE Point operator*(Vec<T> b) const { return {re * b, im * b}; }
  ALWAYS_INLINE Point operator*(T b) const { return {re * b, im * b}; }
  ALWAYS_INLINE Point operator*(Point b) const {
    return {re * b.re - im * b.im, re * b.im + im * b.re};
  }
  ALWAYS_INLINE Point times_conjugate(Point b) const {
    return {re * b.re + im * b.im, im * b.re - re * b.im};
  }
  ALWAYS_INLINE Point plus_i_times(Point b) const { return {re - b.im, im + b.re}; }
  ALWAYS_INLINE Point minus_i_times(Point b) const { return {re + b.im, im - b.re}; }
};

}  // namespace LAMINA_ISA
}  // namespace lamina::cpu
