#include <cmath>

#include "cases/cases.hpp"
#include "reference/reference.hpp"
#include "support/numbers.hpp"

namespace lamina::test {
namespace {

struct Layer {
  Shape x;
  LrnDesc desc;
  bool keep_denominator = false;
  double first_channel_scale = 1;
};

// A window's sum, then a power: OpenCL allows that 16 ulp, and its logarithm scales the rest.
double relative_error(const Layer& layer, lamina_dtype dtype, const Array& x) {
  const double largest = reference::lrn_denominator(layer.desc, x).largest_finite_magnitude();
  const double logarithm = std::abs(std::log(std::max(largest, 1 / layer.desc.k)));
  const double sum = summation_error(dtype, std::min(layer.desc.size, layer.x[1]));
  return (1 + std::abs(layer.desc.beta)) * (sum + logarithm * working_epsilon(dtype)) +
         16 * working_epsilon(dtype);
}

void shape_images(const Layer& layer, lamina_dtype dtype, Array& x) {
  const int64_t plane = layer.x[2] * layer.x[3];
  for (int64_t i = 0; i < x.count(); ++i) {
    x[i] =
        round_to(dtype, x[i] * 3 * (i / plane % layer.x[1] == 0 ? layer.first_channel_scale : 1));
  }
}

Problem forward(const Layer& layer, const Variant& variant) {
  Problem problem{
      {variant.input("x", layer.x), variant.result("y", layer.x)},
      [=](const Tensors& t) {
        return lrn_forward(layer.desc, t.at("x"), t.at("y"), if_present(t, "denominator"));
      },
      [=](const Arrays& in) {
        const double error = relative_error(layer, variant.type.dtype, in.at("x"));
        const Array y = reference::lrn_forward(layer.desc, in.at("x"));
        const Array denominator = reference::lrn_denominator(layer.desc, in.at("x"));
        return Expectations{{"y", {y, scaled(error, y.absolute())}},
                            {"denominator", {denominator, scaled(error, denominator)}}};
      },
      [=](Arrays& in, Random&) { shape_images(layer, variant.type.dtype, in.at("x")); }};
  if (layer.keep_denominator)
    problem.operands.push_back(variant.side_output("denominator", layer.x));
  return problem;
}

// A given y is unrelated to x, which shows that it is used.
Problem backward(const Layer& layer, bool from_output, const Variant& variant) {
  const lamina_dtype dtype = variant.type.dtype;
  Problem problem{
      {variant.input("x", layer.x), variant.input("dy", layer.x), variant.result("dx", layer.x)},
      [=](const Tensors& t) {
        const OptionalTensor denominator = if_present(t, "denominator");
        return from_output
                   ? lrn_backward_from_output(layer.desc, t.at("x"), t.at("y"), denominator,
                                              t.at("dy"), t.at("dx"))
                   : lrn_backward(layer.desc, t.at("x"), denominator, t.at("dy"), t.at("dx"));
      },
      [=](const Arrays& in) {
        const double stored =
            layer.keep_denominator ? (1 + std::abs(layer.desc.beta)) * epsilon(dtype) / 2 : 0;
        const double error = 2 * relative_error(layer, dtype, in.at("x")) + stored;
        const auto [dx, magnitudes] =
            from_output ? reference::lrn_backward_from_output(layer.desc, in.at("x"), in.at("y"),
                                                              in.at("dy"))
                        : reference::lrn_backward(layer.desc, in.at("x"), in.at("dy"));
        return Expectations{{"dx", {dx, scaled(error, magnitudes)}}};
      },
      [=](Arrays& in, Random&) {
        shape_images(layer, dtype, in.at("x"));
        if (layer.keep_denominator)
          in.at("denominator") = reference::lrn_denominator(layer.desc, in.at("x"));
      }};
  if (layer.keep_denominator) problem.operands.push_back(variant.input("denominator", layer.x));
  if (from_output) problem.operands.push_back(variant.input("y", layer.x));
  return problem;
}

void add(CaseList& list, const std::string& name, const Layer& layer, const Variants& variants) {
  list.add(name, variants,
           {{"forward", overflowing(std::bind_front(forward, layer))},
            {"backward", overflowing(std::bind_front(backward, layer, false))}});
}

void add_from_output(CaseList& list, const std::string& name, const Layer& layer,
                     const Variants& variants) {
  list.add(name, variants,
           {{"backward_from_output", overflowing(std::bind_front(backward, layer, true))}});
}

}  // namespace

void add_lrn_cases(CaseList list) {
  const Variants both = {{f32, planar}, {f32, interleaved}};
  const LrnDesc strong{.size = 5, .alpha = 2};
  add(list, "size5", {{2, 16, 3, 6}, strong}, every_variant());
  add(list, "denominator", {{2, 19, 5, 7}, strong, true},
      {{f32, planar, Tier::quick}, {f32, interleaved}, {bf16, interleaved}, {f64, strided}});
  add(list, "even_below", {{2, 12, 3, 3}, {4, 1.5, 0.6, 2}},
      {{f32, planar}, {f32, interleaved, Tier::quick}});
  add(list, "even_above", {{2, 12, 3, 3}, {4, 1.5, 0.6, 2, LAMINA_LRN_EXTRA_ABOVE}}, both);
  const LrnDesc blocks{5, 2, 0.75, 1, LAMINA_LRN_BLOCKED};
  add(list, "blocked", {{2, 24, 3, 5}, blocks},
      {{f32, batch_last, Tier::quick},
       {f32, planar},
       {f32, interleaved},
       {bf16, interleaved},
       {f64, reversed}});
  add(list, "blocked_even", {{3, 32, 2, 3}, {8, 2, 0.6, 2, LAMINA_LRN_BLOCKED}, true},
      {{f16, interleaved}, {f32, planar}});
  add(list, "blocked_wide", {{1, 100, 2, 3}, {41, 3, 0.75, 1, LAMINA_LRN_BLOCKED}}, both);
  add(list, "blocked_past_channels", {{2, 3, 4, 5}, {1000001, 1e6, 1, 0.5, LAMINA_LRN_BLOCKED}},
      both);
  add(list, "blocked_huge_channel",
      {{1, 8, 4, 4}, {3, 3, 0.75, 1, LAMINA_LRN_BLOCKED}, false, 10000}, both);
  add_from_output(list, "size5", {{2, 16, 3, 6}, strong},
                  {{f32, planar}, {f32, batch_last}, {bf16, interleaved}, {f64, strided}});
  add_from_output(list, "even_above",
                  {{2, 12, 3, 3}, {4, 1.5, 0.6, 2, LAMINA_LRN_EXTRA_ABOVE}, true},
                  {{f16, planar, Tier::quick}, {f32, interleaved}});
  add_from_output(list, "blocked", {{2, 24, 3, 5}, blocks},
                  {{f32, batch_last}, {f32, interleaved}});
  add(list, "size1", {{2, 5, 4, 4}, {1, 1, 0.5, 1}}, both);
  add(list, "size_past_channels", {{2, 3, 4, 5}, {1000001, 1e6, 1, 0.5}}, both);
  add(list, "wide_window", {{1, 100, 2, 3}, {41, 3, 0.75, 1}}, both);
  add(list, "one_channel", {{3, 1, 5, 5}, strong}, {{f32, planar}});
  add(list, "negative_power", {{2, 9, 2, 2}, {3, 1, -1.25, 1}}, both);
  add(list, "one_huge_channel", {{1, 8, 4, 4}, {3, 3, 0.75, 1}, false, 10000}, both);
  add(list, "one_pixel", {{5, 1030, 1, 1}, strong}, {{f32, planar}, {f16, interleaved}});
  add(list, "batch_70001", {{70001, 2, 1, 1}, strong}, {{f32, planar}});
  add(list, "channels_70001", {{1, 70001, 1, 2}, blocks}, {{f32, planar}});
  add(list, "empty_batch", {{0, 4, 3, 3}, strong, true}, {{f32, planar, Tier::quick}});
  add(list, "net_lrn2", {{128, 64, 14, 14}, {5, 1e-3}}, {{f32, interleaved, Tier::full}});
  add(list, "layer", {{4, 96, 55, 55}, strong},
      {{f16, interleaved, Tier::full}, {f32, planar, Tier::full}, {bf16, planar, Tier::full}});
  Random random("lrn");
  for (int i = 0; i < 14; ++i) {
    const Layer layer{
        {random.integer(1, 4), random.integer(1, 70), random.integer(1, 9), random.integer(1, 9)},
        {random.integer(1, 9), 1, random.pick({0.5, 0.75, 1.0, 0.3}), 1.5,
         random.pick({LAMINA_LRN_EXTRA_BELOW, LAMINA_LRN_EXTRA_ABOVE, LAMINA_LRN_BLOCKED})},
        random.one_in(3)};
    add(list, "random" + std::to_string(i), layer, {random_variant(random)});
    add_from_output(list, "random" + std::to_string(i), layer, {random_variant(random)});
  }
}

}  // namespace lamina::test
