#include "ops/nll_loss.hpp"

#include "api/planner.hpp"

using namespace lamina::api;
using namespace lamina::ops;

lamina_status lamina_plan_nll_loss_forward(lamina_device* device, const lamina_nll_loss_desc* desc,
                                           const lamina_tensor* x, const lamina_tensor* labels,
                                           const lamina_tensor* loss,
                                           const lamina_plan_options* options, lamina_plan** plan) {
  return make_plan(
      {"nll_loss_forward",
       device,
       {{"x", x, Role::input}, {"labels", labels, Role::input}, {"loss", loss, Role::output}},
       options,
       plan},
      desc, [](const auto& checked, const Signature& operands) {
        return describe_nll_loss(Pass::forward, checked, operands[0], operands[1], operands[2]);
      });
}

lamina_status lamina_plan_nll_loss_backward(lamina_device* device, const lamina_nll_loss_desc* desc,
                                            const lamina_tensor* labels, const lamina_tensor* dloss,
                                            const lamina_tensor* dx,
                                            const lamina_plan_options* options,
                                            lamina_plan** plan) {
  return make_plan({"nll_loss_backward",
                    device,
                    {{"labels", labels, Role::input},
                     {"dloss", dloss, Role::optional_input},
                     {"dx", dx, Role::output}},
                    options,
                    plan},
                   desc, [](const auto& checked, const Signature& operands) {
                     return describe_nll_loss(Pass::backward, checked, operands[2], operands[0],
                                              operands[1]);
                   });
}
