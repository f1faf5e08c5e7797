#include "ops/elementwise.hpp"

#include <cmath>

#include "core/complex.hpp"
#include "core/loop_nest.hpp"
#include "ops/activation.hpp"

namespace lamina::ops {
namespace {

constexpr std::array<const char*, 3> input_names = {"a", "b", "c"};

bool is_among(lamina_function function, lamina_function first, lamina_function last) {
  return function >= first && function <= last;
}

int arity_of(lamina_function function) {
  switch (function) {
    case LAMINA_FILL:
      return 0;
    case LAMINA_COPY:
      return 1;
    case LAMINA_ADDCMUL:
    case LAMINA_ADDCDIV:
      return 3;
    default:
      return is_activation(function) || is_among(function, LAMINA_ABS, LAMINA_SIGN) ? 1 : 2;
  }
}

void check_presence(const Elementwise& problem) {
  const auto& [a, b, c] = problem.inputs;
  const int arity = problem.arity();
  const bool scalar_may_stand_in = is_among(problem.function, LAMINA_ADD, LAMINA_WITH_IMAG);
  require(!scalar_may_stand_in || a || b, "a: the scalar stands in for a or b, but not for both");
  for (int i = 0; i < std::ssize(problem.inputs); ++i) {
    require(problem.inputs[i] ? i < arity : i >= arity || scalar_may_stand_in, input_names[i],
            ": this function takes ", arity, arity == 1 ? " input" : " inputs");
  }
}

void check_fill_value(double value, DType dtype) {
  if (!is_integer(dtype)) return;
  const double limit = dtype == DType::uint8 ? 0x1p8 : dtype == DType::int32 ? 0x1p31 : 0x1p63;
  const double lowest = dtype == DType::uint8 ? 0 : -limit;
  require(value == std::trunc(value) && value >= lowest && value < limit, "scalar: ", value,
          " is not a value of ", dtype);
}

// The scalar is checked in the place of an absent operand.
void require_real(const Operand& operand, const Elementwise& problem) {
  require(operand || problem.scalar_imag == 0, "scalar: stands in for a real operand");
  if (!operand || !is_complex(operand.dtype)) return;
  fail(LAMINA_INVALID_TYPE, operand.name, ": expected a real type, got ", operand.dtype);
}

void check_types(const Elementwise& problem) {
  const lamina_function function = problem.function;
  const auto& [a, b, c] = problem.inputs;
  const Operand& y = problem.y;
  require(problem.scalar_imag == 0 || is_complex(y.dtype), "scalar: has an imaginary part, but ",
          y.name, " is ", y.dtype);
  if (function == LAMINA_FILL) return check_fill_value(problem.scalar, y.dtype);
  if (function == LAMINA_COPY) {
    return is_integer(y.dtype) ? require_type_of(a, y) : require_room_for(a, y);
  }
  if (function == LAMINA_BERNOULLI && y.dtype != DType::float32) {
    fail(LAMINA_INVALID_TYPE, y.name, ": expected float32, got ", y.dtype);
  }
  if (is_among(function, LAMINA_RELU, LAMINA_ABS_BACKWARD) || function > LAMINA_MASKED_FILL) {
    require_floating(y);
    for (const Operand& input : problem.inputs) require_type_of(input, y);
    return;
  }

  require_floating_or_complex(y);
  const bool joins_parts = is_among(function, LAMINA_POLAR, LAMINA_WITH_IMAG);
  if (joins_parts && !is_complex(y.dtype)) {
    fail(LAMINA_INVALID_TYPE, y.name, ": expected a complex type, got ", y.dtype);
  }
  if (function == LAMINA_POLAR) require_real(a, problem);
  if (joins_parts || function == LAMINA_MASKED_FILL) require_real(b, problem);
  for (const Operand& input : problem.inputs) {
    if (function == LAMINA_MASKED_FILL && &input == &b) continue;
    require_precision_of(input, y);
    if (!is_among(function, LAMINA_ABS, LAMINA_HALF_PLANE)) require_room_for(input, y);
  }
}

}  // namespace

void require_precision_of(const Operand& operand, const Operand& model) {
  if (!operand || part_of(operand.dtype) == part_of(model.dtype)) return;
  fail(LAMINA_INVALID_TYPE, operand.name, ": expected the precision of ", model.name, ", which is ",
       model.dtype, ", got ", operand.dtype);
}

void require_floating_or_complex(const Operand& operand) {
  if (!is_integer(operand.dtype)) return;
  fail(LAMINA_INVALID_TYPE, operand.name, ": expected a floating-point or complex type, got ",
       operand.dtype);
}

void require_room_for(const Operand& source, const Operand& result) {
  if (!source || !is_complex(source.dtype) || is_complex(result.dtype)) return;
  fail(LAMINA_INVALID_TYPE, source.name, ": is ", source.dtype, ", but ", result.name,
       " has the real type ", result.dtype);
}

int Elementwise::arity() const { return arity_of(function); }

Elementwise describe_elementwise(const lamina_elementwise_desc& desc,
                                 const std::array<Operand, 3>& inputs, const Operand& y) {
  require(is_among(desc.function, LAMINA_FILL, LAMINA_MASKED_FILL) ||
              desc.function == LAMINA_BERNOULLI || is_activation(desc.function) ||
              is_activation_gradient(desc.function),
          "function: ", desc.function, " is not a lamina_function");
  require_in_range("reserved", desc.reserved, 0, 0);
  require(desc.function != LAMINA_BERNOULLI || (desc.scalar[0] >= 0 && desc.scalar[0] <= 1),
          "scalar: expected a probability, got ", desc.scalar[0]);
  Elementwise problem{desc.function, inputs, y, desc.scalar[0], desc.scalar[1]};
  check_presence(problem);

  std::vector<Layout> views{y};
  for (const Operand& input : inputs) {
    if (!input) continue;
    require(input.broadcasts_to(y.shape), input.name, ": the shape ", input.shape,
            " does not broadcast to ", y.shape);
    views.push_back(input.broadcast_to(y.shape));
  }
  check_types(problem);

  views = simplify_loops(views);
  auto view = views.begin();
  static_cast<Layout&>(problem.y) = *view;
  for (Operand& input : problem.inputs) {
    if (input) static_cast<Layout&>(input) = *++view;
  }
  return problem;
}

Elementwise describe_copy(const Operand& source, const Operand& destination) {
  return describe_elementwise(LAMINA_ELEMENTWISE_DESC_INIT, {source}, destination);
}

Elementwise describe_zero_fill(const Operand& destination) {
  lamina_elementwise_desc desc = LAMINA_ELEMENTWISE_DESC_INIT;
  desc.function = LAMINA_FILL;
  return describe_elementwise(desc, {}, destination);
}

}  // namespace lamina::ops
