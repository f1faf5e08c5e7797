#include "ops/norm.hpp"

#include <lamina/c/batch_norm.h>

#include "api/planner.hpp"

using namespace lamina;
using namespace lamina::api;
using namespace lamina::ops;

namespace {

// Training updates the running statistics. make_plan reports a descriptor that cannot be read.
template <class Descriptor>
Role role_of_running(const Descriptor* desc) {
  bool training = false;
  guarded([&] { training = read_struct(desc, "desc").training != 0; });
  return training ? Role::state : Role::optional_input;
}

Norm describe_backward(const lamina_norm_desc& desc, Norm problem, const Operand& mean,
                       const Operand& spread) {
  (desc.training != 0 ? problem.saved_mean : problem.running_mean) = mean;
  (desc.training != 0 ? problem.saved_inverse_std : problem.running_variance) = spread;
  return describe_norm(desc, problem);
}

lamina_norm_desc as_norm(const lamina_batch_norm_desc& batch) {
  lamina_norm_desc desc = LAMINA_NORM_DESC_INIT;
  desc.training = batch.training;
  desc.reserved = batch.reserved;
  desc.epsilon = batch.epsilon;
  desc.momentum = batch.momentum;
  return desc;
}

}  // namespace

lamina_status lamina_plan_norm_forward(
    lamina_device* device, const lamina_norm_desc* desc, const lamina_tensor* x,
    const lamina_tensor* scale, const lamina_tensor* bias, const lamina_tensor* residual,
    const lamina_tensor* moments, const lamina_tensor* running_mean,
    const lamina_tensor* running_variance, const lamina_tensor* y, const lamina_tensor* saved_mean,
    const lamina_tensor* saved_inverse_std, const lamina_tensor* mask,
    const lamina_plan_options* options, lamina_plan** plan) {
  const Role running = role_of_running(desc);
  return make_plan({"norm_forward",
                    device,
                    {{"x", x, Role::input},
                     {"scale", scale, Role::optional_input},
                     {"bias", bias, Role::optional_input},
                     {"residual", residual, Role::optional_input},
                     {"moments", moments, Role::optional_input},
                     {"running_mean", running_mean, running},
                     {"running_variance", running_variance, running},
                     {"y", y, Role::output},
                     {"saved_mean", saved_mean, Role::side_output},
                     {"saved_inverse_std", saved_inverse_std, Role::side_output},
                     {"mask", mask, Role::side_output}},
                    options,
                    plan},
                   desc, [](const auto& checked, const Signature& operands) {
                     return describe_norm(checked, {.pass = Pass::forward,
                                                    .x = operands[0],
                                                    .output = operands[7],
                                                    .residual = operands[3],
                                                    .mask = operands[10],
                                                    .scale = operands[1],
                                                    .bias = operands[2],
                                                    .running_mean = operands[5],
                                                    .running_variance = operands[6],
                                                    .saved_mean = operands[8],
                                                    .saved_inverse_std = operands[9],
                                                    .totals = operands[4]});
                   });
}

lamina_status lamina_plan_norm_backward(lamina_device* device, const lamina_norm_desc* desc,
                                        const lamina_tensor* x, const lamina_tensor* scale,
                                        const lamina_tensor* bias, const lamina_tensor* mean,
                                        const lamina_tensor* spread, const lamina_tensor* residual,
                                        const lamina_tensor* y, const lamina_tensor* mask,
                                        const lamina_tensor* sums, const lamina_tensor* dy,
                                        const lamina_tensor* dx, const lamina_tensor* dscale,
                                        const lamina_tensor* dbias, const lamina_tensor* dresidual,
                                        const lamina_plan_options* options, lamina_plan** plan) {
  return make_plan({"norm_backward",
                    device,
                    {{"x", x, Role::input},
                     {"scale", scale, Role::optional_input},
                     {"bias", bias, Role::optional_input},
                     {"mean", mean, Role::optional_input},
                     {"spread", spread, Role::optional_input},
                     {"residual", residual, Role::optional_input},
                     {"y", y, Role::optional_input},
                     {"mask", mask, Role::optional_input},
                     {"sums", sums, Role::optional_input},
                     {"dy", dy, Role::input},
                     {"dx", dx, Role::optional_output},
                     {"dscale", dscale, Role::optional_output},
                     {"dbias", dbias, Role::optional_output},
                     {"dresidual", dresidual, Role::optional_output}},
                    options,
                    plan},
                   desc, [](const auto& checked, const Signature& operands) {
                     const Norm problem{.pass = Pass::backward,
                                        .x = operands[0],
                                        .dy = operands[9],
                                        .output = operands[10],
                                        .residual = operands[5],
                                        .saved_output = operands[6],
                                        .mask = operands[7],
                                        .dresidual = operands[13],
                                        .scale = operands[1],
                                        .bias = operands[2],
                                        .dscale = operands[11],
                                        .dbias = operands[12],
                                        .totals = operands[8]};
                     return describe_backward(checked, problem, operands[3], operands[4]);
                   });
}

lamina_status lamina_plan_batch_norm_forward(
    lamina_device* device, const lamina_batch_norm_desc* desc, const lamina_tensor* x,
    const lamina_tensor* scale, const lamina_tensor* bias, const lamina_tensor* running_mean,
    const lamina_tensor* running_variance, const lamina_tensor* y, const lamina_tensor* saved_mean,
    const lamina_tensor* saved_inverse_std, const lamina_plan_options* options,
    lamina_plan** plan) {
  const Role running = role_of_running(desc);
  return make_plan({"batch_norm_forward",
                    device,
                    {{"x", x, Role::input},
                     {"scale", scale, Role::optional_input},
                     {"bias", bias, Role::optional_input},
                     {"running_mean", running_mean, running},
                     {"running_variance", running_variance, running},
                     {"y", y, Role::output},
                     {"saved_mean", saved_mean, Role::side_output},
                     {"saved_inverse_std", saved_inverse_std, Role::side_output}},
                    options,
                    plan},
                   desc, [](const auto& checked, const Signature& operands) {
                     return describe_norm(as_norm(checked), {.pass = Pass::forward,
                                                             .x = operands[0],
                                                             .output = operands[5],
                                                             .scale = operands[1],
                                                             .bias = operands[2],
                                                             .running_mean = operands[3],
                                                             .running_variance = operands[4],
                                                             .saved_mean = operands[6],
                                                             .saved_inverse_std = operands[7]});
                   });
}

lamina_status lamina_plan_batch_norm_backward(
    lamina_device* device, const lamina_batch_norm_desc* desc, const lamina_tensor* x,
    const lamina_tensor* scale, const lamina_tensor* mean, const lamina_tensor* spread,
    const lamina_tensor* dy, const lamina_tensor* dx, const lamina_tensor* dscale,
    const lamina_tensor* dbias, const lamina_plan_options* options, lamina_plan** plan) {
  return make_plan({"batch_norm_backward",
                    device,
                    {{"x", x, Role::input},
                     {"scale", scale, Role::optional_input},
                     {"mean", mean, Role::optional_input},
                     {"spread", spread, Role::optional_input},
                     {"dy", dy, Role::input},
                     {"dx", dx, Role::optional_output},
                     {"dscale", dscale, Role::optional_output},
                     {"dbias", dbias, Role::optional_output}},
                    options,
                    plan},
                   desc, [](const auto& checked, const Signature& operands) {
                     const Norm problem{.pass = Pass::backward,
                                        .x = operands[0],
                                        .dy = operands[4],
                                        .output = operands[5],
                                        .scale = operands[1],
                                        .dscale = operands[6],
                                        .dbias = operands[7]};
                     return describe_backward(as_norm(checked), problem, operands[2], operands[3]);
                   });
}
