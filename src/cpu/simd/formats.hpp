// Conversions between the types in memory and those that kernels compute in. A format has a Stored
// type, widen and narrow. Narrowing to a floating-point type rounds once, to nearest even.
#pragma once

#include "cpu/simd/vector.hpp"

namespace lamina::cpu {
inline namespace LAMINA_ISA {

template <class S>
struct Native {
  using Stored = S;
  template <class T, class V>
  static ALWAYS_INLINE Vec<T> widen(V stored) {
    return convert<T>(stored);
  }
  template <class V>
  static ALWAYS_INLINE auto narrow(V value) {
    return convert<S>(value);
  }
};

// Goes through int32, for which compilers know the vector instructions.
struct Byte {
  using Stored = uint8_t;
  template <class T, class V>
  static ALWAYS_INLINE Vec<T> widen(V stored) {
#ifdef __AVX512F__
    if constexpr (lanes_of<V> == 16) {
      return convert<T>(
          bits_as<Vec<int32_t>>(_mm512_maskz_cvtepu8_epi32(0xffff, bits_as<__m128i>(stored))));
    }
#elif defined(__AVX2__)
    if constexpr (lanes_of<V> == 8) {
      const __m128i bytes = _mm_cvtsi64_si128(bits_as<int64_t>(stored));
      return convert<T>(bits_as<Vec<int32_t>>(_mm256_cvtepu8_epi32(bytes)));
    }
#endif
    return convert<T>(convert<int32_t>(convert<uint16_t>(stored)));
  }
  template <class V>
  static ALWAYS_INLINE Vec<uint8_t, lanes_of<V>> narrow(V value) {
    const auto whole = convert<int32_t>(value);
#ifdef __AVX2__
    if constexpr (lanes_of<V> == 8) {
      const __m256i low_bytes =
          _mm256_shuffle_epi8(bits_as<__m256i>(whole), _mm256_set1_epi32(0x0c080400));
      return bits_as<Vec<uint8_t, 8>>(_mm_cvtsi128_si64(_mm_unpacklo_epi32(
          _mm256_castsi256_si128(low_bytes), _mm256_extracti128_si256(low_bytes, 1))));
    }
#endif
    return convert<uint8_t>(convert<uint16_t>(whole));
  }
};

// The bits of value as a float. A double is rounded to odd, which a second rounding cannot spoil.
template <class V>
ALWAYS_INLINE auto float_bits(V value) {
  using Bits = Vec<uint32_t, lanes_of<V>>;
  if constexpr (std::is_same_v<Element<V>, float>) {
    return bits_as<Bits>(value);
  } else {
    const auto nearest = convert<float>(value);
    const V back = convert<double>(nearest);
    const Bits overshot = convert<uint32_t>(value < 0 ? back < value : back > value);
    return (bits_as<Bits>(nearest) + overshot) | (convert<uint32_t>(back != value) & 1);
  }
}

// g++ would do this in two halves.
template <class V>
ALWAYS_INLINE Vec<uint32_t, lanes_of<V>> extend_to_32_bits(V stored) {
#ifdef __AVX512F__
  if constexpr (lanes_of<V> == 16)
    return bits_as<Vec<uint32_t>>(_mm512_maskz_cvtepu16_epi32(0xffff, bits_as<__m256i>(stored)));
#endif
#ifdef __AVX2__
  if constexpr (lanes_of<V> == 8)
    return bits_as<Vec<uint32_t, 8>>(_mm256_cvtepu16_epi32(bits_as<__m128i>(stored)));
#endif
  return convert<uint32_t>(stored);
}

template <class V>
ALWAYS_INLINE Vec<uint16_t, lanes_of<V>> upper_halves(V words) {
#ifdef __AVX512F__
  if constexpr (lanes_of<V> == 16) {
    const auto halves = bits_as<Vec<uint16_t>>(words);
    return __builtin_shufflevector(halves, halves, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25,
                                   27, 29, 31);
  }
#endif
  return convert<uint16_t>(words >> 16);
}

struct BFloat16 {
  using Stored = uint16_t;
  template <class T, class V>
  static ALWAYS_INLINE Vec<T> widen(V stored) {
    return convert<T>(bits_as<Vec<float, lanes<T>>>(extend_to_32_bits(stored) << 16));
  }
  template <class V>
  static ALWAYS_INLINE auto narrow(V value) {
    const auto bits = float_bits(value);
    const auto number = bits_as<Vec<float, lanes_of<V>>>(bits);
    return upper_halves(number != number ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1));
  }
};

struct Float16 {
  using Stored = uint16_t;
  template <class T, class V>
  static ALWAYS_INLINE Vec<T> widen(V stored) {
#ifdef __AVX512F__
    if constexpr (lanes_of<V> == 16) return _mm512_maskz_cvtph_ps(0xffff, bits_as<__m256i>(stored));
#endif
#ifdef __AVX2__
    if constexpr (lanes_of<V> == 8) return convert<T>(_mm256_cvtph_ps(bits_as<__m128i>(stored)));
#endif
    using Floats = Vec<float, lanes<T>>;
    using Bits = Vec<uint32_t, lanes<T>>;
    const Bits bits = convert<uint32_t>(stored);
    const Bits size = bits & 0x7fff;
    const Bits normal = (size << 13) + (112 << 23);
    const Bits subnormal = bits_as<Bits>(convert<float>(convert<int32_t>(size)) * 0x1p-24F);
    const Bits magnitude = size < 0x400 ? subnormal : size < 0x7c00 ? normal : normal | 0x7f800000;
    return convert<T>(bits_as<Floats>(magnitude | (bits & 0x8000) << 16));
  }

  template <class V>
  static ALWAYS_INLINE Vec<uint16_t, lanes_of<V>> narrow(V value) {
    using Floats = Vec<float, lanes_of<V>>;
    using Bits = Vec<uint32_t, lanes_of<V>>;
    const Bits bits = float_bits(value);
#ifdef __AVX512F__
    if constexpr (lanes_of<V> == 16) {
      return bits_as<Vec<uint16_t, 16>>(_mm512_maskz_cvtps_ph(0xffff, bits_as<__m512>(bits), 0));
    }
#endif
#ifdef __AVX2__
    if constexpr (lanes_of<V> == 8) {
      return bits_as<Vec<uint16_t, 8>>(_mm256_cvtps_ph(bits_as<__m256>(bits), 0));
    }
#endif
    const Bits size = bits & 0x7fffffff;
    const Bits normal = (size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    // Adding one half leaves the multiple of 2^-24, rounded, in the low bits.
    const Bits subnormal = bits_as<Bits>(bits_as<Floats>(size) + 0.5F) & 0x7ff;
    const Bits too_large = size > 0x7f800000 ? Bits{} + 0x7e00 : Bits{} + 0x7c00;
    const Bits magnitude = size < (113 << 23) ? subnormal : size < (143 << 23) ? normal : too_large;
    return convert<uint16_t>(magnitude | (bits >> 16 & 0x8000));
  }
};

}  // namespace LAMINA_ISA
}  // namespace lamina::cpu
