#include "ops/batch_norm.hpp"

#include <cstdlib>

#include "core/loop_nest.hpp"

namespace lamina::ops {
namespace {

void require_per_channel(const Operand& operand, const Operand& x) {
  if (!operand) return;
  if (operand.dtype != x.dtype && operand.dtype != accumulator_of(x.dtype)) {
    fail(LAMINA_INVALID_TYPE, operand.name, ": expected ", x.dtype, " like ", x.name,
         is_16_bit(x.dtype) ? ", or float32" : "", ", got ", operand.dtype);
  }
  require_shape(operand, {x.shape[1]});
}

// An absent operand has no name, so the caller gives both.
void require_pair(const Operand& first, const char* first_name, const Operand& second,
                  const char* second_name, bool needed) {
  require(first || !(second || needed), first_name, ": is NULL, but ",
          needed ? "inference needs it" : concat(second_name, " is not"));
  require(second || !first, second_name, ": is NULL, but ", first_name, " is not");
}

void check_statistics(const BatchNorm& p) {
  if (p.pass == Pass::forward) {
    require_pair(p.running_mean, "running_mean", p.running_variance, "running_variance",
                 !p.training);
    require_pair(p.saved_mean, "saved_mean", p.saved_inverse_std, "saved_inverse_std", false);
    require(p.training || !p.saved_mean, "saved_mean: must be NULL outside training");
  } else if (p.training) {
    require_pair(p.saved_mean, "mean", p.saved_inverse_std, "spread", false);
  } else {
    require_pair(p.running_mean, "mean", p.running_variance, "spread", true);
  }
}

// The first operand's strides decide the order of the other axes.
void move_channels_last(const std::vector<Operand*>& operands) {
  std::vector<Layout> values;
  for (const Operand* operand : operands) values.emplace_back(*operand).shape[1] = 1;
  values = simplify_loops(values);
  for (size_t i = 0; i < operands.size(); ++i) {
    values[i].shape.push_back(operands[i]->shape[1]);
    values[i].strides.push_back(operands[i]->strides[1]);
    static_cast<Layout&>(*operands[i]) = values[i];
  }
}

}  // namespace

bool BatchNorm::interleaved() const {
  const Dims& strides = result().strides;
  const int axis = channel_axis();
  return channels() > 1 && (values() == 1 || std::abs(strides[axis]) < std::abs(strides[axis - 1]));
}

double BatchNorm::unbiasing() const {
  return static_cast<double>(values()) / static_cast<double>(std::max<int64_t>(values() - 1, 1));
}

double BatchNorm::flops() const {
  const int per_element = (measures_batch() ? 4 : 0) + (sums_gradients() ? 4 : 0) + 3;
  return static_cast<double>(x.count()) * per_element;
}

BatchNorm describe_batch_norm(const lamina_batch_norm_desc& desc, BatchNorm problem) {
  const Operand& x = problem.x;
  require_floating(x);
  require(x.rank() >= 2, x.name, ": expected the shape (n, c, ...), got ", x.shape);
  if (x.shape[1] > max_extent) {
    fail(LAMINA_UNSUPPORTED, x.name, ": the shape ", x.shape,
         " has more channels than the limit of ", max_extent);
  }
  require_like(problem.dy, x);
  require_like(problem.output, x);
  for (const Operand* operand :
       {&problem.scale, &problem.bias, &problem.running_mean, &problem.running_variance,
        &problem.saved_mean, &problem.saved_inverse_std, &problem.dscale, &problem.dbias}) {
    require_per_channel(*operand, x);
  }
  require_finite("epsilon", desc.epsilon);
  require(desc.epsilon >= 0, "epsilon: must not be negative, got ", desc.epsilon);
  require_finite("momentum", desc.momentum);
  require_in_range("reserved", desc.reserved, 0, 0);
  problem.training = desc.training != 0;
  problem.epsilon = desc.epsilon;
  problem.momentum = desc.momentum;
  check_statistics(problem);

  std::vector<Operand*> large = {&problem.output, &problem.x, &problem.dy};
  std::erase_if(large, [](const Operand* operand) { return !*operand; });
  move_channels_last(large);
  return problem;
}

}  // namespace lamina::ops
