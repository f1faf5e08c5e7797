#include "reference/elementwise.hpp"

#include <bit>
#include <cmath>

#include "reference/activation.hpp"

namespace lamina::test::reference {
namespace {

// Its range holds the square of any double.
using Wide = std::complex<long double>;

// A real factor scales each part, so that an infinity does not meet a 0.
Wide times(Wide a, Wide b) {
  return b.imag() == 0 && a.imag() == 0 ? Wide(a.real() * b.real()) : a * b;
}
Wide over(Wide a, Wide b, bool complex) {
  return !complex ? Wide(a.real() / b.real()) : b.imag() == 0 ? a / b.real() : a / b;
}

uint32_t mixed(uint32_t x) {
  x ^= x >> 16;
  x *= 0x85ebca6b;
  x ^= x >> 13;
  x *= 0xc2b2ae35;
  return x ^ (x >> 16);
}

double uniform_of(float a, float b) {
  const uint32_t sum = mixed(std::bit_cast<uint32_t>(a)) + mixed(~std::bit_cast<uint32_t>(b));
  return std::ldexp(mixed(sum) >> 8, -24);
}

long double of_reals(lamina_function function, long double a, long double b, long double scalar) {
  switch (function) {
    case LAMINA_BERNOULLI:
      return uniform_of(static_cast<float>(a), static_cast<float>(b)) < scalar ? 1 : 0;
    case LAMINA_RELU_BACKWARD:
      return gated(LAMINA_RELU, a, b, scalar);
    case LAMINA_ELU_BACKWARD:
      return gated(LAMINA_ELU, a, b, scalar);
    case LAMINA_ELU_BACKWARD_FROM_OUTPUT:
      return b <= 0 ? a * (b + scalar) : a;
    case LAMINA_TANH_BACKWARD:
      return a * (1 - b * b);
    case LAMINA_ABS_BACKWARD:
      return b > 0 ? a : b < 0 ? -a : scalar * a;
    default:
      return function < LAMINA_BACKWARD ? activate(function, a, scalar).value
                                        : gated(function - LAMINA_BACKWARD, a, b, scalar);
  }
}

Wide principal_power(Wide a, Wide b) {
  if (b == Wide(0)) return 1;
  return a == Wide(0) && b.real() > 0 ? 0 : std::exp(b * std::log(a));
}

Wide value_of(lamina_function function, Wide a, Wide b, Wide c, Wide scalar, bool complex) {
  switch (function) {
    case LAMINA_FILL:
      return scalar;
    case LAMINA_COPY:
      return a;
    case LAMINA_ABS:
      return std::abs(a);
    case LAMINA_ABS_SQUARED:
      return a.real() * a.real() + a.imag() * a.imag();
    case LAMINA_ANGLE:
      return std::arg(a);
    case LAMINA_REAL:
      return a.real();
    case LAMINA_IMAG:
      return a.imag();
    case LAMINA_HALF_PLANE:
      return (std::abs(a.real()) <= 1e-6 && a.imag() != 0 ? a.imag() : a.real()) < 0 ? -1 : 1;
    case LAMINA_CONJ:
      return std::conj(a);
    case LAMINA_SIGN:
      if (!complex && std::isinf(a.real())) return std::copysign(1.0L, a.real());
      return a == Wide(0) ? 0 : a / std::abs(a);
    case LAMINA_ADD:
      return a + b;
    case LAMINA_SUBTRACT:
      return a - b;
    case LAMINA_MULTIPLY:
      return times(a, b);
    case LAMINA_DIVIDE:
      return over(a, b, complex);
    case LAMINA_POWER:
      return complex ? principal_power(a, b) : std::pow(a.real(), b.real());
    case LAMINA_POLAR:
      return a.real() * Wide(std::cos(b.real()), std::sin(b.real()));
    case LAMINA_WITH_REAL:
      return {b.real(), a.imag()};
    case LAMINA_WITH_IMAG:
      return {a.real(), b.real()};
    case LAMINA_ADD_SCALED:
      return a + times(scalar, b);
    case LAMINA_ADDCMUL:
      return a + times(scalar, times(b, c));
    case LAMINA_ADDCDIV:
      return a + times(scalar, over(b, c, complex));
    case LAMINA_MASKED_FILL:
      return b.real() != 0 ? scalar : a;
    default:
      return of_reals(function, a.real(), b.real(), scalar.real());
  }
}

long double magnitude_of(lamina_function function, Wide value, Wide a, Wide b, long double scalar,
                         bool complex) {
  if (function == LAMINA_BERNOULLI) return value.real();
  if (function > LAMINA_MASKED_FILL) {
    const long double magnitude =
        function < LAMINA_BACKWARD
            ? activate(function, a.real(), scalar).value_magnitude
            : std::abs(a) * activate(function - LAMINA_BACKWARD, b.real(), scalar).slope_magnitude;
    return std::isfinite(magnitude) ? magnitude : 0;
  }
  if (function >= LAMINA_ADD_SCALED && function <= LAMINA_ADDCDIV) {
    return std::abs(a) + std::abs(value - a);
  }
  // An exponential multiplies the error of its argument.
  long double growth = 1;
  if (function == LAMINA_ELU_BACKWARD && b.real() < 0) growth -= b.real() / 2;
  if (function == LAMINA_POWER && complex) growth += std::abs(b) * (1 + std::abs(std::log(a)));
  return value == Wide(0) ? 0 : growth * std::abs(value);
}

}  // namespace

Sums elementwise(const ElementwiseDesc& desc, const std::array<std::optional<Array>, 3>& inputs,
                 const Shape& y, bool complex_result) {
  const Wide scalar(desc.scalar, desc.scalar_imag);
  std::array<Array, 3> spread;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]) spread[i] = inputs[i]->broadcast_to(y);
  }
  Sums result{complex_result ? Array::complex(y) : Array(y), Array(y)};
  for (int64_t i = 0; i < result.values.count(); ++i) {
    const auto input = [&](int which) {
      return inputs[which] ? Wide(spread[which].at(i)) : scalar;
    };
    const Wide value =
        value_of(desc.function, input(0), input(1), input(2), scalar, complex_result);
    result.values.set(i, Complex(value));
    result.magnitudes[i] = static_cast<double>(
        magnitude_of(desc.function, value, input(0), input(1), desc.scalar, complex_result));
  }
  return result;
}

Array elementwise(const ElementwiseDesc& desc, const std::vector<Array>& inputs, const Shape& y) {
  std::array<std::optional<Array>, 3> present;
  std::ranges::copy(inputs, present.begin());
  return elementwise(desc, present, y, false).values;
}

}  // namespace lamina::test::reference
