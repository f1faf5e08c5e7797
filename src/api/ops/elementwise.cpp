#include "ops/elementwise.hpp"

#include "api/planner.hpp"

using namespace lamina::api;
using namespace lamina::ops;

lamina_status lamina_plan_elementwise(lamina_device* device, const lamina_elementwise_desc* desc,
                                      const lamina_tensor* a, const lamina_tensor* b,
                                      const lamina_tensor* c, const lamina_tensor* y,
                                      const lamina_plan_options* options, lamina_plan** plan) {
  return make_plan(
      {"elementwise",
       device,
       {{"a", a, Role::optional_input},
        {"b", b, Role::optional_input},
        {"c", c, Role::optional_input},
        {"y", y, Role::in_place_output}},
       options,
       plan},
      desc, [](const auto& checked, const Signature& operands) {
        return describe_elementwise(checked, {operands[0], operands[1], operands[2]}, operands[3]);
      });
}
