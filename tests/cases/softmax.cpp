#include <cmath>

#include "cases/cases.hpp"
#include "reference/reference.hpp"
#include "support/numbers.hpp"

namespace lamina::test {
namespace {

enum class Logits { moderate, far_from_zero, masked, special };

struct Layer {
  Shape shape;
  SoftmaxDesc desc{};
  Logits logits = Logits::moderate;
  bool in_place = false;

  int64_t length() const { return shape[desc.axis < 0 ? desc.axis + shape.size() : desc.axis]; }
};

// Logits lie within this of each other, which bounds the error of the exponential's argument.
constexpr double spread = 8;

double relative_error(const Layer& layer, lamina_dtype dtype) {
  const double logarithm = std::log(static_cast<double>(layer.length()) + 1);
  return summation_error(dtype, layer.length()) + (8 + spread + logarithm) * working_epsilon(dtype);
}

void shape_logits(const Layer& layer, Array& x, Random& random) {
  for (double& value : x.values) {
    value = value * spread / 2 + (layer.logits == Logits::far_from_zero ? 1000 : 0);
    if (layer.logits == Logits::masked && !random.one_in(4)) value = -infinity;
  }
  if (layer.logits == Logits::special) add_special_values(x, random);
}

Problem forward(const Layer& layer, const Variant& variant) {
  return {{variant.input("x", layer.shape),
           variant.result("y", layer.shape, layer.in_place ? "x" : "")},
          [=](const Tensors& t) { return softmax_forward(layer.desc, t.at("x"), t.at("y")); },
          [=](const Arrays& in) {
            const Array y = reference::softmax_forward(layer.desc, in.at("x"));
            const double error = relative_error(layer, variant.type.dtype);
            // A relative error in a probability is an absolute one in its logarithm.
            return Expectations{{"y", {y, layer.desc.log ? Array({}, error) : scaled(error, y)}}};
          },
          [=](Arrays& in, Random& random) { shape_logits(layer, in.at("x"), random); }};
}

Problem backward(const Layer& layer, const Variant& variant) {
  return {{variant.input("y", layer.shape), variant.input("dy", layer.shape),
           variant.result("dx", layer.shape, layer.in_place ? "dy" : "")},
          [=](const Tensors& t) {
            return softmax_backward(layer.desc, t.at("y"), t.at("dy"), t.at("dx"));
          },
          [=](const Arrays& in) {
            const auto [dx, magnitudes] =
                reference::softmax_backward(layer.desc, in.at("y"), in.at("dy"));
            return Expectations{
                {"dx", {dx, scaled(relative_error(layer, variant.type.dtype), magnitudes)}}};
          },
          [=](Arrays& in, Random& random) {
            shape_logits(layer, in.at("y"), random);
            in.at("y") = reference::softmax_forward(layer.desc, in.at("y"));
          }};
}

Layout unmixed() { return {"unmixed", mixed().outputs, mixed().inputs}; }

void add(CaseList& list, const std::string& name, const Layer& layer, const Variants& variants) {
  list.add(name, variants,
           {{"forward", std::bind_front(forward, layer)},
            {"backward", overflowing(std::bind_front(backward, layer))}});
}

}  // namespace

void add_softmax_cases(CaseList list) {
  const Variants rows_and_columns = {{f32, planar}, {f32, batch_last}};
  const SoftmaxDesc log{.log = true};
  add(list, "channels", {{2, 11, 3, 6}, {.axis = 1}}, every_variant());
  add(list, "log_classes", {{128, 10}, log},
      {{f32, planar, Tier::quick},
       {f32, batch_last},
       {f64, planar},
       {f16, planar},
       {bf16, strided}});
  add(list, "transposing", {{2, 96, 5, 7}, {.axis = 1}},
      {{bf16, mixed, Tier::quick}, {f32, mixed}, {bf16, unmixed}, {f64, unmixed}});
  add(list, "odd_width", {{3, 601}}, {{f32, misaligned, Tier::smoke}, {f16, misaligned}});
  add(list, "odd_rows", {{9, 601}}, {{bf16, planar, Tier::quick}, {f32, planar}, {f64, planar}});
  add(list, "odd_rows_in_place", {{9, 1021}, log, Logits::masked, true}, {{f16, planar}});
  add(list, "one_row", {{257}}, {{f32, planar}});
  add(list, "length1", {{5, 1}, log}, {{f32, planar}});
  add(list, "long_rows", {{2, 50021}, log}, {{f32, planar}, {bf16, planar}, {f32, batch_last}});
  add(list, "rows_70001", {{70001, 3}}, rows_and_columns);
  add(list, "first_axis", {{7, 3, 2, 5, 4}, {0, true}}, {{f32, planar}, {f32, strided}});
  add(list, "far_from_zero", {{4, 100}, {}, Logits::far_from_zero}, rows_and_columns);
  add(list, "log_far_from_zero", {{4, 100}, log, Logits::far_from_zero}, rows_and_columns);
  add(list, "masked", {{40, 6}, {}, Logits::masked}, rows_and_columns);
  add(list, "log_masked", {{4, 700}, log, Logits::masked}, rows_and_columns);
  add(list, "special_values", {{30, 20}, {}, Logits::special}, rows_and_columns);
  add(list, "in_place", {{9, 300}, log, Logits::moderate, true},
      {{f32, planar, Tier::quick}, {f32, batch_last}, {f16, strided}});
  add(list, "empty_batch", {{0, 10}}, {{f32, planar, Tier::quick}});
  add(list, "layer", {{2048, 1000}, log}, {{f16, planar, Tier::full}, {f32, planar, Tier::full}});
  Random random("softmax");
  for (int i = 0; i < 8; ++i) {
    const Layer layer{{random.integer(1, 5), random.integer(1, 70), random.integer(1, 40)},
                      {static_cast<int32_t>(random.integer(-3, 2)), random.one_in(2)}};
    add(list, "random" + std::to_string(i), layer, {random_variant(random)});
  }
}

}  // namespace lamina::test
