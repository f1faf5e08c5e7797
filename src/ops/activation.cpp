#include "ops/activation.hpp"

#include "ops/checks.hpp"

namespace lamina::ops {

Activation describe_activation(lamina_function function, double parameter) {
  require(function == LAMINA_COPY || is_activation(function),
          "activation: expected LAMINA_COPY or an activation, got ", function);
  require_finite("activation_parameter", parameter);
  return {function, parameter};
}

}  // namespace lamina::ops
