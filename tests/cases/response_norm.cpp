#include "reference/response_norm.hpp"

#include <cmath>

#include "cases/cases.hpp"
#include "support/numbers.hpp"

namespace lamina::test {
namespace {

struct Layer {
  Shape x;
  ResponseNormDesc desc;
  bool keep_denominator = false;
  double one_pixel = 0;  // if not 0, the value of the second pixel in the second row
};

// Two window sums at most, whose error grows where subtracting the mean cancels. Then a power:
// OpenCL allows that 16 ulp, and its logarithm scales the rest.
double relative_error(const Layer& layer, lamina_dtype dtype, const reference::Sums& v) {
  const Array denominator = reference::response_norm_denominator(layer.desc, v.values);
  const Array uncancelled = reference::response_norm_denominator(layer.desc, v.magnitudes);
  double cancellation = 1;
  double logarithm = 0;
  for (int64_t i = 0; i < denominator.count(); ++i) {
    if (!std::isfinite(uncancelled[i])) continue;
    cancellation = std::max(cancellation, uncancelled[i] / denominator[i]);
    logarithm = std::max(logarithm, std::abs(std::log(denominator[i])));
  }
  const int64_t terms =
      std::min(layer.desc.size, layer.x[2]) + std::min(layer.desc.size, layer.x[3]);
  const double sums = (layer.desc.contrast ? 3 : 1) * cancellation * summation_error(dtype, terms);
  return (1 + std::abs(layer.desc.beta)) * (sums + logarithm * working_epsilon(dtype)) +
         16 * working_epsilon(dtype);
}

void shape_images(const Layer& layer, Array& x) {
  x = scaled(3, x);
  if (layer.one_pixel != 0) x(0, 0, 1, 1) = layer.one_pixel;
}

// A given v is unrelated to x, which shows that it is used.
Problem forward(const Layer& layer, bool given_v, const Variant& variant) {
  Problem problem{
      {variant.input("x", layer.x), variant.result("y", layer.x)},
      [=](const Tensors& t) {
        return response_norm_forward(layer.desc, t.at("x"), if_present(t, "v"), t.at("y"),
                                     if_present(t, "denominator"));
      },
      [=](const Arrays& in) {
        const reference::Sums v =
            reference::response_norm_v(layer.desc, in.at(given_v ? "v" : "x"));
        const double error = relative_error(layer, variant.type.dtype, v);
        const Array y = reference::response_norm_forward(layer.desc, in.at("x"), v.values);
        const Array denominator = reference::response_norm_denominator(layer.desc, v.values);
        return Expectations{{"y", {y, scaled(error, y.absolute())}},
                            {"denominator", {denominator, scaled(error, denominator)}}};
      },
      [=](Arrays& in, Random&) { shape_images(layer, in.at(given_v ? "v" : "x")); }};
  if (given_v) problem.operands.push_back(variant.input("v", layer.x));
  if (layer.keep_denominator)
    problem.operands.push_back(variant.side_output("denominator", layer.x));
  return problem;
}

Problem backward(const Layer& layer, const Variant& variant) {
  return {
      {variant.input("x", layer.x), variant.input("dy", layer.x), variant.result("dx", layer.x)},
      [=](const Tensors& t) {
        return response_norm_backward(layer.desc, t.at("x"), t.at("dy"), t.at("dx"));
      },
      [=](const Arrays& in) {
        const double error = 2 * relative_error(layer, variant.type.dtype,
                                                reference::response_norm_v(layer.desc, in.at("x")));
        const auto [dx, magnitudes] =
            reference::response_norm_backward(layer.desc, in.at("x"), in.at("dy"));
        return Expectations{{"dx", {dx, scaled(error, magnitudes)}}};
      },
      [=](Arrays& in, Random&) { shape_images(layer, in.at("x")); }};
}

Problem backward_from_output(const Layer& layer, const Variant& variant) {
  return {{variant.input("v", layer.x), variant.input("y", layer.x),
           variant.input("denominator", layer.x), variant.input("dy", layer.x),
           variant.result("dx", layer.x)},
          [=](const Tensors& t) {
            return response_norm_backward_from_output(layer.desc, t.at("v"), t.at("y"),
                                                      t.at("denominator"), t.at("dy"), t.at("dx"));
          },
          [=](const Arrays& in) {
            const double error = relative_error(layer, variant.type.dtype,
                                                reference::response_norm_v(layer.desc, in.at("v")));
            const auto [dx, magnitudes] = reference::response_norm_backward_from_output(
                layer.desc, in.at("v"), in.at("y"), in.at("denominator"), in.at("dy"));
            return Expectations{{"dx", {dx, scaled(error, magnitudes)}}};
          },
          [=](Arrays& in, Random&) {
            shape_images(layer, in.at("v"));
            for (double& value : in.at("denominator").values) value += 2;
          }};
}

void add_as_described(CaseList& list, const std::string& name, const Layer& layer,
                      const Variants& variants) {
  list.add(name, variants,
           {{"forward", overflowing(std::bind_front(forward, layer, false))},
            {"backward", overflowing(std::bind_front(backward, layer))}});
}

// Both as a response and as a contrast normalisation.
void add(CaseList& list, const std::string& name, Layer layer, const Variants& variants) {
  add_as_described(list, name, layer, variants);
  layer.desc.contrast = true;
  add_as_described(list, "contrast_" + name, layer, variants);
}

// The passes of cuda-convnet2.
void add_given(CaseList& list, const std::string& name, const Layer& layer,
               const Variants& variants) {
  list.add("given_" + name, variants,
           {{"forward", overflowing(std::bind_front(forward, layer, true))},
            {"backward_from_output", overflowing(std::bind_front(backward_from_output, layer))}});
}

}  // namespace

void add_response_norm_cases(CaseList list) {
  const Variants both = {{f32, planar}, {f32, interleaved}};
  const ResponseNormDesc strong{.size = 5, .alpha = 2};
  Variants every = every_variant();
  for (Variant& variant : every) variant.tier = Tier::standard;

  add_as_described(list, "even", {{2, 2, 5, 7}, {4, 1.5, 0.6, 2}},
                   {{f32, planar, Tier::smoke}, {f32, interleaved}});
  add_as_described(list, "contrast_size3", {{1, 6, 4, 6}, {3, 2, 0.75, 1, true}},
                   {{bf16, interleaved, Tier::smoke}});
  add_given(list, "even", {{4, 3, 6, 6}, {4, 1.5, 0.6, 2}, true},
            {{f32, batch_last, Tier::quick}, {f32, planar}, {f16, interleaved}, {f64, strided}});
  add_given(list, "wide_window", {{2, 2, 40, 36}, {31, 3, 0.75, 1}, true}, {{f32, batch_last}});

  add(list, "size5", {{2, 8, 9, 12}, strong}, every);
  add(list, "denominator", {{3, 5, 7, 27}, strong, true},
      {{f32, planar}, {bf16, interleaved}, {f64, strided}});
  add(list, "size1", {{2, 5, 4, 4}, {1, 1, 0.5, 1}}, both);
  add(list, "size2", {{2, 4, 5, 32}, {2, 1, 0.5, 1}}, both);
  add(list, "size6", {{2, 4, 13, 24}, {6, 1.5, 0.6, 2}}, {{f16, planar}, {f32, batch_last}});
  add(list, "size9", {{1, 8, 21, 19}, {9, 3, 0.75, 1}},
      {{f32, planar}, {bf16, interleaved}, {f64, interleaved}});
  add(list, "wide_window", {{1, 3, 40, 37}, {30, 3, 0.75, 1}}, both);
  add(list, "size_past_image", {{2, 3, 4, 5}, {1000001, 1e11, 1, 0.5}}, both);
  add(list, "one_row", {{2, 3, 1, 40}, strong}, both);
  add(list, "one_column", {{2, 3, 40, 1}, strong}, both);
  add(list, "long_rows", {{1, 20, 6, 2100}, strong}, both);
  add(list, "one_tall_plane", {{1, 1, 700, 300}, {4, 2}}, {{f32, planar}, {f16, planar}});
  add(list, "negative_power", {{2, 3, 6, 6}, {3, 1, -1.25, 1}}, {{f32, planar}});
  add(list, "no_constant", {{2, 3, 6, 6}, {3, 1, 0.5, 0}}, {{f32, interleaved}});
  add(list, "one_huge_pixel", {{1, 2, 12, 28}, {3, 9, 0.75, 1}, false, 30000}, both);
  add(list, "one_nan", {{1, 2, 14, 28}, {3, 9, 0.75, 1}, false, not_a_number}, both);
  add(list, "batch_70001", {{70001, 1, 2, 2}, strong}, {{f32, planar}});
  add(list, "channels_70001", {{1, 70001, 1, 2}, strong}, {{f32, interleaved}});
  add(list, "rows_70001", {{1, 1, 70001, 1}, strong}, {{f32, planar}});
  add(list, "empty_batch", {{0, 4, 3, 3}, strong, true}, {{f32, planar, Tier::quick}});
  add(list, "layer55", {{2, 96, 55, 55}, strong},
      {{f32, planar, Tier::full}, {bf16, interleaved, Tier::full}});
  add(list, "layer112", {{1, 64, 112, 112}, strong},
      {{f32, planar, Tier::full}, {bf16, interleaved, Tier::full}});
  Random random("response_norm");
  for (int i = 0; i < 12; ++i) {
    Layer layer{
        {random.integer(1, 4), random.integer(1, 24), random.integer(1, 30), random.integer(1, 40)},
        {random.integer(1, 9), 1, random.pick({0.5, 0.75, 1.0, 0.3}), 1.5},
        random.one_in(3)};
    if (i % 3 == 0) add_given(list, "random" + std::to_string(i), layer, {random_variant(random)});
    layer.desc.contrast = random.one_in(2);
    add_as_described(list, "random" + std::to_string(i), layer, {random_variant(random)});
  }
}

}  // namespace lamina::test
