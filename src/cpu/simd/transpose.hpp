// Transposes a square of vectors in registers.
#pragma once

#include "cpu/simd/vector.hpp"

namespace lamina::cpu {
inline namespace LAMINA_ISA {

// Interleaves the low or high halves of a and b within every 16 bytes, as all sets can in one step.
template <int high, class V, int... i>
ALWAYS_INLINE V zip(V a, V b, std::integer_sequence<int, i...>) {
  constexpr int group = 16 / sizeof(Element<V>);
  return __builtin_shufflevector(
      a, b, (i / group * group + high * group / 2 + i % group / 2 + i % 2 * lanes_of<V>)...);
}

// Takes the even or odd pieces of a and b in turn.
template <int piece, int odd, class V, int... i>
ALWAYS_INLINE V weave(V a, V b, std::integer_sequence<int, i...>) {
  return __builtin_shufflevector(a, b,
                                 ((i & ~piece) + odd * piece + (i & piece ? lanes_of<V> : 0))...);
}

// The even or odd lanes of a, and then of b.
template <int odd, class V>
ALWAYS_INLINE V alternate_lanes(V a, V b) {
  return [&]<int... i>(std::integer_sequence<int, i...>) INLINE_LAMBDA {
    return __builtin_shufflevector(a, b, (2 * i + odd)...);
  }
  (std::make_integer_sequence<int, lanes_of<V>>{});
}

// The low or high halves of a and b, a lane from each in turn.
template <int high, class V>
ALWAYS_INLINE V interleave(V a, V b) {
  constexpr int n = lanes_of<V>;
  return [&]<int... i>(std::integer_sequence<int, i...>) INLINE_LAMBDA {
    return __builtin_shufflevector(a, b, (high * n / 2 + i / 2 + i % 2 * n)...);
  }
  (std::make_integer_sequence<int, n>{});
}

template <int piece, class V, int n>
ALWAYS_INLINE void swap_pieces(V (&rows)[n]) {
  if constexpr (piece < n) {
    constexpr std::make_integer_sequence<int, n> each_lane;
    UNROLL
    for (int i = 0; i < n; ++i) {
      if ((i & piece) != 0) continue;
      const V a = rows[i];
      const V b = rows[i | piece];
      rows[i] = weave<piece, 0>(a, b, each_lane);
      rows[i | piece] = weave<piece, 1>(a, b, each_lane);
    }
    swap_pieces<2 * piece>(rows);
  }
}

// First transposes every 16-byte square in place, then moves the squares.
template <class V, int n>
ALWAYS_INLINE void transpose(V (&rows)[n]) {
  constexpr int group = 16 / sizeof(Element<V>);
  constexpr std::make_integer_sequence<int, n> each_lane;
  UNROLL
  for (int round = 0; round < group / 2; ++round) {
    V zipped[n];
    UNROLL
    for (int i = 0; i < n; i += 2) {
      const int from = i / group * group + i % group / 2;
      zipped[i] = zip<0>(rows[from], rows[from + group / 2], each_lane);
      zipped[i + 1] = zip<1>(rows[from], rows[from + group / 2], each_lane);
    }
    UNROLL
    for (int i = 0; i < n; ++i) rows[i] = zipped[i];
  }
  swap_pieces<group>(rows);
}

}  // namespace LAMINA_ISA
}  // namespace lamina::cpu
