#include "ops/resize.hpp"

#include "api/planner.hpp"

using namespace lamina::api;
using namespace lamina::ops;

template <>
inline constexpr size_t lamina::api::first_size<lamina_resize_desc> = offsetof(lamina_resize_desc,
                                                                               depth_step);

lamina_status lamina_plan_resize_forward(lamina_device* device, const lamina_resize_desc* desc,
                                         const lamina_tensor* x, const lamina_tensor* y,
                                         const lamina_plan_options* options, lamina_plan** plan) {
  return make_plan(
      {"resize_forward", device, {{"x", x, Role::input}, {"y", y, Role::output}}, options, plan},
      desc, [](const auto& checked, const Signature& operands) {
        return describe_resize(Pass::forward, checked, operands[0], operands[1]);
      });
}

lamina_status lamina_plan_resize_backward(lamina_device* device, const lamina_resize_desc* desc,
                                          const lamina_tensor* dy, const lamina_tensor* dx,
                                          const lamina_plan_options* options, lamina_plan** plan) {
  return make_plan({"resize_backward",
                    device,
                    {{"dy", dy, Role::input}, {"dx", dx, Role::output}},
                    options,
                    plan},
                   desc, [](const auto& checked, const Signature& operands) {
                     return describe_resize(Pass::backward, checked, operands[1], operands[0]);
                   });
}
