// Vectors as wide as the instruction set being built. Only kernel files include this.
#pragma once

#include <type_traits>
#include <utility>

#include "cpu/simd/views.hpp"

#ifdef __AVX2__
#include <immintrin.h>
#endif

#define UNROLL _Pragma("GCC unroll 32")
#define NO_UNROLL _Pragma("GCC unroll 1")
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define INLINE_LAMBDA __attribute__((always_inline))

// Ends a kernel file: emits its table for this instruction set.
#define LAMINA_EMIT_KERNELS(Table)                                  \
  template Table<float> Table<float>::built_for<Isa::LAMINA_ISA>(); \
  template Table<double> Table<double>::built_for<Isa::LAMINA_ISA>()

namespace lamina::cpu {
inline namespace LAMINA_ISA {

inline constexpr int vector_bytes = Isa::LAMINA_ISA == Isa::avx512 ? 64
                                    : Isa::LAMINA_ISA == Isa::avx2 ? 32
                                                                   : 16;
#ifdef __aarch64__
inline constexpr int vector_registers = 32;
#else
inline constexpr int vector_registers = vector_bytes == 64 ? 32 : 16;
#endif

template <class T>
inline constexpr int lanes = vector_bytes / sizeof(T);

// How many elements ahead a kernel that streams through memory asks for it. A core keeps too few
// misses in flight when it also computes, least of all for the lines that it will write.
template <class T>
inline constexpr int64_t prefetch_distance = 2048 / sizeof(T);

template <class T, int n>
struct VectorOf {
  // The attribute is lost on a dependent alias declaration.
  typedef T type __attribute__((vector_size(n * sizeof(T))));  // NOLINT(modernize-use-using)
};
template <class T, int n = lanes<T>>
using Vec = typename VectorOf<T, n>::type;
// What comparing two Vec<T> gives: all ones or zero in each lane.
template <class T>
using Mask = Vec<std::conditional_t<sizeof(T) == 4, int32_t, int64_t>>;

template <class V>
using Element = std::remove_cvref_t<decltype(std::declval<V>()[0])>;
template <class V>
inline constexpr int lanes_of = sizeof(V) / sizeof(Element<V>);

constexpr int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
constexpr int64_t greater(int64_t a, int64_t b) { return a > b ? a : b; }

template <class To, class From>
ALWAYS_INLINE To bits_as(From value) {
  return __builtin_bit_cast(To, value);
}

template <class To, class V>
ALWAYS_INLINE Vec<To, lanes_of<V>> convert(V value) {
  return __builtin_convertvector(value, Vec<To, lanes_of<V>>);
}

// Subtracting zero, unlike adding it, keeps the sign of -0.
template <class T>
ALWAYS_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};
}

// True in the first count lanes.
template <class T>
ALWAYS_INLINE Mask<T> first_lanes(int count) {
  Mask<T> index{};
  UNROLL
  for (int i = 0; i < lanes<T>; ++i) index[i] = i;
  return index < count;
}

template <class M>
ALWAYS_INLINE bool any(M mask) {
#ifdef __AVX512F__
  return _mm512_test_epi32_mask(bits_as<__m512i>(mask), bits_as<__m512i>(mask)) != 0;
#elif defined(__AVX2__)
  return _mm256_movemask_ps(bits_as<__m256>(mask)) != 0;
#else
  const auto halves = bits_as<Vec<int64_t>>(mask);
  return (halves[0] | halves[1]) != 0;
#endif
}

// Bit i stands for lane i.
template <class T>
ALWAYS_INLINE Mask<T> lanes_of_bits(unsigned bits) {
  Mask<T> own{};
  UNROLL
  for (int i = 0; i < lanes<T>; ++i) own[i] = 1 << i;
  return (own & static_cast<int>(bits)) != 0;
}

template <class V>
ALWAYS_INLINE unsigned bits_of_nonzero_lanes(V value) {
#ifdef __AVX512F__
  if constexpr (lanes_of<V> == 16) return _mm512_cmpneq_ps_mask(value, V{});
#elif defined(__AVX2__)
  if constexpr (lanes_of<V> == 8) return _mm256_movemask_ps(bits_as<__m256>(value != 0));
#endif
  unsigned bits = 0;
  UNROLL
  for (int i = 0; i < lanes_of<V>; ++i) bits |= (value[i] != 0 ? 1U : 0U) << i;
  return bits;
}

// Loads and stores take any alignment. Those with a count, from 1 to n, touch only that many
// elements; the other lanes load as zero.
template <class T, int n = lanes<T>>
ALWAYS_INLINE Vec<T, n> load(const T* from) {
  Vec<T, n> value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class T, class V>
ALWAYS_INLINE void store(T* to, V value) {
  static_assert(std::is_same_v<T, Element<V>>);
  __builtin_memcpy(to, &value, sizeof value);
}

template <class T, int n>
inline constexpr bool has_masked_moves = vector_bytes > 16 && n == lanes<T> && sizeof(T) >= 4;

template <class T, int n = lanes<T>>
ALWAYS_INLINE Vec<T, n> load(const T* from, int count) {
  if (count == n) return load<T, n>(from);
  if constexpr (has_masked_moves<T, n>) {
    [[maybe_unused]] const int words = count * static_cast<int>(sizeof(T) / 4);
#ifdef __AVX512F__
    return bits_as<Vec<T, n>>(_mm512_maskz_loadu_ps((1U << words) - 1, from));
#elif defined(__AVX2__)
    return bits_as<Vec<T, n>>(_mm256_maskload_ps(reinterpret_cast<const float*>(from),
                                                 bits_as<__m256i>(first_lanes<float>(words))));
#endif
  }
#ifdef __AVX512F__
  if constexpr (sizeof(T) == 2 && n == 16)
    return bits_as<Vec<T, n>>(_mm256_maskz_loadu_epi16((1U << count) - 1, from));
#endif
  T part[n] = {};
  for (int i = 0; i < n; ++i) {
    if (i < count) part[i] = from[i];
  }
  return load<T, n>(part);
}

template <class T, class V>
ALWAYS_INLINE void store(T* to, V value, int count) {
  if (count == lanes_of<V>) return store(to, value);
  if constexpr (has_masked_moves<T, lanes_of<V>>) {
    [[maybe_unused]] const int words = count * static_cast<int>(sizeof(T) / 4);
#ifdef __AVX512F__
    return _mm512_mask_storeu_ps(to, (1U << words) - 1, bits_as<__m512>(value));
#elif defined(__AVX2__)
    return _mm256_maskstore_ps(reinterpret_cast<float*>(to),
                               bits_as<__m256i>(first_lanes<float>(words)), bits_as<__m256>(value));
#endif
  }
#ifdef __AVX512F__
  if constexpr (sizeof(T) == 2 && lanes_of<V> == 16)
    return _mm256_mask_storeu_epi16(to, (1U << count) - 1, bits_as<__m256i>(value));
#endif
  T part[lanes_of<V>];
  store(part, value);
  for (int i = 0; i < lanes_of<V>; ++i) {
    if (i < count) to[i] = part[i];
  }
}

// Calls body(first, count) on each vector of a row. Whole vectors get a copy of body to themselves,
// in which count is a constant.
template <class T, class Body>
ALWAYS_INLINE void for_each_vector(int64_t size, const Body& body) {
  int64_t i = 0;
  for (; i + lanes<T> <= size; i += lanes<T>) body(i, lanes<T>);
  if (i < size) body(i, static_cast<int>(size - i));
}

template <class V>
ALWAYS_INLINE Element<V> sum_of_lanes(V value) {
  if constexpr (lanes_of<V> == 2) {
    return value[0] + value[1];
  } else {
    Vec<Element<V>, lanes_of<V> / 2> halves[2];
    __builtin_memcpy(halves, &value, sizeof value);
    return sum_of_lanes(halves[0] + halves[1]);
  }
}

// Hides a pointer from the optimiser, which would otherwise step one copy for each offset from it.
template <class T>
ALWAYS_INLINE void keep_opaque(T*& pointer) {
  asm("" : "+r"(pointer));
}

// Stops the compiler from loading a vector again for each of its uses.
template <class V>
ALWAYS_INLINE void keep_in_register([[maybe_unused]] V& value) {
#ifdef __x86_64__
  asm("" : "+v"(value));
#endif
}

// Both give b where either is NaN, which is what x86 does in one instruction. g++ finds that
// instruction only if neither is a constant.
template <class V>
ALWAYS_INLINE V larger(V a, V b) {
#ifdef __AVX512F__
  if constexpr (std::is_same_v<V, Vec<float, 16>>) return _mm512_maskz_max_ps(0xffff, a, b);
#endif
#ifdef __AVX2__
  if constexpr (std::is_same_v<V, Vec<float, 8>>) return _mm256_max_ps(a, b);
  if constexpr (std::is_same_v<V, Vec<float, 4>>) return _mm_max_ps(a, b);
#endif
  return a > b ? a : b;
}

template <class V>
ALWAYS_INLINE V smaller(V a, V b) {
#ifdef __AVX512F__
  if constexpr (std::is_same_v<V, Vec<float, 16>>) return _mm512_maskz_min_ps(0xffff, a, b);
#endif
#ifdef __AVX2__
  if constexpr (std::is_same_v<V, Vec<float, 8>>) return _mm256_min_ps(a, b);
#endif
  return a < b ? a : b;
}

// Keeps NaN.
template <class V>
ALWAYS_INLINE V relu(V value) {
  return larger(V{}, value);
}

}  // namespace LAMINA_ISA
}  // namespace lamina::cpu
