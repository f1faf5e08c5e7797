#include "cases/conv_problems.hpp"

#include <cmath>
#include <numeric>

#include "reference/reference.hpp"
#include "support/numbers.hpp"

namespace lamina::test {
namespace {

Operand as_filter(const Layer& layer, Operand operand) {
  AxisOrder& order = operand.view.order;
  if (!layer.filter_order.empty()) order = layer.filter_order;
  if (layer.local && order.size() == 4) {
    for (int& axis : order) axis += 2;
  }
  return operand;
}

// The inputs have signs at random, so the errors of tf32 products mostly cancel.
Array error_bound(const Type& type, int64_t terms, const Array& a, const Array& b) {
  const auto count = static_cast<double>(terms + 1);
  const double tf32_error = type.allow_tf32 ? 0x1p-9 * std::min(count, 3 * std::sqrt(count)) : 0;
  const double largest_term =
      std::max(a.largest_finite_magnitude() * b.largest_finite_magnitude(), 1.0);
  return Array({}, largest_term * (summation_error(type.dtype, terms) * count + tf32_error));
}

Expected plus_any_bias(const Array& sums, const Array& error, const Arrays& inputs) {
  Expected result{sums, error};
  for (const double sum : sums.values) result.sums_only_zeros.push_back(sum == 0);
  if (!inputs.contains("bias")) return result;
  Array bias = inputs.at("bias");
  bias.shape.resize(sums.shape.size() - 1, 1);
  bias = bias.broadcast_to(sums.shape);
  for (int64_t i = 0; i < sums.count(); ++i) result.values[i] += bias[i];
  return result;
}

void add_bias_operand(Problem& problem, const Layer& layer, const Variant& variant) {
  if (layer.bias == Bias::none) return;
  const Shape result = problem.operands.back().shape;
  const bool per_channel = layer.bias == Bias::per_channel;
  Operand bias =
      variant.input("bias", {result.begin() + 1, result.begin() + (per_channel ? 2 : 4)});
  std::erase(bias.view.order, 0);
  for (int& axis : bias.view.order) --axis;
  problem.operands.push_back(bias);
}

Problem forward(const Layer& layer, const Variant& variant) {
  Problem problem{
      {variant.input("x", layer.x), as_filter(layer, variant.input("w", layer.w())),
       variant.result("y", layer.y())},
      [=](const Tensors& t) {
        return conv_forward(layer.desc, t.at("x"), t.at("w"), if_present(t, "bias"), t.at("y"));
      },
      [=](const Arrays& in) {
        const int64_t terms = count_of(layer.filter()) / layer.k;
        Expected y = plus_any_bias(reference::conv_forward(layer.desc, in.at("x"), in.at("w")),
                                   error_bound(variant.type, terms, in.at("x"), in.at("w")), in);
        if (layer.desc.activation == LAMINA_ACTIVATION_RELU) {
          y.values = reference::elementwise({LAMINA_RELU}, {y.values}, y.values.shape);
        }
        return Expectations{{"y", y}};
      }};
  add_bias_operand(problem, layer, variant);
  return problem;
}

Problem backward_data(const Layer& layer, const Variant& variant) {
  Problem problem{
      {variant.input("dy", layer.y()), as_filter(layer, variant.input("w", layer.w())),
       variant.result("dx", layer.x)},
      [=](const Tensors& t) {
        return conv_backward_data(layer.desc, t.at("dy"), t.at("w"), if_present(t, "bias"),
                                  t.at("dx"));
      },
      [=](const Arrays& in) {
        const Array dx =
            reference::conv_backward_data(layer.desc, in.at("dy"), in.at("w"), layer.x);
        const int64_t terms = count_of(layer.filter()) / layer.x[1];
        return Expectations{
            {"dx",
             plus_any_bias(dx, error_bound(variant.type, terms, in.at("dy"), in.at("w")), in)}};
      }};
  // A layer with an activation stands for training, in which this pass has no bias.
  if (layer.desc.activation == LAMINA_ACTIVATION_NONE) add_bias_operand(problem, layer, variant);
  return problem;
}

Problem backward_filter(const Layer& layer, const Variant& variant) {
  return {
      {variant.input("x", layer.x), variant.input("dy", layer.y()),
       as_filter(layer, variant.result("dw", layer.w()))},
      [=](const Tensors& t) {
        return conv_backward_filter(layer.desc, t.at("x"), t.at("dy"), t.at("dw"));
      },
      [=](const Arrays& in) {
        const int64_t tile = std::max<int64_t>(layer.desc.filter_tile.height, 1) *
                             std::max<int64_t>(layer.desc.filter_tile.width, 1);
        const int64_t terms = layer.local ? layer.x[0] * tile : count_of(layer.y()) / layer.k;
        return Expectations{
            {"dw", plus_any_bias(reference::conv_backward_filter(layer.desc, in.at("x"),
                                                                 in.at("dy"), layer.w()),
                                 error_bound(variant.type, terms, in.at("x"), in.at("dy")), in)}};
      }};
}

// In a volume, it lies in the second frame.
void add_infinity(Array& images) {
  const Shape place = images.shape.size() == 5 ? Shape{0, 5, 1, 3, 3} : Shape{0, 5, 3, 3};
  const Shape strides = row_major_strides(images.shape);
  images[std::inner_product(place.begin(), place.end(), strides.begin(), int64_t{0})] = infinity;
}

}  // namespace

void shape_weights(const Layer& layer, int result_axis, double unit, Array& w) {
  if (layer.weights == Weights::any) return;
  const int64_t taps = layer.r.height * layer.r.width;
  for (int64_t i = 0; i < w.count(); ++i) {
    const int64_t channel = result_axis == 0 ? i / taps / w.shape[1] : i / taps % w.shape[1];
    const bool masked = layer.weights == Weights::one_masked && channel == 5 && i % taps == 0;
    w[i] = masked ? 0 : w[i] == 0 ? unit : w[i];
  }
}

void lay_out_volumes(std::vector<Operand>& operands) {
  for (Operand& operand : operands) {
    if (operand.shape.size() == 5) operand.view = in_volumes(operand.view);
  }
}

Shape Layer::filter() const {
  if (on_volumes()) return {k, x[1] / desc.groups, r.depth, r.height, r.width};
  return {k, x[1] / desc.groups, r.height, r.width};
}

Shape Layer::y() const { return reference::conv_output_shape(desc, x, filter()); }

Shape Layer::w() const {
  Shape shape = filter();
  const auto tiles = [](int64_t size, int64_t tile) {
    return (size - 1) / std::max<int64_t>(tile, 1) + 1;
  };
  if (local)
    shape.insert(shape.begin(),
                 {tiles(y()[2], desc.filter_tile.height), tiles(y()[3], desc.filter_tile.width)});
  return shape;
}

void add(CaseList& list, const std::string& name, const Layer& layer, const Variants& variants) {
  const auto pass = [&](Problem (*make)(const Layer&, const Variant&)) {
    return [=](const Variant& variant) {
      Layer typed = layer;
      typed.desc.allow_tf32 = variant.type.allow_tf32;
      Problem problem = make(typed, variant);
      lay_out_volumes(problem.operands);
      problem.exact_on_integers = true;
      typed.desc.allow_winograd = true;
      problem.opted_in = make(typed, variant).operation;
      problem.shape_inputs = [layer, first = problem.operands[0].name](Arrays& inputs, Random&) {
        if (layer.one_infinity) add_infinity(inputs.at(first));
        if (inputs.contains("w")) shape_weights(layer, first == "x" ? 0 : 1, 1, inputs.at("w"));
      };
      return problem;
    };
  };
  if (layer.desc.filter_tile.height > 0)
    return list.add(name, variants, {{"backward_filter", pass(backward_filter)}});
  list.add(name, variants,
           {{"forward", pass(forward)},
            {"backward_data", pass(backward_data)},
            {"backward_filter", pass(backward_filter)}});
}

}  // namespace lamina::test
