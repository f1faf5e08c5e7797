#include "ops/fused_conv.hpp"

#include "api/planner.hpp"

using namespace lamina;
using namespace lamina::api;
using namespace lamina::ops;

template <>
inline constexpr size_t lamina::api::first_size<lamina_fused_conv_desc> =
    offsetof(lamina_fused_conv_desc, depth_stride);

namespace {

// A transposed convolution's passes are a convolution's the other way round.
template <class Descriptor>
Conv describe(ConvPass pass, const Descriptor& desc, const Operand& source, const Operand& w,
              const Operand& result, const Epilogue& epilogue) {
  return pass == ConvPass::forward ? describe_fused(pass, desc, source, w, result, epilogue)
                                   : describe_fused(pass, desc, result, w, source, epilogue);
}

template <class Descriptor>
lamina_status plan_forward(const char* name, ConvPass pass, lamina_device* device,
                           const Descriptor* desc, std::array<const lamina_tensor*, 8> tensors,
                           const lamina_plan_options* options, lamina_plan** plan) {
  const auto [x, w, scale, shift, residual, y, saved, moments] = tensors;
  return make_plan({name,
                    device,
                    {{"x", x, Role::input},
                     {"w", w, Role::input},
                     {"scale", scale, Role::optional_input},
                     {"shift", shift, Role::optional_input},
                     {"residual", residual, Role::optional_input},
                     {"y", y, Role::output},
                     {"saved", saved, Role::side_output},
                     {"moments", moments, Role::side_output}},
                    options,
                    plan},
                   desc, [pass](const Descriptor& checked, const Signature& operands) {
                     return describe(pass, checked, operands[0], operands[1], operands[5],
                                     {.scale = operands[2],
                                      .shift = operands[3],
                                      .residual = operands[4],
                                      .saved = operands[6],
                                      .totals = operands[7]});
                   });
}

template <class Descriptor>
lamina_status plan_mirror(const char* name, ConvPass pass, lamina_device* device,
                          const Descriptor* desc, std::array<const lamina_tensor*, 11> tensors,
                          const lamina_plan_options* options, lamina_plan** plan) {
  const auto [dy, w, other, saved, norm_x, mean, inverse_std, norm_scale, norm_bias, dx, sums] =
      tensors;
  return make_plan({name,
                    device,
                    {{"dy", dy, Role::input},
                     {"w", w, Role::input},
                     {"other", other, Role::optional_input},
                     {"saved", saved, Role::optional_input},
                     {"norm_x", norm_x, Role::optional_input},
                     {"mean", mean, Role::optional_input},
                     {"inverse_std", inverse_std, Role::optional_input},
                     {"norm_scale", norm_scale, Role::optional_input},
                     {"norm_bias", norm_bias, Role::optional_input},
                     {"dx", dx, Role::output},
                     {"sums", sums, Role::side_output}},
                    options,
                    plan},
                   desc, [pass](const Descriptor& checked, const Signature& operands) {
                     return describe(
                         pass, checked, operands[0], operands[1], operands[9],
                         {.residual = operands[2],
                          .mirrored = true,
                          .saved = operands[3],
                          .norm = {operands[4], operands[5], operands[6], operands[7], operands[8]},
                          .totals = operands[10]});
                   });
}

}  // namespace

lamina_status lamina_plan_fused_conv_forward(
    lamina_device* device, const lamina_fused_conv_desc* desc, const lamina_tensor* x,
    const lamina_tensor* w, const lamina_tensor* scale, const lamina_tensor* shift,
    const lamina_tensor* residual, const lamina_tensor* y, const lamina_tensor* saved,
    const lamina_tensor* moments, const lamina_plan_options* options, lamina_plan** plan) {
  return plan_forward("fused_conv_forward", ConvPass::forward, device, desc,
                      {x, w, scale, shift, residual, y, saved, moments}, options, plan);
}

lamina_status lamina_plan_fused_conv_backward_data(
    lamina_device* device, const lamina_fused_conv_desc* desc, const lamina_tensor* dy,
    const lamina_tensor* w, const lamina_tensor* other, const lamina_tensor* saved,
    const lamina_tensor* norm_x, const lamina_tensor* mean, const lamina_tensor* inverse_std,
    const lamina_tensor* norm_scale, const lamina_tensor* norm_bias, const lamina_tensor* dx,
    const lamina_tensor* sums, const lamina_plan_options* options, lamina_plan** plan) {
  return plan_mirror(
      "fused_conv_backward_data", ConvPass::backward_data, device, desc,
      {dy, w, other, saved, norm_x, mean, inverse_std, norm_scale, norm_bias, dx, sums}, options,
      plan);
}

lamina_status lamina_plan_fused_conv_transposed_forward(
    lamina_device* device, const lamina_fused_conv_desc* desc, const lamina_tensor* x,
    const lamina_tensor* w, const lamina_tensor* scale, const lamina_tensor* shift,
    const lamina_tensor* residual, const lamina_tensor* y, const lamina_tensor* saved,
    const lamina_tensor* moments, const lamina_plan_options* options, lamina_plan** plan) {
  return plan_forward("fused_conv_transposed_forward", ConvPass::backward_data, device, desc,
                      {x, w, scale, shift, residual, y, saved, moments}, options, plan);
}

lamina_status lamina_plan_fused_conv_transposed_backward_data(
    lamina_device* device, const lamina_fused_conv_desc* desc, const lamina_tensor* dy,
    const lamina_tensor* w, const lamina_tensor* other, const lamina_tensor* saved,
    const lamina_tensor* norm_x, const lamina_tensor* mean, const lamina_tensor* inverse_std,
    const lamina_tensor* norm_scale, const lamina_tensor* norm_bias, const lamina_tensor* dx,
    const lamina_tensor* sums, const lamina_plan_options* options, lamina_plan** plan) {
  return plan_mirror(
      "fused_conv_transposed_backward_data", ConvPass::forward, device, desc,
      {dy, w, other, saved, norm_x, mean, inverse_std, norm_scale, norm_bias, dx, sums}, options,
      plan);
}

lamina_status lamina_plan_linear_forward(lamina_device* device, const lamina_linear_desc* desc,
                                         const lamina_tensor* x, const lamina_tensor* w,
                                         const lamina_tensor* scale, const lamina_tensor* shift,
                                         const lamina_tensor* residual, const lamina_tensor* y,
                                         const lamina_tensor* saved, const lamina_tensor* moments,
                                         const lamina_plan_options* options, lamina_plan** plan) {
  return plan_forward("linear_forward", ConvPass::forward, device, desc,
                      {x, w, scale, shift, residual, y, saved, moments}, options, plan);
}

lamina_status lamina_plan_linear_backward_data(
    lamina_device* device, const lamina_linear_desc* desc, const lamina_tensor* dy,
    const lamina_tensor* w, const lamina_tensor* other, const lamina_tensor* saved,
    const lamina_tensor* norm_x, const lamina_tensor* mean, const lamina_tensor* inverse_std,
    const lamina_tensor* norm_scale, const lamina_tensor* norm_bias, const lamina_tensor* dx,
    const lamina_tensor* sums, const lamina_plan_options* options, lamina_plan** plan) {
  return plan_mirror(
      "linear_backward_data", ConvPass::backward_data, device, desc,
      {dy, w, other, saved, norm_x, mean, inverse_std, norm_scale, norm_bias, dx, sums}, options,
      plan);
}

lamina_status lamina_plan_linear_backward_filter(lamina_device* device,
                                                 const lamina_linear_desc* desc,
                                                 const lamina_tensor* x, const lamina_tensor* dy,
                                                 const lamina_tensor* dw,
                                                 const lamina_plan_options* options,
                                                 lamina_plan** plan) {
  return make_plan({"linear_backward_filter",
                    device,
                    {{"x", x, Role::input}, {"dy", dy, Role::input}, {"dw", dw, Role::output}},
                    options,
                    plan},
                   desc, [](const auto& checked, const Signature& operands) {
                     return describe_fused(ConvPass::backward_filter, checked, operands[0],
                                           operands[2], operands[1], {});
                   });
}
