#include "ops/conv.hpp"

#include "api/planner.hpp"
#include "api/tensors.hpp"

using namespace lamina::api;
using namespace lamina::ops;

template <>
inline constexpr size_t lamina::api::first_size<lamina_conv_desc> = offsetof(lamina_conv_desc,
                                                                             filter_tile);

lamina_status lamina_conv_output_shape(const lamina_conv_desc* desc, const lamina_tensor* x,
                                       const lamina_tensor* w, int64_t* shape) {
  return guarded([&] {
    non_null(shape, "shape");
    std::ranges::copy(
        conv_output_shape(read_struct(desc, "desc"), read_tensor(x, "x"), read_tensor(w, "w")),
        shape);
  });
}

lamina_status lamina_plan_conv_forward(lamina_device* device, const lamina_conv_desc* desc,
                                       const lamina_tensor* x, const lamina_tensor* w,
                                       const lamina_tensor* bias, const lamina_tensor* y,
                                       const lamina_plan_options* options, lamina_plan** plan) {
  return make_plan({"conv_forward",
                    device,
                    {{"x", x, Role::input},
                     {"w", w, Role::input},
                     {"bias", bias, Role::optional_input},
                     {"y", y, Role::output}},
                    options,
                    plan},
                   desc, [](const auto& checked, const Signature& operands) {
                     return describe_conv(ConvPass::forward, checked, operands[0], operands[1],
                                          operands[2], operands[3]);
                   });
}

lamina_status lamina_plan_conv_backward_data(lamina_device* device, const lamina_conv_desc* desc,
                                             const lamina_tensor* dy, const lamina_tensor* w,
                                             const lamina_tensor* bias, const lamina_tensor* dx,
                                             const lamina_plan_options* options,
                                             lamina_plan** plan) {
  return make_plan({"conv_backward_data",
                    device,
                    {{"dy", dy, Role::input},
                     {"w", w, Role::input},
                     {"bias", bias, Role::optional_input},
                     {"dx", dx, Role::output}},
                    options,
                    plan},
                   desc, [](const auto& checked, const Signature& operands) {
                     return describe_conv(ConvPass::backward_data, checked, operands[3],
                                          operands[1], operands[2], operands[0]);
                   });
}

lamina_status lamina_plan_conv_backward_filter(lamina_device* device, const lamina_conv_desc* desc,
                                               const lamina_tensor* x, const lamina_tensor* dy,
                                               const lamina_tensor* dw,
                                               const lamina_plan_options* options,
                                               lamina_plan** plan) {
  return make_plan({"conv_backward_filter",
                    device,
                    {{"x", x, Role::input}, {"dy", dy, Role::input}, {"dw", dw, Role::output}},
                    options,
                    plan},
                   desc, [](const auto& checked, const Signature& operands) {
                     return describe_conv(ConvPass::backward_filter, checked, operands[0],
                                          operands[2], {}, operands[1]);
                   });
}
