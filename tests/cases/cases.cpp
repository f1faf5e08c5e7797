#include "cases/cases.hpp"

#include <cmath>

#include "support/numbers.hpp"

namespace lamina::test {

Layout planar() { return {"nchw", {nchw}}; }
Layout interleaved() { return {"nhwc", {nhwc}}; }
Layout batch_last() { return {"chwn", {chwn}}; }
Layout mixed() { return {"mixed", {nchw}, {nhwc}}; }
Layout misaligned() { return {"misaligned", {.order = nchw, .offset = 1}}; }
Layout misaligned_interleaved() { return {"misaligned_nhwc", {.order = nhwc, .offset = 1}}; }
Layout sliced() { return {"sliced", {.order = nhwc, .offset = 8, .gap = 8}}; }
Layout strided() {
  return {"strided", {.order = nchw, .step = 2, .gap = 3}, {.order = nchw, .step = 3, .gap = 1}};
}
Layout reversed() { return {"reversed", {.order = nhwc, .reversed = true}}; }
Layout broadcast() { return {"broadcast", {.order = nhwc, .repeated = {0, 3}}, {nhwc}}; }

View in_volumes(View view) {
  for (AxisOrder* axes : {&view.order, &view.repeated}) {
    for (int& axis : *axes) axis += axis >= 2 ? 1 : 0;
  }
  view.order.insert(std::ranges::find(view.order, 3), 2);
  return view;
}

Operand spatial(Operand operand) {
  if (operand.shape.size() == 5) operand.view = in_volumes(operand.view);
  return operand;
}

Operand Variant::input(const char* name, const Shape& shape) const {
  return {name, Role::input, shape, type.dtype, layout().inputs};
}

Operand Variant::result(const char* name, const Shape& shape, const char* in_place_of) const {
  return {name, Role::result, shape, type.dtype, layout().outputs, in_place_of};
}

Operand Variant::side_output(const char* name, const Shape& shape) const {
  return {name, Role::side_output, shape, type.dtype, layout().outputs};
}

Variant random_variant(Random& random) {
  return {random.pick({f32, f32, f64, f16, bf16}),
          random.pick({planar, planar, interleaved, interleaved, interleaved, batch_last, mixed,
                       misaligned, misaligned_interleaved, sliced, strided, reversed, broadcast})};
}

Variants every_variant() {
  return {{f32, planar},
          {f32, interleaved, Tier::smoke},
          {f32, batch_last},
          {f32, mixed},
          {f32, misaligned},
          {f32, misaligned_interleaved},
          {f32, sliced},
          {f32, strided},
          {f32, reversed},
          {f32, broadcast},
          {f64, planar},
          {f64, interleaved},
          {f16, planar, Tier::quick},
          {f16, interleaved},
          {bf16, planar},
          {bf16, interleaved},
          {f64, reversed, Tier::quick}};
}

void CaseList::add(const std::string& name, const Variants& variants,
                   const std::vector<Pass>& passes) {
  for (const Variant& variant : variants) {
    const std::string full_name = name + "_" + variant.type.name + "_" + variant.layout().name;
    for (const Pass& pass : passes) {
      cases_.push_back({operation_, full_name, pass.name, variant.tier,
                        [variant, problem = pass.problem] { return problem(variant); }});
    }
  }
}

CaseList::MakeProblem overflowing(CaseList::MakeProblem make) {
  return [make = std::move(make)](const Variant& variant) {
    Problem problem = make(variant);
    problem.may_overflow = true;
    return problem;
  };
}

double summation_error(lamina_dtype dtype, int64_t terms) {
  return (2 + std::sqrt(static_cast<double>(terms))) * working_epsilon(dtype);
}

Array scaled(double factor, Array array) {
  for (double& value : array.values) value *= factor;
  for (double& value : array.imag) value *= factor;
  return array;
}

void add_special_values(Array& array, Random& random) {
  for (int64_t i = 0; i < 3 + array.count() / 100; ++i) {
    array[random.integer(0, array.count() - 1)] =
        std::array{not_a_number, infinity, -infinity}[i % 3];
  }
}

std::vector<Case> all_cases() {
  std::vector<Case> cases;
  add_norm_cases({"norm", cases});
  add_conv_cases({"conv", cases});
  add_elementwise_cases({"elementwise", cases});
  add_fft_cases({"fft", cases});
  add_fftshift_cases({"fftshift", cases});
  add_fused_conv_cases({"fused_conv", cases});
  add_lrn_cases({"lrn", cases});
  add_nll_loss_cases({"nll_loss", cases});
  add_patches_cases({"patches", cases});
  add_pool_cases({"pool", cases});
  add_real_fft_cases({"rfft", cases});
  add_reduce_cases({"reduce", cases});
  add_response_norm_cases({"response_norm", cases});
  add_resize_cases({"resize", cases});
  add_softmax_cases({"softmax", cases});
  return cases;
}

}  // namespace lamina::test
