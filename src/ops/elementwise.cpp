#include "ops/elementwise.hpp"

#include <cmath>

#include "core/loop_nest.hpp"

namespace lamina::ops {
namespace {

constexpr std::array<int, 4> input_counts = {0, 1, 1, 2};  // by Function
constexpr std::array<const char*, 3> input_names = {"a", "b", "c"};

void check_fill_value(double value, DType dtype) {
  if (!is_integer(dtype)) return;
  const double limit = dtype == DType::uint8 ? 0x1p8 : dtype == DType::int32 ? 0x1p31 : 0x1p63;
  const double lowest = dtype == DType::uint8 ? 0 : -limit;
  require(value == std::trunc(value) && value >= lowest && value < limit, "scalar: ", value,
          " is not a value of ", dtype);
}

void check_types(const Elementwise& problem) {
  const Operand& y = problem.y;
  const Operand& a = problem.inputs[0];
  const bool moves_values =
      problem.function == Function::fill || problem.function == Function::copy;
  if (!(moves_values && is_integer(y.dtype))) require_floating(y);
  if (problem.function == Function::fill) check_fill_value(problem.scalar, y.dtype);
  if (problem.function == Function::copy && is_floating(y.dtype)) {
    if (!is_integer(a.dtype)) require_floating(a);
    return;
  }
  for (const Operand& input : problem.inputs) require_type_of(input, y);
}

}  // namespace

Elementwise describe_elementwise(const lamina_elementwise_desc& desc,
                                 const std::array<Operand, 3>& inputs, const Operand& y) {
  require_in_range("function", desc.function, 0, input_counts.size() - 1);
  require_in_range("reserved", desc.reserved, 0, 0);
  require(desc.scalar[1] == 0, "scalar: a real function takes no imaginary part");
  const int count = input_counts[desc.function];

  std::vector<Layout> views{y};
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const Operand& input = inputs[i];
    require(static_cast<bool>(input) == (i < count), input_names[i], ": this function takes ",
            count, count == 1 ? " input" : " inputs");
    if (!input) continue;
    require(input.broadcasts_to(y.shape), input.name, ": the shape ", input.shape,
            " does not broadcast to ", y.shape);
    views.push_back(input.broadcast_to(y.shape));
  }
  Elementwise problem{static_cast<Function>(desc.function), inputs, y, desc.scalar[0]};
  check_types(problem);

  views = simplify_loops(views);
  static_cast<Layout&>(problem.y) = views[0];
  for (int i = 0; i < count; ++i) static_cast<Layout&>(problem.inputs[i]) = views[1 + i];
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
