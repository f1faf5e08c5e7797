// The inputs are small multiples of 1 / 8, so that every route holds the value before the
// activation exactly, and the bounds can be tight enough to show one missing term in a total. The
// plain convolution's cases try its sums on other values.
#include "cases/fused_conv_problems.hpp"

#include <cmath>

#include "reference/reference.hpp"
#include "support/numbers.hpp"

namespace lamina::test {
namespace {

// One pass of a layer. A linear layer's x is (..., c).
struct Site {
  Layer layer;
  LayerKind kind;
  bool mirrored;

  bool gathers() const { return mirrored == (kind == LayerKind::transposed); }
  Shape filter() const {
    return kind == LayerKind::linear ? Shape{layer.k, layer.x.back()} : layer.w();
  }
  Shape y() const {
    if (kind != LayerKind::linear) return layer.y();
    Shape shape = layer.x;
    shape.back() = layer.k;
    return shape;
  }
  Shape source() const { return gathers() ? layer.x : y(); }
  Shape result() const { return gathers() ? y() : layer.x; }
  int64_t channels() const { return kind == LayerKind::linear ? result().back() : result()[1]; }
  int64_t pixels() const {
    const Shape shape = result();
    return kind == LayerKind::linear ? 1 : count_of({shape.begin() + 2, shape.end()});
  }
  Shape mask() const {
    Shape shape = result();
    (kind == LayerKind::linear ? shape.back() : shape[1]) /= 8;
    return shape;
  }

  Array sums(Array source, Array w) const {
    Shape x = layer.x;
    if (kind == LayerKind::linear) {
      x = {count_of(x) / x.back(), x.back(), 1, 1};
      source.shape = {x[0], source.shape.back(), 1, 1};
      w.shape.resize(4, 1);
    }
    Array all = gathers() ? reference::conv_forward(layer.desc, source, w)
                          : reference::conv_backward_data(layer.desc, source, w, x);
    all.shape = result();
    return all;
  }
};

// Where an element of the result lies.
struct Place {
  int64_t index, image, channel, mask_byte;
};

template <class Visit>
void for_each_place(const Site& site, const Visit& visit) {
  const int64_t channels = site.channels(), pixels = site.pixels(), count = count_of(site.result());
  for (int64_t i = 0; i < count; ++i)
    visit(Place{i, i / pixels / channels, i / pixels % channels,
                i / pixels / 8 * pixels + i % pixels});
}

Shape totals_shape(const Site& site, const Fusion& fusion) {
  if (fusion.totals == Totals::by_image) return {2, site.result()[0], site.channels()};
  return {2, site.channels()};
}

// The sums of a function over each channel, or over each channel of each image.
template <class Term>
std::vector<double> totals_of(const Site& site, const Fusion& fusion, const Term& term) {
  std::vector<double> totals(count_of(totals_shape(site, fusion)) / 2);
  const int64_t image_step = fusion.totals == Totals::by_image ? site.channels() : 0;
  for_each_place(site, [&](Place at) {
    const int64_t total = at.image * image_step + at.channel;
    totals[total] += term(at, total);
  });
  return totals;
}

Array stacked(const Shape& shape, std::vector<double> first, const std::vector<double>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return {shape, first};
}

// An activation that is not piecewise linear errs by a few epsilons of its argument, or of 1.
Array activation_errors(const Array& factor, const Array& argument, lamina_dtype dtype) {
  Array errors = argument;
  for (int64_t i = 0; i < errors.count(); ++i)
    errors[i] = 8 * working_epsilon(dtype) * std::abs(factor[i]) * (1 + std::abs(argument[i]));
  return errors;
}

// GELU's tail is far smaller than that, and must still be right to a fraction of a 16-bit rounding.
Array with_tight_tail(Array errors, const Fusion& fusion, const Array& argument,
                      const Array& result) {
  for (int64_t i = 0; i < errors.count(); ++i) {
    if (fusion.activation == LAMINA_GELU && argument[i] < -2)
      errors[i] = std::min(errors[i], std::abs(result[i]) * 0x1p-13);
  }
  return errors;
}

double value_or(const Arrays& inputs, const char* name, int64_t index, double absent) {
  const auto found = inputs.find(name);
  return found != inputs.end() ? found->second[index] : absent;
}

Expected expected_moments(const Site& site, const Fusion& fusion, const Expected& y,
                          lamina_dtype dtype) {
  const Shape shape = totals_shape(site, fusion);
  const int64_t terms = y.values.count() / (count_of(shape) / 2);
  const double summing = summation_error(dtype, terms);
  const Array stored = rounded(dtype, y.values);
  const auto doubt = [&](int64_t i) {
    if (fusion.activation == LAMINA_COPY) return 0.0;
    return round_to(dtype, y.values[i] + y.errors[i]) - round_to(dtype, y.values[i] - y.errors[i]);
  };
  auto mean = totals_of(site, fusion, [&](Place at, int64_t) { return stored[at.index]; });
  for (double& sum : mean) sum /= static_cast<double>(terms);
  const auto average = [&](const auto& term) {
    return totals_of(site, fusion, [&](Place at, int64_t total) {
      return term(std::abs(stored[at.index] - mean[total]), doubt(at.index)) /
             static_cast<double>(terms);
    });
  };
  const auto variance = average([](double d, double) { return d * d; });
  auto mean_errors = average([](double, double u) { return u; });
  for (size_t i = 0; i < mean.size(); ++i)
    mean_errors[i] += summing * std::sqrt(variance[i]) + working_epsilon(dtype) * std::abs(mean[i]);
  // The variance's bound does not grow with the mean.
  const auto variance_errors =
      average([&](double d, double u) { return (2 * d + u) * u + 4 * summing * d * d; });
  const auto sizes =
      totals_of(site, fusion, [&](Place at, int64_t) { return std::abs(stored[at.index]); });
  return {.values = stacked(shape, mean, variance),
          .errors = stacked(shape, mean_errors, variance_errors),
          .magnitudes = stacked(shape, sizes, variance).values};
}

Expectations expect_forward(const Site& site, const Fusion& fusion, const Arrays& in,
                            lamina_dtype dtype) {
  Array value = site.sums(in.at("source"), in.at("w"));
  for_each_place(site, [&](Place at) {
    value[at.index] = value[at.index] * value_or(in, "scale", at.channel, 1) +
                      value_or(in, "shift", at.channel, 0) + value_or(in, "residual", at.index, 0);
  });
  const Array ones(value.shape, 1);
  const Array activated =
      reference::elementwise({fusion.activation, fusion.parameter}, {value}, value.shape);
  const Expected y{
      activated, with_tight_tail(activation_errors(ones, value, dtype), fusion, value, activated)};
  Expectations expected{{"result", y}, {"saved", {value}}};
  if (fusion.saved == Saved::mask) {
    Array& mask = expected["saved"].values = Array(site.mask());
    for_each_place(site, [&](Place at) {
      const double v = value[at.index];
      if (v > 0 && (fusion.activation != LAMINA_RELU6 || v < 6))
        mask[at.mask_byte] += 1 << at.channel % 8;
    });
  }
  if (fusion.totals != Totals::none) expected["totals"] = expected_moments(site, fusion, y, dtype);
  return expected;
}

Expectations expect_mirror(const Site& site, const Fusion& fusion, const Arrays& in,
                           lamina_dtype dtype) {
  Array value = site.sums(in.at("source"), in.at("w"));
  Array deviation(value.shape), z(value.shape);
  const int64_t groups = fusion.norm_groups, channels = site.channels();
  for_each_place(site, [&](Place at) {
    const int64_t i = at.index;
    const int64_t group =
        groups == 0 ? at.channel : at.image * groups + at.channel * groups / channels;
    value[i] += value_or(in, "residual", i, 0);
    deviation[i] = value_or(in, "norm_x", i, 0) - value_or(in, "mean", group, 0);
    z[i] = deviation[i] * value_or(in, "inverse_std", group, 1) *
               value_or(in, "scale", at.channel, 1) +
           value_or(in, "shift", at.channel, 0);
    if (fusion.saved == Saved::values) z[i] = in.at("saved")[i];
    if (fusion.saved == Saved::mask)
      z[i] = (static_cast<int>(in.at("saved")[at.mask_byte]) >> at.channel % 8 & 1) != 0 ? 1 : -1;
  });
  const Array dx =
      fusion.activation == LAMINA_COPY
          ? value
          : reference::elementwise({LAMINA_BACKWARD + fusion.activation, fusion.parameter},
                                   {value, z}, value.shape);
  const Array errors = with_tight_tail(activation_errors(value, z, dtype), fusion, z, dx);
  Expectations expected{{"result", {dx, errors}}};
  if (fusion.totals == Totals::none) return expected;

  // The sums may be taken before or after dx is rounded.
  const Shape shape = totals_shape(site, fusion);
  const double summing = summation_error(dtype, dx.count() / (count_of(shape) / 2));
  const auto doubt = [&](int64_t i) {
    const double rounding = std::max(std::abs(round_to(dtype, dx[i] + errors[i]) - dx[i]),
                                     std::abs(round_to(dtype, dx[i] - errors[i]) - dx[i]));
    return errors[i] + rounding + summing * std::abs(dx[i]);
  };
  const auto sum = [&](const auto& term) {
    return totals_of(site, fusion, [&](Place at, int64_t) { return term(at.index); });
  };
  expected["totals"] = {stacked(shape, sum([&](int64_t i) { return dx[i]; }),
                                sum([&](int64_t i) { return dx[i] * deviation[i]; })),
                        stacked(shape, sum(doubt),
                                sum([&](int64_t i) { return doubt(i) * std::abs(deviation[i]); }))};
  expected["totals"].magnitudes =
      stacked(shape, sum([&](int64_t i) { return std::abs(dx[i]); }),
              sum([&](int64_t i) { return std::abs(dx[i] * deviation[i]); }))
          .values;
  return expected;
}

void draw_exact_inputs(Arrays& inputs, Random& random, const Fusion& fusion, bool mirrored) {
  for (auto& [name, array] : inputs) {
    if (name == "saved" && fusion.saved == Saved::mask) continue;
    const bool factor = name == "scale" || name == "inverse_std";
    const int64_t most = factor || name == "source" || name == "w" ? 1 : 16;
    const bool offset = mirrored ? name == "norm_x" || name == "mean" : name == "shift";
    array = random.integers(array.shape, -most, most);
    for (double& value : array.values) {
      value = factor ? (value == 0 ? -1 : std::exp2(value)) : name == "source" ? value : value / 8;
      if (offset) value += fusion.offset;
    }
  }
}

std::vector<Operand> operands_of(const Site& site, const Fusion& fusion, const Variant& variant) {
  const lamina_dtype wide = variant.type.dtype == LAMINA_FLOAT64 ? LAMINA_FLOAT64 : LAMINA_FLOAT32;
  // As side outputs, the results are not tried with alpha and beta, which these plans refuse.
  std::vector<Operand> operands = {variant.input("source", site.source()),
                                   variant.input("w", site.filter()),
                                   variant.side_output("result", site.result())};
  const auto add = [&](bool wanted, Operand operand, lamina_dtype dtype) {
    operand.dtype = dtype;
    if (wanted) operands.push_back(operand);
  };
  const lamina_dtype own = variant.type.dtype, vectors = fusion.wide_vectors ? wide : own;
  const bool norm = site.mirrored && fusion.norm;
  add(fusion.scale && (norm || !site.mirrored), variant.input("scale", {site.channels()}), vectors);
  add(fusion.shift && (norm || !site.mirrored), variant.input("shift", {site.channels()}), vectors);
  add(fusion.residual, variant.input("residual", site.result()), own);
  add(norm, variant.input("norm_x", site.result()), own);
  const Shape statistic =
      fusion.norm_groups > 0 ? Shape{site.result()[0], fusion.norm_groups} : Shape{site.channels()};
  for (const char* name : {"mean", "inverse_std"}) add(norm, variant.input(name, statistic), wide);
  const bool mask = fusion.saved == Saved::mask;
  const Shape saved = mask ? site.mask() : site.result();
  add(fusion.saved != Saved::nothing,
      site.mirrored ? variant.input("saved", saved) : variant.side_output("saved", saved),
      mask ? LAMINA_UINT8 : own);
  add(fusion.totals != Totals::none, variant.side_output("totals", totals_shape(site, fusion)),
      wide);
  lay_out_volumes(operands);
  return operands;
}

Operation operation_of(const Site& site, const Fusion& fusion, bool allow_tf32, const Tensors& t) {
  const ConvDesc& layer = site.layer.desc;
  const FusedConvDesc desc{layer.stride, layer.padding,     layer.pad_after,  layer.dilation,
                           layer.groups, fusion.activation, fusion.parameter, allow_tf32};
  const LinearDesc linear{fusion.activation, fusion.parameter, allow_tf32};
  const auto get = [&](const char* name) { return if_present(t, name); };
  const Tensor &source = t.at("source"), &w = t.at("w"), &result = t.at("result");
  if (site.mirrored) {
    const BackwardFusion more{get("residual"),    get("saved"), get("norm_x"), get("mean"),
                              get("inverse_std"), get("scale"), get("shift"),  get("totals")};
    if (site.kind == LayerKind::linear)
      return linear_backward_data(linear, source, w, result, more);
    return (site.gathers() ? fused_conv_transposed_backward_data : fused_conv_backward_data)(
        desc, source, w, result, more);
  }
  const ForwardFusion more{get("scale"), get("shift"), get("residual"), get("saved"),
                           get("totals")};
  if (site.kind == LayerKind::linear) return linear_forward(linear, source, w, result, more);
  return (site.gathers() ? fused_conv_forward : fused_conv_transposed_forward)(desc, source, w,
                                                                               result, more);
}

void add_backward_filter(CaseList& list, const std::string& name, const Layer& layer,
                         const Variants& variants) {
  const Site site{layer, LayerKind::linear, false};
  const int64_t rows = count_of(layer.x) / layer.x.back();
  const auto expect = [=](const Arrays& in) {
    const Array dw = reference::conv_backward_filter(
        {}, {{rows, layer.x.back(), 1, 1}, in.at("source").values},
        {{rows, layer.k, 1, 1}, in.at("dy").values}, {layer.k, layer.x.back(), 1, 1});
    return Expectations{{"dw", {{site.filter(), dw.values}}}};
  };
  const auto backward_filter = [=](bool unrounded) {
    return [=](const Variant& variant) {
      Operand dw = variant.result("dw", site.filter());
      if (unrounded && dw.dtype != LAMINA_FLOAT64) dw.dtype = LAMINA_FLOAT32;
      return Problem{{variant.input("source", layer.x), variant.input("dy", site.y()), dw},
                     [=](const Tensors& t) {
                       return linear_backward_filter({.allow_tf32 = variant.type.allow_tf32},
                                                     t.at("source"), t.at("dy"), t.at("dw"));
                     },
                     expect,
                     [](Arrays& in, Random& random) { draw_exact_inputs(in, random, {}, false); }};
    };
  };
  list.add(
      name, variants,
      {{"backward_filter", backward_filter(false)}, {"unrounded_filter", backward_filter(true)}});
}

}  // namespace

void add(CaseList& list, const std::string& name, const Layer& layer, const Fusion& fusion,
         const Variants& variants, LayerKind kind) {
  const auto pass = [&](bool mirrored) {
    return [=, site = Site{layer, kind, mirrored}](const Variant& variant) {
      return Problem{
          operands_of(site, fusion, variant),
          [=](const Tensors& t) { return operation_of(site, fusion, variant.type.allow_tf32, t); },
          [=](const Arrays& in) {
            return (mirrored ? expect_mirror : expect_forward)(site, fusion, in,
                                                               variant.type.dtype);
          },
          [=](Arrays& in, Random& random) {
            draw_exact_inputs(in, random, fusion, mirrored);
            shape_weights(site.layer, site.gathers() ? 0 : 1, 0.125, in.at("w"));
          }};
    };
  };
  list.add(name, variants, {{"forward", pass(false)}, {"backward_data", pass(true)}});
  if (kind == LayerKind::linear) add_backward_filter(list, name, layer, variants);
}

}  // namespace lamina::test
