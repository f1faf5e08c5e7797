// Arithmetic on vectors of real or complex numbers, whose parts are kept in separate registers.
#pragma once

#include "cpu/simd/angles.hpp"
#include "cpu/simd/transpose.hpp"

namespace lamina::cpu {
inline namespace LAMINA_ISA {

// is_real holds for a whole loop, so branches on it are nearly free. It saves work, keeps an
// infinity from meeting a 0, and lets one instance of a function serve every mix of operands.
template <class T>
struct Number {
  Vec<T> re;
  Vec<T> im{};
  bool is_real = true;
};

template <class V>
ALWAYS_INLINE Number<Element<V>> complex_number(V re, V im) {
  return {re, im, false};
}

template <class T>
ALWAYS_INLINE Number<T> operator+(Number<T> a, Number<T> b) {
  return {a.re + b.re, a.im + b.im, a.is_real && b.is_real};
}

template <class T>
ALWAYS_INLINE Number<T> conjugate(Number<T> a) {
  return a.is_real ? a : complex_number(a.re, -a.im);
}

template <class T>
ALWAYS_INLINE Number<T> operator*(Number<T> a, Number<T> b) {
  if (a.is_real)
    return b.is_real ? Number<T>{a.re * b.re} : complex_number(a.re * b.re, a.re * b.im);
  if (b.is_real) return complex_number(a.re * b.re, a.im * b.re);
  return complex_number(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
}

// A NaN part may be passed over.
template <class T>
ALWAYS_INLINE Vec<T> larger_part(Number<T> a) {
  return larger(magnitude(a.re), magnitude(a.im));
}

// Smith's method, which squares nothing. Its sums may double a value, so huge ones are quartered.
template <class T>
ALWAYS_INLINE Number<T> operator/(Number<T> a, Number<T> b) {
  using V = Vec<T>;
  if (b.is_real)
    return a.is_real ? Number<T>{a.re / b.re} : complex_number(a.re / b.re, a.im / b.re);
  constexpr T huge = Real<T>::single ? 0x1p126 : 0x1p1022;
  const V shrink = larger(larger_part(a), larger_part(b)) > huge ? splat<T>(0.25) : splat<T>(1);
  const auto steep = magnitude(b.re) < magnitude(b.im);
  const auto turned = [&](Number<T> z) INLINE_LAMBDA {
    return complex_number<V>((steep ? z.im : z.re) * shrink, (steep ? -z.re : z.im) * shrink);
  };
  const Number<T> top = turned(a), bottom = turned(b);
  const V slope = bottom.im == 0 ? V{} : bottom.im / bottom.re;
  const V divisor = bottom.re + bottom.im * slope;
  return complex_number((top.re + top.im * slope) / divisor, (top.im - top.re * slope) / divisor);
}

template <class T>
ALWAYS_INLINE Vec<T> squared_modulus(Number<T> a) {
  return a.re * a.re + a.im * a.im;
}

// A power of two that takes a to where its square is normal, or with `undo` brings it back.
template <class T>
ALWAYS_INLINE Vec<T> moderating_factor(Number<T> a, bool undo) {
  constexpr T limit = Real<T>::single ? 0x1p44 : 0x1p400;
  constexpr T step = Real<T>::single ? 0x1p88 : 0x1p700;
  const Vec<T> size = larger_part(a);
  return size > limit       ? splat(undo ? step : 1 / step)
         : size < 1 / limit ? splat(undo ? 1 / step : step)
                            : splat<T>(1);
}

template <class T>
ALWAYS_INLINE Number<T> moderated(Number<T> a) {
  return a * Number<T>{moderating_factor(a, false)};
}

template <class T>
ALWAYS_INLINE Vec<T> modulus(Number<T> a) {
  if (a.is_real) return magnitude(a.re);
  const Vec<T> square = squared_modulus(a), plain = sqrt(square);
  if (!any(immoderate(square))) [[likely]]
    return plain;
  constexpr T infinity = Real<T>::infinity;
  const Vec<T> length = sqrt(squared_modulus(moderated(a))) * moderating_factor(a, true);
  const auto infinite = (magnitude(a.re) == infinity) | (magnitude(a.im) == infinity);
  return infinite ? splat(infinity) : immoderate(square) ? length : plain;
}

template <class T>
ALWAYS_INLINE Number<T> sign(Number<T> a) {
  if (a.is_real) return {a.re > 0 ? splat<T>(1) : a.re < 0 ? splat<T>(-1) : a.re};
  a = moderated(a);
  const Vec<T> length = sqrt(squared_modulus(a));
  return a / Number<T>{length == 0 ? splat<T>(1) : length};
}

template <class V>
ALWAYS_INLINE Number<Element<V>> polar(V length, V angle) {
  const auto [cosine, sine] = cosine_and_sine(angle);
  return complex_number(length * cosine, length * sine);
}

// exp(b * log(a)) loses a bit for each doubling of its argument. Single precision makes that good
// by working in double, which itself has only the C library to turn to.
template <class V>
ALWAYS_INLINE V real_power(V a, V b) {
  using T = Element<V>;
  const auto by_library = [=](int i) { return __builtin_pow(a[i], b[i]); };
  if constexpr (Real<T>::single) {
    using Halves = Vec<float, lanes<double>>[2];
    Halves bases, exponents;
    __builtin_memcpy(bases, &a, sizeof a);
    __builtin_memcpy(exponents, &b, sizeof b);
    NO_UNROLL
    for (int i = 0; i < 2; ++i) {
      const Vec<double> logarithm = log_of_normal(magnitude(convert<double>(bases[i])));
      bases[i] = convert<float>(exp(convert<double>(exponents[i]) * logarithm));
    }
    V size;
    __builtin_memcpy(&size, bases, sizeof size);

    const auto is_whole = [](V v) INLINE_LAMBDA {
      return v + Real<T>::rounder - Real<T>::rounder == v;
    };
    const auto plain = ~immoderate(magnitude(a)) & (magnitude(b) < 1e6F) & ((a > 0) | is_whole(b));
    const auto zero = (a == 0) & (b > 0) & (sign_bits(a) == 0);
    const V value = zero ? a : is_whole(b * T(0.5)) ? size : times_sign_of(a, size);
    return mended(value, ~(plain | zero), by_library);
  } else {
    for (int i = 0; i < lanes_of<V>; ++i) a[i] = by_library(i);
    return a;
  }
}

// The modulus may be out of range although both parts are not, so it is never formed.
template <class T>
ALWAYS_INLINE Number<T> complex_log(Number<T> a) {
  const Vec<T> factor = moderating_factor(a, false);
  Vec<T> size = log(sqrt(squared_modulus(a * Number<T>{factor})));
  if (any(factor != 1)) size -= log(factor);
  return complex_number(size, atan2(a.im, a.re));
}

// Likewise, a large modulus is applied in halves.
template <class T>
ALWAYS_INLINE Number<T> complex_exp(Number<T> a) {
  const auto large = a.re > 64;
  const Vec<T> size = exp(large ? a.re * T(0.5) : a.re);
  return polar(size, a.im) * Number<T>{large ? size : splat<T>(1)};
}

// A real power is NaN where only a complex one exists.
template <class T>
ALWAYS_INLINE Number<T> power(Number<T> a, Number<T> b, bool is_real) {
  using V = Vec<T>;
  const auto is_square = (b.re == 2) & (b.im == 0);
  const Number<T> square = a * a;
  if (!any(~is_square)) return square;
  if (is_real) return {is_square ? square.re : real_power(a.re, b.re)};
  const Number<T> z = complex_exp(b * complex_log(a));
  const auto is_one = (b.re == 0) & (b.im == 0);
  const auto is_zero = (a.re == 0) & (a.im == 0) & (b.re > 0);
  return complex_number<V>(is_square ? square.re
                           : is_one  ? splat<T>(1)
                           : is_zero ? V{}
                                     : z.re,
                           is_square            ? square.im
                           : (is_one | is_zero) ? V{}
                                                : z.im);
}

}  // namespace LAMINA_ISA
}  // namespace lamina::cpu
