// The activation of an operation that fuses one.
#pragma once

#include <lamina/c/elementwise.h>

namespace lamina::ops {

// LAMINA_COPY is not one.
constexpr bool is_activation(lamina_function function) {
#define LAMINA_IS(NAME) function == LAMINA_##NAME ||
  return LAMINA_EACH_ACTIVATION(LAMINA_IS) false;
#undef LAMINA_IS
}

constexpr bool is_activation_gradient(lamina_function function) {
  return function > LAMINA_BACKWARD && is_activation(function - LAMINA_BACKWARD);
}

struct Activation {
  lamina_function function = LAMINA_COPY;
  double parameter = 0;

  explicit operator bool() const { return function != LAMINA_COPY; }
  // Whether the derivative is 1 or one other constant, so that a bit can stand for it.
  constexpr bool has_two_slopes() const {
    return function == LAMINA_RELU || function == LAMINA_RELU6 || function == LAMINA_LEAKY_RELU;
  }
  // Whether the derivative is the same at the result as at the input.
  bool result_tells_gradient() const {
    return has_two_slopes() && (function != LAMINA_LEAKY_RELU || parameter >= 0);
  }
};

// Checks a descriptor's activation and activation_parameter.
Activation describe_activation(lamina_function function, double parameter);

}  // namespace lamina::ops
