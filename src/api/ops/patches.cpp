#include "ops/patches.hpp"

#include "api/planner.hpp"
#include "ops/chain.hpp"

using namespace lamina::api;
using namespace lamina::ops;

lamina_status lamina_plan_gather_patches(lamina_device* device, const lamina_patches_desc* desc,
                                         const lamina_tensor* image, const lamina_tensor* corners,
                                         const lamina_tensor* probe, const lamina_tensor* patches,
                                         const lamina_plan_options* options, lamina_plan** plan) {
  return make_plan({"gather_patches",
                    device,
                    {{"image", image, Role::input},
                     {"corners", corners, Role::input},
                     {"probe", probe, Role::input},
                     {"patches", patches, Role::output}},
                    options,
                    plan},
                   desc, [](const auto&, const Signature& operands) {
                     return describe_gather_patches(operands[0], operands[1], operands[2],
                                                    operands[3]);
                   });
}

lamina_status lamina_plan_scatter_patches(lamina_device* device, const lamina_patches_desc* desc,
                                          const lamina_tensor* patches,
                                          const lamina_tensor* corners, const lamina_tensor* probe,
                                          const lamina_tensor* image,
                                          const lamina_plan_options* options, lamina_plan** plan) {
  return make_plan({"scatter_patches",
                    device,
                    {{"patches", patches, Role::input},
                     {"corners", corners, Role::input},
                     {"probe", probe, Role::input},
                     {"image", image, Role::output}},
                    options,
                    plan},
                   desc, [](const auto&, const Signature& operands) {
                     return describe_scatter_patches(operands[0], operands[1], operands[2],
                                                     operands[3]);
                   });
}

lamina_status lamina_plan_patches_backward_probe(
    lamina_device* device, const lamina_patches_desc* desc, const lamina_tensor* image,
    const lamina_tensor* corners, const lamina_tensor* patches, const lamina_tensor* dprobe,
    const lamina_plan_options* options, lamina_plan** plan) {
  return make_plan({"patches_backward_probe",
                    device,
                    {{"image", image, Role::input},
                     {"corners", corners, Role::input},
                     {"patches", patches, Role::input},
                     {"dprobe", dprobe, Role::output}},
                    options,
                    plan},
                   desc, [](const auto&, const Signature& operands) {
                     return describe_probe_gradient(operands[0], operands[1], operands[2],
                                                    operands[3]);
                   });
}
