#include "ops/softmax.hpp"

#include "api/planner.hpp"

using namespace lamina::api;
using namespace lamina::ops;

lamina_status lamina_plan_softmax_forward(lamina_device* device, const lamina_softmax_desc* desc,
                                          const lamina_tensor* x, const lamina_tensor* y,
                                          const lamina_plan_options* options, lamina_plan** plan) {
  return make_plan({"softmax_forward",
                    device,
                    {{"x", x, Role::input}, {"y", y, Role::in_place_output}},
                    options,
                    plan},
                   desc, [](const auto& checked, const Signature& operands) {
                     return describe_softmax(Pass::forward, checked, operands[0], operands[1], {});
                   });
}

lamina_status lamina_plan_softmax_backward(lamina_device* device, const lamina_softmax_desc* desc,
                                           const lamina_tensor* y, const lamina_tensor* dy,
                                           const lamina_tensor* dx,
                                           const lamina_plan_options* options, lamina_plan** plan) {
  return make_plan(
      {"softmax_backward",
       device,
       {{"y", y, Role::input}, {"dy", dy, Role::input}, {"dx", dx, Role::in_place_output}},
       options,
       plan},
      desc, [](const auto& checked, const Signature& operands) {
        return describe_softmax(Pass::backward, checked, operands[2], operands[0], operands[1]);
      });
}
