// Sines, cosines and arctangents, good to a few units in the last place.
#pragma once

#include "cpu/simd/math.hpp"

namespace lamina::cpu {
inline namespace LAMINA_ISA {

template <class V>
ALWAYS_INLINE auto sign_bits(V x) {
  using Bits = Mask<Element<V>>;
  return bits_as<Bits>(x) & bits_as<Bits>(-V{});
}

// x, negated in the lanes where other has its sign bit set.
template <class V>
ALWAYS_INLINE V times_sign_of(V other, V x) {
  return bits_as<V>(bits_as<Mask<Element<V>>>(x) ^ sign_bits(other));
}

template <class V>
ALWAYS_INLINE V magnitude(V x) {
  return times_sign_of(x, x);
}

template <class V>
struct CosineAndSine {
  V cosine, sine;
};

template <class V>
[[gnu::noinline]] CosineAndSine<V> cosine_and_sine(V x) {
  using T = Element<V>;
  using R = Real<T>;
  // x = n * pi / 2 + r. The first two parts of pi / 2 are short, so their products are exact.
  const V shifted = x * T(0.6366197723675814) + R::rounder;
  const V n = shifted - R::rounder;
  const V r = x - n * T(R::single ? 0x1.92p0 : 0x1.921fb544p0) -
              n * T(R::single ? 0x1.fb4p-12 : 0x1.0b4611a6p-34) -
              n * T(R::single ? 0x1.4442d18469899p-24 : 0x1.3198a2e037073p-69);
  V sine = splat<T>(1);
  V cosine = splat<T>(1);
  UNROLL
  for (int i = R::single ? 10 : 18; i > 0; i -= 2) {
    sine = 1 - sine * (r * r * T(1.0 / (i * (i + 1))));
    cosine = 1 - cosine * (r * r * T(1.0 / (i * (i - 1))));
  }
  sine *= r;

  const auto quadrant = bits_as<Mask<T>>(shifted);
  const V turned_cosine = (quadrant & 1) != 0 ? -sine : cosine;
  const V turned_sine = (quadrant & 1) != 0 ? cosine : sine;
  cosine = (quadrant & 2) != 0 ? -turned_cosine : turned_cosine;
  sine = (quadrant & 2) != 0 ? -turned_sine : turned_sine;
  const auto far = ~(magnitude(x) < 8192);
  return {mended(cosine, far, [=](int i) { return __builtin_cos(x[i]); }),
          mended(sine, far, [=](int i) { return __builtin_sin(x[i]); })};
}

template <class V>
[[gnu::noinline]] V atan2(V y, V x) {
  using T = Element<V>;
  constexpr double pi = 3.141592653589793;
  const auto steep = magnitude(y) > magnitude(x);
  const V near = steep ? magnitude(x) : magnitude(y);
  const V far = steep ? magnitude(y) : magnitude(x);
  // Measured from the axis or from the diagonal, the tangent is at most tan(pi / 8).
  const auto diagonal = near > far * T(0.41421356);
  const V t = (diagonal ? near - far : near) / (diagonal ? near + far : far == 0 ? far + 1 : far);
  V series{};
  UNROLL
  for (int i = Real<T>::single ? 17 : 39; i > 0; i -= 2) series = T(1.0 / i) - series * (t * t);
  V angle = series * t + (diagonal ? splat(T(pi / 4)) : V{});
  angle = steep ? T(pi / 2) - angle : angle;
  angle = times_sign_of(y, sign_bits(x) != 0 ? T(pi) - angle : angle);
  return mended(angle, ~(near + far < T(1e30)), [=](int i) { return __builtin_atan2(y[i], x[i]); });
}

}  // namespace LAMINA_ISA
}  // namespace lamina::cpu
