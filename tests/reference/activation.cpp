#include "reference/activation.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <stdexcept>

namespace lamina::test::reference {
namespace {

using Real = long double;
constexpr Real pi = std::numbers::pi_v<Real>;

Real sigmoid(Real x) { return 1 / (1 + std::exp(-x)); }

Activated plain(Real value, Real slope, Real growth = 1) {
  return {value, slope, growth * std::abs(value), growth * std::abs(slope)};
}

// x * share. The share rises at this rate, and is made of exp(-|exponent|).
Activated weighted(Real x, Real share, Real rate, Real exponent) {
  const Real growth = 1 + std::abs(exponent) * std::min<Real>(1, 2 * (1 - share));
  return {x * share, share + x * rate, growth * std::abs(x * share),
          growth * share + (1 + std::abs(exponent)) * std::abs(x * rate)};
}

}  // namespace

Activated activate(lamina_function function, Real x, Real parameter) {
  const Real ramp = std::clamp<Real>(x + 3, 0, 6) / 6;
  switch (function) {
    case LAMINA_COPY:
      return plain(x, 1);
    case LAMINA_RELU:
      return plain(x < 0 ? 0 : x, x <= 0 ? 0 : 1);
    case LAMINA_ELU: {
      if (!(x <= 0)) return plain(x, 1);
      Activated result = plain(parameter * std::expm1(x), parameter * std::exp(x));
      result.slope_magnitude *= 1 - x / 2;
      return result;
    }
    case LAMINA_TANH: {
      Activated result = plain(std::tanh(x), 4 * sigmoid(2 * x) * sigmoid(-2 * x));
      result.slope_magnitude *= 1 + std::abs(x);
      return result;
    }
    case LAMINA_SILU:
      return weighted(x, sigmoid(x), sigmoid(x) * sigmoid(-x), x / 2);
    case LAMINA_GELU:
      return weighted(x, std::erfc(-x / std::sqrt(2.0L)) / 2,
                      std::exp(-x * x / 2) / std::sqrt(2 * pi), x * x / 2);
    case LAMINA_GELU_TANH: {
      // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel.
      const Real factor = 2 * std::sqrt(2 / pi);
      const Real u = factor * (x + 0.044715L * x * x * x);
      return weighted(x, sigmoid(u), sigmoid(u) * sigmoid(-u) * factor * (1 + 0.134145L * x * x),
                      u);
    }
    case LAMINA_SIGMOID:
      return plain(sigmoid(x), sigmoid(x) * sigmoid(-x), 1 + std::min<Real>(std::abs(x), 800) / 2);
    case LAMINA_LEAKY_RELU:
      return x > 0 ? plain(x, 1) : plain(parameter * x, parameter);
    case LAMINA_RELU6:
      return plain(std::clamp<Real>(x, 0, 6), x > 0 && x < 6 ? 1 : 0);
    case LAMINA_HARDSWISH:
      return {x * ramp, x <= -3 ? 0 : x >= 3 ? 1 : x / 3 + 0.5L, std::abs(x * ramp), 1};
    case LAMINA_HARDSIGMOID:
      return plain(ramp, std::abs(x) < 3 ? 1.0L / 6 : 0);
    default:
      throw std::logic_error("this activation has no reference");
  }
}

// Where the slope is a constant 0, even a dy that is not finite gives 0.
Real gated(lamina_function function, Real dy, Real x, Real parameter) {
  const Real slope = activate(function, x, parameter).slope;
  const bool has_flat_part = function == LAMINA_RELU || function == LAMINA_RELU6 ||
                             function == LAMINA_HARDSIGMOID ||
                             (function == LAMINA_HARDSWISH && x <= -3);
  return has_flat_part && slope == 0 ? 0 : dy * slope;
}

}  // namespace lamina::test::reference
