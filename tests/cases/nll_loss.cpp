#include <cmath>

#include "cases/cases.hpp"
#include "reference/reference.hpp"

namespace lamina::test {
namespace {

struct Layer {
  Shape x;
  lamina_dtype label_type = LAMINA_UINT8;
  bool has_dloss = false;
  NllLossDesc desc{};
  std::optional<double> odd_label{};  // given to every third row
};

Operand labels(const Layer& layer, const Variant& variant) {
  Operand operand = variant.input("labels", {layer.x[0]});
  operand.dtype = layer.label_type;
  return operand;
}

void draw_labels(const Layer& layer, Arrays& in, Random& random) {
  Array& drawn = in.at("labels") = random.integers({layer.x[0]}, 0, layer.x[1] - 1);
  for (int64_t n = 1; layer.odd_label && n < drawn.count(); n += 3) drawn[n] = *layer.odd_label;
}

Problem forward(const Layer& layer, const Variant& variant) {
  return {{variant.input("x", layer.x), labels(layer, variant), variant.result("loss", {})},
          [=](const Tensors& t) {
            return nll_loss_forward(layer.desc, t.at("x"), t.at("labels"), t.at("loss"));
          },
          [=](const Arrays& in) {
            const auto loss = [&](const Array& x) {
              return Array({}, reference::nll_loss_forward(layer.desc, x, in.at("labels")));
            };
            const double error = summation_error(variant.type.dtype, layer.x[0]);
            return Expectations{
                {"loss", {loss(in.at("x")), scaled(-error, loss(in.at("x").absolute()))}}};
          },
          std::bind_front(draw_labels, layer),
          true};
}

Problem backward(const Layer& layer, const Variant& variant) {
  Problem problem{
      {labels(layer, variant), variant.result("dx", layer.x)},
      [=](const Tensors& t) {
        return nll_loss_backward(layer.desc, t.at("labels"), if_present(t, "dloss"), t.at("dx"));
      },
      [=](const Arrays& in) {
        const double dloss = layer.has_dloss ? in.at("dloss")[0] : 1;
        return Expectations{
            {"dx", {reference::nll_loss_backward(layer.desc, in.at("labels"), dloss, layer.x)}}};
      },
      std::bind_front(draw_labels, layer),
      true};
  if (layer.has_dloss) problem.operands.push_back(variant.input("dloss", {1}));
  return problem;
}

void add(CaseList& list, const std::string& name, const Layer& layer, const Variants& variants) {
  list.add(name, variants,
           {{"forward", std::bind_front(forward, layer)},
            {"backward", std::bind_front(backward, layer)}});
}

}  // namespace

void add_nll_loss_cases(CaseList list) {
  const Variants plain = {{f32, planar}};
  add(list, "classes10", {{128, 10}},
      {{f32, planar, Tier::smoke},
       {f32, batch_last},
       {f32, broadcast},
       {f64, reversed},
       {f16, strided},
       {bf16, misaligned}});
  add(list, "int64_dloss", {{37, 1000}, LAMINA_INT64, true},
      {{f32, planar}, {f16, planar, Tier::quick}});
  add(list, "ignored", {{20, 7}, LAMINA_INT32, true, {}, -100}, {{f32, planar, Tier::quick}});
  add(list, "ignored_class", {{20, 7}, LAMINA_UINT8, false, {3}, 3}, plain);
  add(list, "label_156_is_not_minus_100", {{20, 200}, LAMINA_UINT8, false, {}, 156}, plain);
  add(list, "label_too_large", {{20, 7}, LAMINA_UINT8, false, {}, 7}, plain);
  add(list, "label_negative", {{20, 7}, LAMINA_INT32, false, {}, -1}, plain);
  add(list, "label_past_32_bits", {{20, 7}, LAMINA_INT64, false, {}, 0x1p32}, plain);
  add(list, "one_class", {{1, 1}}, plain);
  add(list, "batch_70001", {{70001, 3}}, plain);
  add(list, "empty_batch", {{0, 10}}, {{f32, planar, Tier::quick}});
}

}  // namespace lamina::test
