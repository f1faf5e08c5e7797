// Exponentials, logarithms and powers, good to a few units in the last place.
#pragma once

#include "cpu/simd/vector.hpp"

namespace lamina::cpu {
inline namespace LAMINA_ISA {

template <class T>
struct Real {
  static constexpr bool single = sizeof(T) == 4;
  static constexpr int mantissa_bits = single ? 23 : 52;
  static constexpr int exponent_bias = single ? 127 : 1023;
  // Adding this rounds a small number to an integer, which the low bits of the sum then hold.
  static constexpr T rounder = single ? 0x1.8p23 : 0x1.8p52;
  // The first part has so few bits that its product with an exponent is exact.
  static constexpr T ln2_high = single ? 0.693359375 : 0x1.62e42feep-1;
  static constexpr T ln2_low = single ? -2.12194440054690583e-4 : 0x1.a39ef35793c76p-33;
  static constexpr T infinity = __builtin_inf();
};

template <class V>
ALWAYS_INLINE Element<V> largest_lane(V value) {
  if constexpr (lanes_of<V> == 2) {
    return value[0] > value[1] ? value[0] : value[1];
  } else {
    Vec<Element<V>, lanes_of<V> / 2> halves[2];
    __builtin_memcpy(halves, &value, sizeof value);
    return largest_lane(larger(halves[0], halves[1]));
  }
}

// 2^n, from n + rounder.
template <class V>
ALWAYS_INLINE V power_of_two(V rounded) {
  using R = Real<Element<V>>;
  return bits_as<V>((bits_as<Mask<Element<V>>>(rounded) + R::exponent_bias) << R::mantissa_bits);
}

// The terms of exp(r) from r^first on, over r^first and 2^shift, for r within ln(2) / 2 of 0.
template <int first, int shift = 0, class V>
ALWAYS_INLINE V exp_series(V r) {
  using T = Element<V>;
  // In single precision, a fit that is as good as Taylor's series with a term more.
  constexpr double fitted[] = {
      1, 1, 0.499999982, 0.166665435, 0.0416672004, 0.00836653816, 0.0013882518};
  constexpr int degree = Real<T>::single ? 6 : 13;
  constexpr double scale = 1.0 / (int64_t{1} << shift);
  double taylor = scale;
  UNROLL
  for (int i = 2; i <= degree; ++i) taylor /= i;
  V series = splat(T(Real<T>::single ? scale * fitted[6] : taylor));
  UNROLL
  for (int i = degree; i > first; --i) {
    series = series * r + T(Real<T>::single ? scale * fitted[i - 1] : taylor *= i);
  }
  return series;
}

template <class V>
ALWAYS_INLINE V exp(V x) {
  using T = Element<V>;
  using R = Real<T>;
  constexpr T limit = R::single ? 110 : 760;  // beyond it every result is 0 or infinite
  x = x < -limit ? splat(-limit) : x;
  x = x > limit ? splat(limit) : x;
  const V shifted = x * T(1.4426950408889634) + R::rounder;
  const V n = shifted - R::rounder;
  const V r = x - n * R::ln2_high - n * R::ln2_low;

  // 2^n is applied in halves, so that subnormal and infinite results come out right.
  const V half = n * T(0.5) + R::rounder;
  return exp_series<0>(r) * power_of_two(half) * power_of_two(shifted - (half - R::rounder));
}

// A quicker exp, for x that is not positive. It keeps NaN.
template <class V>
ALWAYS_INLINE V exp_of_negative(V x) {
  using T = Element<V>;
  using R = Real<T>;
  x = larger(splat<T>(R::single ? -104.5 : -746), x);  // where the result is 0
#ifdef __AVX512F__
  if constexpr (std::is_same_v<V, Vec<float, 16>>) {
    const V n = x * T(1.4426950408889634) + R::rounder - R::rounder;
    return _mm512_maskz_scalef_ps(0xffff, exp_series<0>(x - n * R::ln2_high - n * R::ln2_low), n);
  }
#endif
  // The series takes 2^-shift from the power of two, which is then normal for a subnormal result.
  constexpr int shift = R::mantissa_bits + 1;
  constexpr T rounder = R::rounder + shift;
  const V shifted = x * T(1.4426950408889634) + rounder;
  const V n = shifted - rounder;
  return exp_series<0, shift>(x - n * R::ln2_high - n * R::ln2_low) * power_of_two(shifted);
}

// exp(x) - 1, accurate near 0. It is for x that is not positive, and keeps NaN.
template <class V>
ALWAYS_INLINE V expm1_of_negative(V x) {
  using T = Element<V>;
  using R = Real<T>;
  x = larger(splat<T>(-40), x);
  const V shifted = x * T(1.4426950408889634) + R::rounder;
  // One part of ln 2 will do: its error shrinks with 2^n, and the result does not.
  const V r = x - (shifted - R::rounder) * T(0.6931471805599453);
  const V power = power_of_two(shifted);
  return power * (r + r * r * exp_series<2>(r)) + (power - 1);
}

// For positive normal numbers.
template <class V>
ALWAYS_INLINE V log_of_normal(V x) {
  using T = Element<V>;
  using R = Real<T>;
  using Bits = Mask<T>;
  // x = m * 2^n, with m from sqrt(1/2) to sqrt(2).
  const Bits exponent =
      (bits_as<Bits>(x) - bits_as<Bits>(splat(T(0.7071067811865476)))) >> R::mantissa_bits;
  const V m = bits_as<V>(bits_as<Bits>(x) - (exponent << R::mantissa_bits));
  const V n = bits_as<V>(exponent + bits_as<Bits>(splat(R::rounder))) - R::rounder;

  // log m = 2 atanh z
  const V z = (m - 1) / (m + 1);
  V series{};
  UNROLL
  for (int i = R::single ? 9 : 21; i > 0; i -= 2) series = series * (z * z) + T(2.0 / i);
  return n * R::ln2_high + (series * z + n * R::ln2_low);
}

template <class V, class Function>
[[gnu::noinline, gnu::cold]] V lane_by_lane(V value, Mask<Element<V>> chosen, Function function) {
  for (int i = 0; i < lanes_of<V>; ++i) {
    if (chosen[i]) value[i] = static_cast<Element<V>>(function(i));
  }
  return value;
}

// Puts function(lane's number) in the unusual lanes: the way out for zeros, infinities and the
// like. The other lanes keep their bits, which must not depend on their neighbours.
template <class V, class Function>
ALWAYS_INLINE V mended(V value, Mask<Element<V>> unusual, Function function) {
  return any(unusual) ? lane_by_lane(value, unusual, function) : value;
}

// The lanes that are not positive, or so near the ends of the range that a step might overflow.
template <class V>
ALWAYS_INLINE auto immoderate(V x) {
  return ~((x > Element<V>(1e-30)) & (x < Element<V>(1e30)));
}

template <class V>
ALWAYS_INLINE V log(V x) {
  return mended(log_of_normal(x), immoderate(x), [=](int i) { return __builtin_log(x[i]); });
}

template <class V>
ALWAYS_INLINE V sqrt(V x) {
  UNROLL
  for (int i = 0; i < lanes_of<V>; ++i) {
    if constexpr (Real<Element<V>>::single) {
      x[i] = __builtin_sqrtf(x[i]);
    } else {
      x[i] = __builtin_sqrt(x[i]);
    }
  }
  return x;
}

// x^-0.75, for moderate x. The steps depend on one another, so each is taken for all vectors first.
template <class V, int n>
ALWAYS_INLINE void raise_to_minus_three_quarters(V (&x)[n]) {
#ifdef __AVX2__
  if constexpr (Real<Element<V>>::single) {
#ifdef __AVX512F__
    const auto inverse_root = [](V v)
                                  INLINE_LAMBDA -> V { return _mm512_maskz_rsqrt14_ps(0xffff, v); };
#else
    const auto inverse_root = [](V v) INLINE_LAMBDA -> V { return _mm256_rsqrt_ps(v); };
#endif
    // Two 12-bit estimates give t near x^-0.25, and a series in its residual corrects t^3.
    V t[n];
    V cube[n];
    UNROLL for (int i = 0; i < n; ++i) t[i] = x[i] * inverse_root(x[i]);
    UNROLL for (int i = 0; i < n; ++i) t[i] = inverse_root(t[i]);
    UNROLL for (int i = 0; i < n; ++i) cube[i] = t[i] * t[i] * t[i];
    UNROLL for (int i = 0; i < n; ++i) t[i] = 1 - x[i] * t[i] * cube[i];
    UNROLL for (int i = 0; i < n; ++i) x[i] = cube[i] + cube[i] * t[i] * (0.75F + 0.65625F * t[i]);
    return;
  }
#endif
  UNROLL for (int i = 0; i < n; ++i) x[i] = sqrt(x[i]);
  UNROLL for (int i = 0; i < n; ++i) x[i] = 1 / (x[i] * sqrt(x[i]));
}

// For moderate x.
template <class V>
[[gnu::noinline]] V pow(V x, Element<V> exponent) {
  return exp(exponent * log_of_normal(x));
}

template <class V, int n>
ALWAYS_INLINE void raise_to(V (&x)[n], Element<V> exponent) {
  V bases[n];
  Mask<Element<V>> unusual{};
  UNROLL for (int i = 0; i < n; ++i) unusual |= immoderate(bases[i] = x[i]);
  if (exponent == Element<V>(-0.75)) [[likely]] {
    raise_to_minus_three_quarters(x);
  } else {
    UNROLL for (int i = 0; i < n; ++i) x[i] = pow(x[i], exponent);
  }
  if (!any(unusual)) [[likely]]
    return;
  UNROLL for (int i = 0; i < n; ++i) {
    x[i] = lane_by_lane(x[i], immoderate(bases[i]), [base = bases[i], exponent](int lane) {
      return __builtin_pow(base[lane], exponent);
    });
  }
}

}  // namespace LAMINA_ISA
}  // namespace lamina::cpu
