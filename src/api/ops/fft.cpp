#include "ops/fft.hpp"

#include "api/planner.hpp"
#include "ops/chain.hpp"

using namespace lamina::api;
using namespace lamina::ops;

template <>
inline constexpr size_t lamina::api::first_size<lamina_project_modulus2_desc> =
    offsetof(lamina_project_modulus2_desc, residual);

lamina_status lamina_plan_fft(lamina_device* device, const lamina_fft_desc* desc,
                              const lamina_tensor* x, const lamina_tensor* y,
                              const lamina_plan_options* options, lamina_plan** plan) {
  return make_plan(
      {"fft", device, {{"x", x, Role::input}, {"y", y, Role::in_place_output}}, options, plan},
      desc, [](const auto& checked, const Signature& operands) {
        return describe_fft(checked, operands[0], operands[1]);
      });
}

lamina_status lamina_plan_filter2_forward(lamina_device* device, const lamina_filter2_desc* desc,
                                          const lamina_tensor* x, const lamina_tensor* h,
                                          const lamina_tensor* y,
                                          const lamina_plan_options* options, lamina_plan** plan) {
  return make_plan({"filter2_forward",
                    device,
                    {{"x", x, Role::input}, {"h", h, Role::input}, {"y", y, Role::in_place_output}},
                    options,
                    plan},
                   desc, [](const auto& checked, const Signature& operands) {
                     return describe_filter2(checked, operands[0], operands[1], operands[2]);
                   });
}

lamina_status lamina_plan_filter2_backward_filter(lamina_device* device,
                                                  const lamina_filter2_desc* desc,
                                                  const lamina_tensor* x, const lamina_tensor* dy,
                                                  const lamina_tensor* dh,
                                                  const lamina_plan_options* options,
                                                  lamina_plan** plan) {
  return make_plan({"filter2_backward_filter",
                    device,
                    {{"x", x, Role::input}, {"dy", dy, Role::input}, {"dh", dh, Role::output}},
                    options,
                    plan},
                   desc, [](const auto& checked, const Signature& operands) {
                     return describe_filter2_gradient(checked, operands[0], operands[1],
                                                      operands[2]);
                   });
}

lamina_status lamina_plan_project_modulus2_forward(
    lamina_device* device, const lamina_project_modulus2_desc* desc, const lamina_tensor* x,
    const lamina_tensor* modulus, const lamina_tensor* y, const lamina_plan_options* options,
    lamina_plan** plan) {
  return make_plan(
      {"project_modulus2_forward",
       device,
       {{"x", x, Role::input}, {"modulus", modulus, Role::input}, {"y", y, Role::in_place_output}},
       options,
       plan},
      desc, [](const auto& checked, const Signature& operands) {
        return describe_project_modulus2(checked, operands[0], operands[1], {}, operands[2], {});
      });
}

lamina_status lamina_plan_project_modulus2_backward(
    lamina_device* device, const lamina_project_modulus2_desc* desc, const lamina_tensor* x,
    const lamina_tensor* modulus, const lamina_tensor* dy, const lamina_tensor* dx,
    const lamina_tensor* dmodulus, const lamina_plan_options* options, lamina_plan** plan) {
  return make_plan({"project_modulus2_backward",
                    device,
                    {{"x", x, Role::input},
                     {"modulus", modulus, Role::input},
                     {"dy", dy, Role::input},
                     {"dx", dx, Role::output},
                     {"dmodulus", dmodulus, Role::side_output}},
                    options,
                    plan},
                   desc, [](const auto& checked, const Signature& operands) {
                     return describe_project_modulus2(checked, operands[0], operands[1],
                                                      operands[2], operands[3], operands[4]);
                   });
}

lamina_status lamina_plan_rfft_forward(lamina_device* device, const lamina_rfft_desc* desc,
                                       const lamina_tensor* x, const lamina_tensor* y,
                                       const lamina_plan_options* options, lamina_plan** plan) {
  return make_plan(
      {"rfft_forward", device, {{"x", x, Role::input}, {"y", y, Role::output}}, options, plan},
      desc, [](const auto& checked, const Signature& operands) {
        return describe_rfft(checked, false, operands[0], operands[1]);
      });
}

lamina_status lamina_plan_rfft_backward(lamina_device* device, const lamina_rfft_desc* desc,
                                        const lamina_tensor* dy, const lamina_tensor* dx,
                                        const lamina_plan_options* options, lamina_plan** plan) {
  return make_plan(
      {"rfft_backward", device, {{"dy", dy, Role::input}, {"dx", dx, Role::output}}, options, plan},
      desc, [](const auto& checked, const Signature& operands) {
        return describe_rfft(checked, true, operands[0], operands[1]);
      });
}

lamina_status lamina_plan_rfilter2_forward(lamina_device* device, const lamina_filter2_desc* desc,
                                           const lamina_tensor* x, const lamina_tensor* h,
                                           const lamina_tensor* y,
                                           const lamina_plan_options* options, lamina_plan** plan) {
  return make_plan({"rfilter2_forward",
                    device,
                    {{"x", x, Role::input}, {"h", h, Role::input}, {"y", y, Role::in_place_output}},
                    options,
                    plan},
                   desc, [](const auto& checked, const Signature& operands) {
                     return describe_rfilter2(checked, operands[0], operands[1], operands[2]);
                   });
}

lamina_status lamina_plan_rfilter2_backward_filter(lamina_device* device,
                                                   const lamina_filter2_desc* desc,
                                                   const lamina_tensor* x, const lamina_tensor* dy,
                                                   const lamina_tensor* dh,
                                                   const lamina_plan_options* options,
                                                   lamina_plan** plan) {
  return make_plan({"rfilter2_backward_filter",
                    device,
                    {{"x", x, Role::input}, {"dy", dy, Role::input}, {"dh", dh, Role::output}},
                    options,
                    plan},
                   desc, [](const auto& checked, const Signature& operands) {
                     return describe_rfilter2_gradient(checked, operands[0], operands[1],
                                                       operands[2]);
                   });
}

lamina_status lamina_plan_fft_conv_forward(lamina_device* device, const lamina_fft_conv_desc* desc,
                                           const lamina_tensor* x, const lamina_tensor* w,
                                           const lamina_tensor* y,
                                           const lamina_plan_options* options, lamina_plan** plan) {
  return make_plan({"fft_conv_forward",
                    device,
                    {{"x", x, Role::input}, {"w", w, Role::input}, {"y", y, Role::in_place_output}},
                    options,
                    plan},
                   desc, [](const auto&, const Signature& operands) {
                     return describe_fft_conv(false, operands[0], operands[1], operands[2]);
                   });
}

lamina_status lamina_plan_fft_conv_backward_data(lamina_device* device,
                                                 const lamina_fft_conv_desc* desc,
                                                 const lamina_tensor* dy, const lamina_tensor* w,
                                                 const lamina_tensor* dx,
                                                 const lamina_plan_options* options,
                                                 lamina_plan** plan) {
  return make_plan(
      {"fft_conv_backward_data",
       device,
       {{"dy", dy, Role::input}, {"w", w, Role::input}, {"dx", dx, Role::in_place_output}},
       options,
       plan},
      desc, [](const auto&, const Signature& operands) {
        return describe_fft_conv(true, operands[0], operands[1], operands[2]);
      });
}

lamina_status lamina_plan_fft_conv_backward_filter(lamina_device* device,
                                                   const lamina_fft_conv_desc* desc,
                                                   const lamina_tensor* x, const lamina_tensor* dy,
                                                   const lamina_tensor* dw,
                                                   const lamina_plan_options* options,
                                                   lamina_plan** plan) {
  return make_plan({"fft_conv_backward_filter",
                    device,
                    {{"x", x, Role::input}, {"dy", dy, Role::input}, {"dw", dw, Role::output}},
                    options,
                    plan},
                   desc, [](const auto&, const Signature& operands) {
                     return describe_fft_conv_gradient(operands[0], operands[1], operands[2]);
                   });
}

lamina_status lamina_plan_sense_normal(lamina_device* device, const lamina_sense_normal_desc* desc,
                                       const lamina_tensor* x, const lamina_tensor* maps,
                                       const lamina_tensor* mask, const lamina_tensor* y,
                                       const lamina_plan_options* options, lamina_plan** plan) {
  return make_plan({"sense_normal",
                    device,
                    {{"x", x, Role::input},
                     {"maps", maps, Role::input},
                     {"mask", mask, Role::input},
                     {"y", y, Role::output}},
                    options,
                    plan},
                   desc, [](const auto&, const Signature& operands) {
                     return describe_sense_normal(operands[0], operands[1], operands[2],
                                                  operands[3]);
                   });
}
