// The activations and their gradients, on vectors. gpu/lib/activations.cl has the same formulas.
#pragma once

#include <lamina/c/elementwise.h>

#include "cpu/simd/angles.hpp"
#include "cpu/simd/math.hpp"

namespace lamina::cpu {
inline namespace LAMINA_ISA {

// A probability and 1 less it, each accurate however small it is.
template <class V>
struct Odds {
  V below, above;
};

template <class V>
ALWAYS_INLINE Odds<V> logistic(V x) {
  const V e = exp_of_negative(-magnitude(x));
  const V large = 1 / (1 + e), small = e * large;
  return {x < 0 ? small : large, x < 0 ? large : small};
}

// factor * logistic(x).below, in fewer steps.
template <class V>
ALWAYS_INLINE V times_logistic(V factor, V x) {
  const V e = exp_of_negative(-magnitude(x));
  return (x < 0 ? factor * e : factor) / (1 + e);
}

// exp(-x^2 / 2)
template <class V>
ALWAYS_INLINE V bell(V x) {
  return exp_of_negative(x * x * Element<V>(-0.5));
}

template <class V, int n>
ALWAYS_INLINE V polynomial(V x, const double (&highest_first)[n]) {
  V sum = splat(Element<V>(highest_first[0]));
  UNROLL
  for (int i = 1; i < n; ++i) sum = sum * x + Element<V>(highest_first[i]);
  return sum;
}

// The standard normal distribution function. Its tail is bell(x) * t * P(t), with
// t = 1 / (1 + |x| / k). P is a Chebyshev interpolant over the x whose tail does not underflow.
template <class V>
ALWAYS_INLINE V normal_below(V x, V bell_of_x) {
  using T = Element<V>;
  constexpr double single[] = {-0.024833886, 0.13908659, -0.28961006, 0.23834717, -0.065603845,
                               0.12460475,   0.11135647, 0.13370442,  0.13294841};
  // In 2t - 1, since powers of t would cancel.
  constexpr double wide[] = {
      -2.413356355057126e-10, -1.8173863697566723e-11, 3.4810059983754273e-09,
      -3.644648336759115e-09, -1.9095205133726126e-08, 3.856580134192769e-08,
      6.592062144101906e-08,  -2.549512129533793e-07,  -1.56283026011967e-07,
      1.479723182940809e-06,  1.7875139898040247e-07,  -8.786045289440243e-06,
      -4.769666329153394e-07, 5.777370457984405e-05,   3.333606350476228e-05,
      -0.0004077046104725899, -0.0008699230905606333,  0.0018850472413982648,
      0.015099143722674867,   0.04663046448992354,     0.09678435018555472,
      0.15197416049297294,    0.18882128260393788};
  const V t = 1 / (1 + magnitude(x) * T(Real<T>::single ? 1.0 / 3 : 1.0 / 4));
  const V p = Real<T>::single ? polynomial(t, single) : polynomial(2 * t - 1, wide);
  const V tail = p * t * bell_of_x;
  return x < 0 ? tail : 1 - tail;
}

// In float, a small correction is added to x or to 1. Only the last rounding then counts, where a
// quotient would be off by two units in the last place. The polynomial is a least-squares fit.
template <class V>
ALWAYS_INLINE V tanh_of_positive(V x) {
  if constexpr (Real<Element<V>>::single) {
    constexpr double fit[] = {0.000119528035, -0.000833176135, 0.00306528457, -0.00858346745,
                              0.0217790492,   -0.0539515838,   0.133331805,   -0.333333284};
    const V e = exp_of_negative(-2 * x);
    return x < 1 ? x + x * (x * x * polynomial(x * x, fit)) : 1 - 2 * e / (1 + e);
  } else {
    const V e = expm1_of_negative(-2 * x);
    return magnitude(e / (2 + e));
  }
}

// The tanh form of GELU is x * logistic(x * (gelu_linear + gelu_cubic * x^2)).
inline constexpr double gelu_linear = 1.5957691216057308;
inline constexpr double gelu_cubic = gelu_linear * 0.044715;

// x^2, stopped where that logistic has long levelled off, so that it stays finite.
template <class V>
ALWAYS_INLINE V gelu_square(V x) {
  return x * x < 10000 ? x * x : splat<Element<V>>(10000);
}

template <class V>
ALWAYS_INLINE V clamped_to_six(V x) {
  return smaller(splat<Element<V>>(6), relu(x));
}

template <lamina_function function, class V>
ALWAYS_INLINE V activate(V x, [[maybe_unused]] V parameter) {
  using T = Element<V>;
  if constexpr (function == LAMINA_COPY) return x;
  if constexpr (function == LAMINA_RELU) return relu(x);
  if constexpr (function == LAMINA_ELU) return x <= 0 ? parameter * expm1_of_negative(x) : x;
  if constexpr (function == LAMINA_TANH) return times_sign_of(x, tanh_of_positive(magnitude(x)));
  if constexpr (function == LAMINA_SILU) return times_logistic(x, x);
  if constexpr (function == LAMINA_GELU) return x * normal_below(x, bell(x));
  if constexpr (function == LAMINA_GELU_TANH) {
    return times_logistic(x, x * (T(gelu_linear) + T(gelu_cubic) * gelu_square(x)));
  }
  if constexpr (function == LAMINA_SIGMOID) return logistic(x).below;
  if constexpr (function == LAMINA_LEAKY_RELU) return x > 0 ? x : x * parameter;
  if constexpr (function == LAMINA_RELU6) return clamped_to_six(x);
  if constexpr (function == LAMINA_HARDSWISH) return x * (clamped_to_six(x + 3) * T(1.0 / 6));
  if constexpr (function == LAMINA_HARDSIGMOID) return clamped_to_six(x + 3) * T(1.0 / 6);
}

// dy times the derivative at x.
template <lamina_function function, class V>
ALWAYS_INLINE V activation_gradient(V dy, [[maybe_unused]] V x, [[maybe_unused]] V parameter) {
  using T = Element<V>;
  if constexpr (function == LAMINA_COPY) return dy;
  if constexpr (function == LAMINA_RELU) return x <= 0 ? V{} : dy;
  if constexpr (function == LAMINA_ELU) return x <= 0 ? dy * (parameter * exp_of_negative(x)) : dy;
  if constexpr (function == LAMINA_TANH) {
    const Odds<V> odds = logistic(2 * x);
    return dy * (4 * odds.below * odds.above);
  }
  if constexpr (function == LAMINA_SILU) {
    const Odds<V> odds = logistic(x);
    return dy * (odds.below * (1 + x * odds.above));
  }
  if constexpr (function == LAMINA_GELU) {
    const V height = bell(x);
    return dy * (normal_below(x, height) + x * height * T(0.3989422804014327));
  }
  if constexpr (function == LAMINA_GELU_TANH) {
    const V square = gelu_square(x);
    const Odds<V> odds = logistic(x * (T(gelu_linear) + T(gelu_cubic) * square));
    const V steepness = T(gelu_linear) + T(3 * gelu_cubic) * square;
    return dy * (odds.below + odds.below * odds.above * steepness * x);
  }
  if constexpr (function == LAMINA_SIGMOID) {
    const Odds<V> odds = logistic(x);
    return dy * (odds.below * odds.above);
  }
  if constexpr (function == LAMINA_LEAKY_RELU) return x > 0 ? dy : dy * parameter;
  if constexpr (function == LAMINA_RELU6) return ((x > 0) & (x < 6)) ? dy : V{};
  if constexpr (function == LAMINA_HARDSWISH) {
    return x <= -3 ? V{} : x >= 3 ? dy : dy * ((x + T(1.5)) * T(1.0 / 3));
  }
  if constexpr (function == LAMINA_HARDSIGMOID) return magnitude(x) < 3 ? dy * T(1.0 / 6) : V{};
}

// Returns body.operator()<function>(), for an activation or LAMINA_COPY.
template <class Body>
ALWAYS_INLINE auto with_activation(lamina_function function, const Body& body) {
#define LAMINA_TRY(NAME) \
  if (function == LAMINA_##NAME) return body.template operator()<LAMINA_##NAME>();
  LAMINA_EACH_ACTIVATION(LAMINA_TRY)
#undef LAMINA_TRY
  return body.template operator()<LAMINA_COPY>();
}

}  // namespace LAMINA_ISA
}  // namespace lamina::cpu
