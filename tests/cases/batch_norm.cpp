#include "reference/batch_norm.hpp"

#include <cmath>
#include <set>

#include "cases/cases.hpp"
#include "support/numbers.hpp"

namespace lamina::test {
namespace {

struct Layer {
  Shape x;
  BatchNormDesc desc{};
  std::set<std::string> absent{};  // the names of operands that are left out
  bool float32_vectors = false;    // beside 16-bit images
  double level = 2;                // of the means, whose channels have a spread below 1
  double outlier = 0;              // if not 0, the first value

  int64_t values() const { return count_of(x) / std::max<int64_t>(x[1], 1); }
};

Operand per_channel(const Layer& layer, const Variant& variant, const char* name, Role role) {
  const lamina_dtype dtype = variant.type.dtype;
  const View view = role == Role::input ? variant.layout().inputs : variant.layout().outputs;
  return {name,
          role,
          {layer.x[1]},
          layer.float32_vectors && dtype != LAMINA_FLOAT64 ? LAMINA_FLOAT32 : dtype,
          {.offset = view.offset, .step = view.step, .reversed = view.reversed}};
}

std::vector<Operand> without_absent(const Layer& layer, std::vector<Operand> operands) {
  std::erase_if(operands,
                [&](const Operand& operand) { return layer.absent.contains(operand.name); });
  return operands;
}

void shape_inputs(const Layer& layer, Arrays& in, Random& random) {
  const Array means = scaled(layer.level, random.reals({layer.x[1]}));
  Array& x = in.at("x");
  reference::for_each_in_channel(x.shape, [&](int64_t i, int64_t c) { x[i] += means[c]; });
  if (layer.outlier != 0) x[0] = layer.outlier;
  if (in.contains("mean")) in.at("mean") = means;
  for (const char* name : {"running_variance", "spread"}) {
    if (!in.contains(name)) continue;
    for (double& value : in.at(name).values) value += 1.25;
  }
}

Array or_constant(const Arrays& in, const char* name, double value) {
  return in.contains(name) ? in.at(name) : Array(Shape{in.at("x").shape[1]}, value);
}

// A sum over a channel, and a few steps after it.
double relative_error(const Layer& layer, lamina_dtype dtype) {
  return summation_error(dtype, layer.values()) + 8 * working_epsilon(dtype);
}

// A mean is rounded once, and beyond that its error follows the spread, however large it is itself.
Array mean_errors(const Layer& layer, lamina_dtype dtype, const reference::ChannelMoments& batch) {
  Array errors = scaled(working_epsilon(dtype), batch.mean.absolute());
  for (int64_t c = 0; c < errors.count(); ++c)
    errors[c] += relative_error(layer, dtype) * std::sqrt(batch.variance[c]);
  return errors;
}

Expected updated(const Layer& layer, const Array& old, const Array& fresh, const Array& errors,
                 double rounding) {
  if (layer.values() == 0) return {old};
  Expected expected{old, errors};
  for (int64_t c = 0; c < old.count(); ++c) {
    expected.values[c] += layer.desc.momentum * (fresh[c] - old[c]);
    expected.errors[c] += rounding * (std::abs(old[c]) + std::abs(fresh[c]));
  }
  return expected;
}

Expectations expect_forward(const Layer& layer, lamina_dtype dtype, const Arrays& in) {
  const Array& x = in.at("x");
  const bool training = layer.desc.training;
  const auto moments =
      training ? reference::channel_moments(x)
               : reference::ChannelMoments{in.at("running_mean"), in.at("running_variance")};
  const reference::ChannelNorm norm{moments.mean,
                                    reference::inverse_std_of(moments.variance, layer.desc.epsilon),
                                    or_constant(in, "scale", 1)};
  const double error = training ? relative_error(layer, dtype) : 8 * working_epsilon(dtype);
  const Array mean_error = scaled(training ? 1 : 0, mean_errors(layer, dtype, moments));

  const auto [y, magnitudes] = reference::batch_norm_forward(norm, or_constant(in, "bias", 0), x);
  Array errors = scaled(error, magnitudes);
  reference::for_each_in_channel(x.shape, [&](int64_t i, int64_t c) {
    errors[i] += mean_error[c] * norm.inverse_std[c] * std::abs(norm.scale[c]);
  });
  const Array inverse_std = scaled(layer.values() > 0 ? 1 : 0, norm.inverse_std);
  Expectations expected{{"y", {y, errors}},
                        {"saved_mean", {norm.mean, mean_error}},
                        {"saved_inverse_std", {inverse_std, scaled(error, inverse_std)}}};
  if (!training || !in.contains("running_mean")) return expected;

  const auto values = static_cast<double>(layer.values());
  const Array unbiased = scaled(values > 1 ? values / (values - 1) : 0, moments.variance);
  const double rounding = 2 * working_epsilon(dtype);
  expected["running_mean"] = updated(layer, in.at("running_mean"), norm.mean, mean_error, rounding);
  expected["running_variance"] =
      updated(layer, in.at("running_variance"), unbiased, scaled(2 * error, unbiased), rounding);
  return expected;
}

Expectations expect_backward(const Layer& layer, lamina_dtype dtype, const Arrays& in) {
  const Array& x = in.at("x");
  const bool recomputes = !in.contains("mean");
  const reference::ChannelMoments moments =
      recomputes ? reference::channel_moments(x)
                 : reference::ChannelMoments{in.at("mean"), in.at("spread")};
  const reference::ChannelNorm norm{
      moments.mean,
      layer.desc.training && !recomputes
          ? in.at("spread")
          : reference::inverse_std_of(moments.variance, layer.desc.epsilon),
      or_constant(in, "scale", 1)};
  const reference::BatchNormGradients g =
      reference::batch_norm_backward(norm, layer.desc.training, x, in.at("dy"));
  const double error = (recomputes ? 3 : 1) * relative_error(layer, dtype);
  Expectations expected{{"dx", {g.dx.values, scaled(error, g.dx.magnitudes)}},
                        {"dscale", {g.dscale.values, scaled(error, g.dscale.magnitudes)}},
                        {"dbias", {g.dbias.values, scaled(error, g.dbias.magnitudes)}}};
  if (!recomputes) return expected;

  // The mean's error shifts every normalised value of its channel.
  Array shift = mean_errors(layer, dtype, moments);
  for (int64_t c = 0; c < shift.count(); ++c) {
    shift[c] *= norm.inverse_std[c];
    expected["dscale"].errors[c] += shift[c] * g.dbias.magnitudes[c];
  }
  Array& dx_errors = expected["dx"].errors;
  reference::for_each_in_channel(x.shape, [&](int64_t i, int64_t c) {
    const double size = std::abs(x[i] - norm.mean[c]) * norm.inverse_std[c] + shift[c];
    dx_errors[i] += std::abs(norm.scale[c]) * norm.inverse_std[c] * shift[c] *
                    (g.dscale.magnitudes[c] + size * g.dbias.magnitudes[c]) /
                    static_cast<double>(layer.values());
  });
  return expected;
}

Problem forward(const Layer& layer, const Variant& variant) {
  const auto vector = std::bind_front(per_channel, layer, variant);
  const Role running = layer.desc.training ? Role::state : Role::input;
  std::vector operands{variant.input("x", layer.x),     variant.result("y", layer.x),
                       vector("scale", Role::input),    vector("bias", Role::input),
                       vector("running_mean", running), vector("running_variance", running)};
  if (layer.desc.training) {
    operands.push_back(vector("saved_mean", Role::side_output));
    operands.push_back(vector("saved_inverse_std", Role::side_output));
  }
  return {without_absent(layer, operands),
          [=](const Tensors& t) {
            return batch_norm_forward(
                layer.desc, t.at("x"), if_present(t, "scale"), if_present(t, "bias"),
                if_present(t, "running_mean"), if_present(t, "running_variance"), t.at("y"),
                if_present(t, "saved_mean"), if_present(t, "saved_inverse_std"));
          },
          std::bind_front(expect_forward, layer, variant.type.dtype),
          std::bind_front(shape_inputs, layer)};
}

Problem backward(const Layer& layer, const Variant& variant) {
  const auto vector = std::bind_front(per_channel, layer, variant);
  return {without_absent(layer, {variant.input("x", layer.x), variant.input("dy", layer.x),
                                 vector("scale", Role::input), vector("mean", Role::input),
                                 vector("spread", Role::input), variant.result("dx", layer.x),
                                 vector("dscale", Role::result), vector("dbias", Role::result)}),
          [=](const Tensors& t) {
            return batch_norm_backward(layer.desc, t.at("x"), if_present(t, "scale"),
                                       if_present(t, "mean"), if_present(t, "spread"), t.at("dy"),
                                       if_present(t, "dx"), if_present(t, "dscale"),
                                       if_present(t, "dbias"));
          },
          std::bind_front(expect_backward, layer, variant.type.dtype),
          std::bind_front(shape_inputs, layer)};
}

void add(CaseList& list, const std::string& name, const Layer& layer, const Variants& variants) {
  list.add(name, variants,
           {{"forward", overflowing(std::bind_front(forward, layer))},
            {"backward", overflowing(std::bind_front(backward, layer))}});
}

}  // namespace

void add_batch_norm_cases(CaseList list) {
  const Variants both = {{f32, planar}, {f32, interleaved}};
  const Variants realistic = {{f32, planar, Tier::full}, {bf16, interleaved, Tier::full}};
  const BatchNormDesc inference{.training = false};
  const std::set<std::string> unsaved = {"saved_mean", "saved_inverse_std", "mean", "spread"};
  const std::set<std::string> bare = {"scale",  "bias", "running_mean", "running_variance",
                                      "dscale", "dbias"};
  Variants every = every_variant();
  for (Variant& variant : every) variant.tier = Tier::standard;

  add(list, "small", {{2, 16, 11, 12}, {}, {}, true}, {{bf16, interleaved, Tier::smoke}});
  add(list, "shares", {{5, 16, 16, 15}, {}, {}, true},
      {{bf16, interleaved, Tier::quick}, {f32, interleaved}});
  add(list, "recomputed", {{3, 4, 5, 7}, {}, unsaved},
      {{f32, planar, Tier::quick}, {f16, interleaved}, {f64, strided}});
  add(list, "inference_dx", {{3, 5, 4, 6}, inference, {"dscale", "dbias"}},
      {{f32, planar, Tier::quick}, {f32, interleaved}});

  add(list, "training", {{3, 16, 6, 10}}, every);
  add(list, "inference", {{3, 24, 7, 7}, inference, {}, true},
      {{f32, planar}, {bf16, interleaved}, {f16, batch_last}, {f64, reversed}, {f32, broadcast}});
  add(list, "odd_rows", {{70, 8, 11, 13}, {}, {}, true, 300},
      {{f32, planar}, {bf16, planar}, {f32, misaligned}});
  add(list, "odd_row", {{1, 4, 3, 6}}, {{f32, planar}});
  add(list, "many_shares", {{24, 64, 30, 30}}, {{f16, interleaved}});
  add(list, "bare", {{4, 6, 3, 3}, {}, bare}, both);
  add(list, "no_dx", {{40, 8, 30, 30}, {}, {"dx"}}, both);
  add(list, "whole_momentum", {{4, 6, 3, 3}, {true, 0, 1}}, {{f32, planar}});
  add(list, "few_channels", {{9, 3, 70, 61}, {}, unsaved},
      {{f32, planar}, {f32, interleaved}, {f64, batch_last}, {bf16, mixed}});
  add(list, "matrix", {{300, 1030}}, {{f32, planar}, {f16, planar}, {f32, batch_last}});
  add(list, "rank3", {{5, 7, 33}}, both);
  add(list, "rank8", {{2, 3, 2, 3, 2, 2, 3, 2}}, {{f32, planar}, {f32, strided}});
  add(list, "one_value", {{1, 9, 1, 1}}, {{f32, planar}});
  add(list, "one_channel", {{6, 1, 50, 50}}, {{f32, planar}});
  add(list, "large_mean", {{8, 4, 64, 64}, {}, unsaved, false, 40000}, both);
  add(list, "first_value_huge", {{8, 4, 64, 64}, {}, {}, false, 2, 1e5}, both);
  add(list, "batch_70001", {{70001, 2, 1, 1}}, {{f32, planar}});
  add(list, "channels_70001", {{3, 70001, 1, 2}}, both);
  add(list, "empty_batch", {{0, 3, 5, 5}}, {{f32, planar, Tier::quick}});
  add(list, "empty_images", {{2, 3, 0}, inference}, {{f32, planar}});
  add(list, "no_channels", {{2, 0, 3}}, {{f32, planar}});
  add(list, "layer7", {{32, 2048, 7, 7}, {}, {}, true}, realistic);
  add(list, "layer55", {{8, 96, 55, 55}, {}, {}, true}, realistic);
  add(list, "layer112", {{8, 32, 112, 112}, {}, {}, true}, realistic);
  Random random("batch_norm");
  for (int i = 0; i < 12; ++i) {
    Layer layer{{random.integer(1, 40), random.pick<int64_t>({1, 1, 8}) * random.integer(1, 12),
                 random.integer(1, 12), random.integer(1, 12)},
                {!random.one_in(3), random.pick({1e-5, 0.1}), random.pick({0.1, 0.7})}};
    if (layer.desc.training) layer.absent = random.pick({unsaved, bare, {}});
    layer.float32_vectors = random.one_in(2);
    add(list, "random" + std::to_string(i), layer, {random_variant(random)});
  }
}

}  // namespace lamina::test
