#include "conformance/trial.hpp"

#include <cmath>

#include "support/numbers.hpp"

namespace lamina::test {
namespace {

Array draw_values(const Operand& operand, Draw kind, Random& random) {
  if (is_integer(operand.dtype)) return random.integers(operand.shape, 0, 255);
  const auto part = [&] {
    return kind == Draw::integers ? random.integers(operand.shape, -2, 2)
                                  : random.reals(operand.shape);
  };
  Array array = part();
  if (is_complex(operand.dtype)) array.imag = part().values;
  for (int64_t i = 0; kind == Draw::sparse && i < array.count(); ++i) {
    if (random.one_in(3)) array.set(i, 0);
  }
  return array;
}

void clear_left_half(Array& array) {
  const int64_t width = array.shape.empty() ? 1 : array.shape.back();
  for (int64_t i = 0; i < array.count(); ++i) {
    if (i % width < width / 2) array.set(i, 0);
  }
}

// They are few, so that most outputs read none, and come in pairs, whose sum may overflow.
void add_huge_pixels(const Operand& operand, Array& array, Random& random) {
  const Shape strides = row_major_strides(array.shape);
  // tf32 rounds the last few values of float32 to infinity.
  const double largest =
      part_of(operand.dtype) == LAMINA_FLOAT32 ? 0x1.ffcp127 : largest_finite(operand.dtype);
  for (int64_t pairs = std::min<int64_t>((array.count() + 199) / 200, 4); pairs > 0; --pairs) {
    Shape index = unravel(random.integer(0, array.count() - 1), array.shape);
    for (const int axis : operand.view.repeated) {
      if (axis < std::ssize(index)) index[axis] = 0;
    }
    const double value =
        random.pick({-1, 1}) * std::min(random.pick({1e10, 1e20, largest, largest}), largest);
    const int64_t first =
        std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{});
    array[first] = value;
    if (index.empty()) continue;
    const int64_t axis = random.integer(0, std::ssize(index) - 1);
    if (index[axis] + 1 < array.shape[axis]) array[first + strides[axis]] = value;
  }
}

// Makes the inputs what their tensors can hold, and works out the rest.
Trial trial_of(const Problem& problem, Arrays inputs, Random& random) {
  Trial trial{std::move(inputs), {}, {}};
  for (const Operand& operand : problem.operands) {
    if (!trial.inputs.contains(operand.name)) continue;
    Array& input = trial.inputs[operand.name];
    input = rounded(operand.dtype, operand.view.constrain(input));
  }
  for (const Operand& output : problem.operands) {
    if (output.role == Role::state) trial.old_outputs[output.name] = trial.inputs.at(output.name);
    if (output.role != Role::result) continue;
    trial.old_outputs[output.name] =
        output.in_place_of.empty() ? rounded(output.dtype, draw_values(output, Draw::reals, random))
                                   : trial.inputs.at(output.in_place_of);
  }
  trial.expected = problem.reference(trial.inputs);
  return trial;
}

}  // namespace

Trial draw_trial(const Problem& problem, Draw kind, Random& random) {
  Arrays inputs;
  for (const Operand& operand : problem.operands) {
    if (operand.role != Role::input && operand.role != Role::state) continue;
    Array& input = inputs[operand.name] = draw_values(operand, kind, random);
    if (kind == Draw::sparse && inputs.size() == 1) clear_left_half(input);
  }
  if (problem.shape_inputs) problem.shape_inputs(inputs, random);
  return trial_of(problem, std::move(inputs), random);
}

Trial with_huge_pixels(const Problem& problem, const Trial& trial, Random& random) {
  Arrays inputs = trial.inputs;
  for (const Operand& operand : problem.operands) {
    const bool pixels = &operand == problem.operands.data() || operand.name == "dy";
    if (pixels && operand.role == Role::input && !is_integer(operand.dtype))
      add_huge_pixels(operand, inputs.at(operand.name), random);
  }
  return trial_of(problem, std::move(inputs), random);
}

Arrays with_other_pixels(const Trial& plain, const Trial& huge,
                         const std::function<double()>& next_value) {
  Arrays inputs = huge.inputs;
  for (auto& [name, input] : inputs) {
    const Array& before = plain.inputs.at(name);
    for (int64_t i = 0; i < input.count(); ++i) {
      if (input[i] != before[i] && !std::isnan(input[i])) input[i] = next_value();
    }
  }
  return inputs;
}

}  // namespace lamina::test
