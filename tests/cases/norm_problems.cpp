#include "cases/norm_problems.hpp"

#include <cmath>

#include "reference/activation.hpp"
#include "reference/norm.hpp"
#include "support/numbers.hpp"

namespace lamina::test {
namespace {

using reference::Moments;
using reference::Normaliser;
using reference::Partition;
using reference::Sums;

bool is_centred(const NormLayer& layer) { return layer.desc.kind != LAMINA_RMS_NORM; }

bool has_running_statistics(const NormLayer& layer) {
  return layer.desc.kind == LAMINA_BATCH_NORM || layer.desc.kind == LAMINA_INSTANCE_NORM;
}

// Such a layer goes through lamina_plan_batch_norm_forward and its backward.
bool is_plain_batch_norm(const NormLayer& layer) {
  return layer.desc.kind == LAMINA_BATCH_NORM && layer.desc.activation == LAMINA_COPY &&
         layer.with.empty();
}

// The places of the moments and sums.
Partition by_unit(const NormLayer& layer) {
  NormDesc desc = layer.desc;
  if (desc.kind == LAMINA_GROUP_NORM) desc.kind = LAMINA_INSTANCE_NORM;
  return reference::by_statistic(desc, layer.x);
}

// Gathers the operands that a layer has.
class OperandList {
 public:
  OperandList(const NormLayer& layer, const Variant& variant) : layer_(layer), variant_(variant) {}

  void like_x(const char* name, Role role) { add({name, role, layer_.x, dtype(), view_for(role)}); }
  void like_y(const char* name, Role role) {
    add({name, role, layer_.x, layer_.y_type.value_or(dtype()), view_for(role)});
  }
  void parameter(const char* name, Role role) {
    small(name, role, reference::by_parameter(layer_.desc, layer_.x).shape);
  }
  void statistics(const char* mean, const char* spread, Role role) {
    const Shape shape = reference::by_statistic(layer_.desc, layer_.x).shape;
    if (is_centred(layer_)) small(mean, role, shape);
    small(spread, role, shape);
  }
  void totals() {
    Shape shape = by_unit(layer_).shape;
    shape.insert(shape.begin(), 2);
    small("totals", Role::input, shape);
    all.back().dtype = accumulator();
  }
  void mask(Role role) {
    Shape shape = layer_.x;
    shape[1] /= 8;
    add({"mask", role, shape, LAMINA_UINT8, view_for(role)});
  }

  // The runner puts huge pixels in the first operand. They overflow a variance, which it forgives
  // where that shows as NaN. A gate cannot show it, so x must not come first where one depends on
  // it.
  void spare_x() { std::rotate(all.begin(), all.begin() + 1, all.end()); }

  std::vector<Operand> all;

 private:
  lamina_dtype dtype() const { return variant_.type.dtype; }
  lamina_dtype accumulator() const { return dtype() == LAMINA_FLOAT64 ? dtype() : LAMINA_FLOAT32; }
  View view_for(Role role) const {
    return role == Role::input ? variant_.layout().inputs : variant_.layout().outputs;
  }
  void small(const char* name, Role role, const Shape& shape) {
    const View view = view_for(role);
    add({name,
         role,
         shape,
         layer_.float32_vectors ? accumulator() : dtype(),
         {.offset = view.offset, .step = view.step, .reversed = view.reversed}});
  }
  void add(const Operand& operand) {
    if (!layer_.absent.contains(operand.name)) all.push_back(operand);
  }

  const NormLayer& layer_;
  const Variant& variant_;
};

void shape_inputs(const NormLayer& layer, bool forward, Arrays& in, Random& random) {
  const Partition statistics = reference::by_statistic(layer.desc, layer.x);
  const Array means = scaled(layer.level, random.reals(statistics.shape));
  Array& x = in.at("x");
  for (int64_t i = 0; i < x.count(); ++i) x[i] += means[statistics.place[i]];
  if (layer.outlier != 0) x[0] = layer.outlier;
  if (in.contains("mean")) in.at("mean") = means;
  for (const char* name : {"running_variance", "spread"}) {
    if (!in.contains(name)) continue;
    for (double& value : in.at(name).values) value += 1.25;
  }
  if (!in.contains("totals") || !forward) return;
  Array& totals = in.at("totals");
  const int64_t units = totals.count() / 2;
  for (int64_t u = 0; u < units; ++u) {
    totals[u] += means[u * means.count() / units];
    totals[units + u] += 1.25;
  }
}

Array or_constant(const Arrays& in, const char* name, const Shape& shape, double value) {
  return in.contains(name) ? in.at(name) : Array(shape, value);
}

// A sum of this many terms, and a few steps after it.
double relative_error(lamina_dtype dtype, const Partition& partition) {
  return summation_error(dtype, std::llround(partition.elements_per_place())) +
         8 * working_epsilon(dtype);
}

// The moments of the groups, from those of their units.
Moments moments_from(const Array& totals, const Shape& shape) {
  Moments moments{Array(shape), Array(shape)};
  const int64_t units = totals.count() / 2, members = units / count_of(shape);
  for (int64_t u = 0; u < units; ++u)
    moments.mean[u / members] += totals[u] / static_cast<double>(members);
  for (int64_t u = 0; u < units; ++u) {
    const double distance = totals[u] - moments.mean[u / members];
    moments.variance[u / members] +=
        (totals[units + u] + distance * distance) / static_cast<double>(members);
  }
  return moments;
}

// A pass up to the activation's input, with the errors that a kernel may have made.
struct Normalised {
  Normaliser norm;
  Array variance{};
  double error = 0;     // relative
  Array mean_errors{};  // absolute, as is the next
  Array z{}, z_errors{};
};

Normalised normalised(const NormLayer& layer, lamina_dtype dtype, const Arrays& in, bool forward) {
  const Array& x = in.at("x");
  Normalised n{{reference::by_statistic(layer.desc, x.shape),
                reference::by_parameter(layer.desc, x.shape),
                {},
                {},
                {}}};
  Normaliser& norm = n.norm;
  const Shape& shape = norm.statistics.shape;
  const char* const given = forward ? "running_variance" : "spread";
  const bool measures = layer.desc.training && (forward || !in.contains(given));
  const Moments moments =
      !measures
          ? Moments{or_constant(in, forward ? "running_mean" : "mean", shape, 0), in.at(given)}
      : forward && in.contains("totals")
          ? moments_from(in.at("totals"), shape)
          : reference::moments_of(norm.statistics, x, is_centred(layer));
  norm.mean = moments.mean;
  n.variance = moments.variance;
  norm.inverse_std = layer.desc.training && !measures
                         ? in.at(given)
                         : reference::inverse_std_of(n.variance, layer.desc.epsilon);
  norm.scale = or_constant(in, "scale", norm.parameters.shape, 1);

  // A mean is rounded once, and beyond that its error follows the spread, however large it is
  // itself.
  n.error = measures ? relative_error(dtype, norm.statistics) : 8 * working_epsilon(dtype);
  n.mean_errors = Array(shape);
  for (int64_t s = 0; measures && is_centred(layer) && s < norm.mean.count(); ++s) {
    n.mean_errors[s] =
        working_epsilon(dtype) * std::abs(norm.mean[s]) + n.error * std::sqrt(n.variance[s]);
  }

  const auto [z, magnitudes] =
      reference::norm_forward(norm, or_constant(in, "bias", norm.parameters.shape, 0), x);
  const Array residual = or_constant(in, "residual", x.shape, 0);
  n.z = n.z_errors = z;
  for (int64_t i = 0; i < x.count(); ++i) {
    const int64_t s = norm.statistics.place[i];
    n.z[i] += residual[i];
    n.z_errors[i] =
        n.error * magnitudes[i] + working_epsilon(dtype) * std::abs(residual[i]) +
        n.mean_errors[s] * norm.inverse_std[s] * std::abs(norm.scale[norm.parameters.place[i]]);
  }
  return n;
}

// Calls visit(element, its byte of the mask, its bit).
template <class Visit>
void for_each_gate(const Shape& x, const Visit& visit) {
  const int64_t count = count_of(x), pixels = count_of(Shape(x.begin() + 2, x.end()));
  for (int64_t i = 0; i < count; ++i)
    visit(i, i / pixels / 8 * pixels + i % pixels, 1 << i / pixels % 8);
}

// Either bit will do for an input within its error of a corner.
Expected expect_mask(const NormLayer& layer, const Normalised& n) {
  Shape shape = layer.x;
  shape[1] /= 8;
  Expected mask{Array(shape), Array(shape)};
  const auto passes = [&](double z) {
    return reference::activate(layer.desc.activation, z, 0).slope != 0;
  };
  for_each_gate(layer.x, [&](int64_t i, int64_t byte, int bit) {
    if (passes(n.z[i])) mask.values[byte] += bit;
    if (passes(n.z[i] - n.z_errors[i]) != passes(n.z[i] + n.z_errors[i])) mask.errors[byte] += bit;
  });
  return mask;
}

// fresh and its errors have an element for each channel of each image, or of the whole batch.
Expected updated(const NormLayer& layer, lamina_dtype dtype, const Array& old, const Array& fresh,
                 const Array& errors) {
  if (count_of(layer.x) == 0) return {old};
  const int64_t samples = fresh.count() / old.count();
  const double rounding =
      samples > 1 ? summation_error(dtype, samples) : 2 * working_epsilon(dtype);
  Expected expected{scaled(1 - layer.desc.momentum, old), scaled(rounding, old.absolute())};
  for (int64_t u = 0; u < fresh.count(); ++u) {
    expected.values[u % old.count()] +=
        layer.desc.momentum * fresh[u] / static_cast<double>(samples);
    expected.errors[u % old.count()] +=
        (errors[u] + rounding * std::abs(fresh[u])) / static_cast<double>(samples);
  }
  return expected;
}

Expectations expect_forward(const NormLayer& layer, lamina_dtype dtype, const Arrays& in) {
  const Normalised n = normalised(layer, dtype, in, true);
  Expected y{n.z, n.z_errors};
  for (int64_t i = 0; layer.desc.activation != LAMINA_COPY && i < n.z.count(); ++i) {
    constexpr double steepest = 1.5;  // hardswish
    const auto activated =
        reference::activate(layer.desc.activation, n.z[i], layer.desc.activation_parameter);
    y.values[i] = static_cast<double>(activated.value);
    y.errors[i] = steepest * n.z_errors[i] +
                  4 * working_epsilon(dtype) * static_cast<double>(activated.value_magnitude);
  }
  const double values = n.norm.statistics.elements_per_place();
  const Array inverse_std = scaled(values > 0 ? 1 : 0, n.norm.inverse_std);
  Expectations expected{{"y", y},
                        {"saved_mean", {n.norm.mean, n.mean_errors}},
                        {"saved_inverse_std", {inverse_std, scaled(n.error, inverse_std)}}};
  if (layer.with.contains("mask")) expected["mask"] = expect_mask(layer, n);
  if (!layer.desc.training || !in.contains("running_mean")) return expected;

  const Array unbiased = scaled(values > 1 ? values / (values - 1) : 0, n.variance);
  expected["running_mean"] =
      updated(layer, dtype, in.at("running_mean"), n.norm.mean, n.mean_errors);
  expected["running_variance"] =
      updated(layer, dtype, in.at("running_variance"), unbiased, scaled(2 * n.error, unbiased));
  return expected;
}

// dy after the activation's derivative, which may be that of any input within its error.
Expected gated(const NormLayer& layer, lamina_dtype dtype, const Arrays& in, Normalised n) {
  const Array& dy = in.at("dy");
  Expected g{dy, Array(dy.shape)};
  if (layer.desc.activation == LAMINA_COPY) return g;
  if (in.contains("y") || in.contains("mask")) n.z_errors = Array(dy.shape);
  if (in.contains("y")) n.z = in.at("y");
  if (in.contains("mask")) {
    for_each_gate(dy.shape, [&](int64_t i, int64_t byte, int bit) {
      n.z[i] = (static_cast<int>(in.at("mask")[byte]) & bit) != 0 ? 1 : -1;
    });
  }
  for (int64_t i = 0; i < dy.count(); ++i) {
    const auto at = [&](double shift) {
      return reference::activate(layer.desc.activation, n.z[i] + shift,
                                 layer.desc.activation_parameter);
    };
    const auto exact = at(0);
    const long double change = std::max(std::abs(at(-n.z_errors[i]).slope - exact.slope),
                                        std::abs(at(n.z_errors[i]).slope - exact.slope));
    g.values[i] = static_cast<double>(
        reference::gated(layer.desc.activation, dy[i], n.z[i], layer.desc.activation_parameter));
    g.errors[i] = std::abs(dy[i]) *
                  static_cast<double>(change + 4 * working_epsilon(dtype) * exact.slope_magnitude);
  }
  return g;
}

// Replaces all that is summed over the values by the caller's sums.
void use_given_sums(const NormLayer& layer, const Normaliser& norm, const Arrays& in,
                    reference::NormGradients& g) {
  const Array& totals = in.at("totals");
  const Array& x = in.at("x");
  const int64_t units = totals.count() / 2, members = units / norm.mean.count();
  const auto add = [](Sums& sums, int64_t position, double term) {
    sums.values[position] += term;
    sums.magnitudes[position] += std::abs(term);
  };
  g.dbias = g.dscale = {Array(norm.scale.shape), Array(norm.scale.shape)};
  for (int64_t u = 0; u < units; ++u) {
    add(g.dbias, u % layer.x[1], totals[u]);
    add(g.dscale, u % layer.x[1], totals[units + u] * norm.inverse_std[u / members]);
  }
  for (int64_t i = 0; i < x.count() && layer.desc.training; ++i) {
    const int64_t s = norm.statistics.place[i];
    const double r = norm.inverse_std[s];
    for (int64_t u = s * members; u < (s + 1) * members; ++u) {
      const double factor = -r * norm.scale[u % layer.x[1]] / norm.statistics.elements_per_place();
      add(g.dx, i, factor * totals[u]);
      add(g.dx, i, factor * totals[units + u] * r * norm.standard(x, i));
    }
  }
}

// The error of a recomputed mean shifts every standardised value that shares it.
void allow_for_shifts(const Normalised& n, const Array& x, const Array& dy_sizes,
                      Expectations& expected) {
  const Normaliser& norm = n.norm;
  const auto shift = [&](int64_t s) { return n.mean_errors[s] * norm.inverse_std[s]; };
  Array plain(norm.mean.shape), product = plain;
  for (int64_t i = 0; i < x.count(); ++i) {
    const int64_t s = norm.statistics.place[i], p = norm.parameters.place[i];
    expected["dscale"].errors[p] += shift(s) * dy_sizes[i];
    plain[s] += std::abs(norm.scale[p]) * dy_sizes[i];
    product[s] += std::abs(norm.scale[p] * norm.standard(x, i)) * dy_sizes[i];
  }
  for (int64_t i = 0; i < x.count(); ++i) {
    const int64_t s = norm.statistics.place[i];
    const double size = std::abs(norm.standard(x, i)) + shift(s);
    expected["dx"].errors[i] += norm.inverse_std[s] * shift(s) * (product[s] + size * plain[s]) /
                                norm.statistics.elements_per_place();
  }
}

Expectations expect_backward(const NormLayer& layer, lamina_dtype dtype, const Arrays& in) {
  const Array& x = in.at("x");
  const Normalised n = normalised(layer, dtype, in, false);
  const bool recomputes = !in.contains("spread");
  const double error = (recomputes ? 3 : 1) * relative_error(dtype, n.norm.statistics);
  const double parameter_error =
      relative_error(dtype, n.norm.parameters) + (recomputes ? 2 * n.error : 0);

  // The gate's errors count as larger terms.
  const Expected gate = gated(layer, dtype, in, n);
  Sums dy{gate.values, gate.values.absolute()};
  for (int64_t i = 0; i < x.count(); ++i)
    dy.magnitudes[i] += gate.errors[i] / std::min(error, parameter_error);
  NormDesc desc = layer.desc;
  if (in.contains("totals")) desc.training = false;
  reference::NormGradients g = reference::norm_backward(desc, n.norm, x, dy);
  if (in.contains("totals")) use_given_sums(layer, n.norm, in, g);

  Expectations expected{{"dx", {g.dx.values, scaled(error, g.dx.magnitudes)}},
                        {"dscale", {g.dscale.values, scaled(parameter_error, g.dscale.magnitudes)}},
                        {"dbias", {g.dbias.values, scaled(parameter_error, g.dbias.magnitudes)}},
                        {"dresidual", gate}};
  if (recomputes) allow_for_shifts(n, x, dy.magnitudes, expected);
  return expected;
}

BatchNormDesc batch_desc(const NormDesc& desc) {
  return {desc.training, desc.epsilon, desc.momentum};
}

}  // namespace

Problem norm_forward_problem(const NormLayer& layer, const Variant& variant) {
  OperandList operands(layer, variant);
  operands.like_x("x", Role::input);
  operands.like_y("y", Role::result);
  for (const char* name : {"scale", "bias"}) operands.parameter(name, Role::input);
  for (const char* name : {"running_mean", "running_variance"}) {
    if (has_running_statistics(layer))
      operands.parameter(name, layer.desc.training ? Role::state : Role::input);
  }
  if (layer.desc.training)
    operands.statistics("saved_mean", "saved_inverse_std", Role::side_output);
  if (layer.with.contains("residual")) operands.like_y("residual", Role::input);
  if (layer.with.contains("totals") && layer.desc.training) operands.totals();
  if (layer.with.contains("mask")) {
    operands.mask(Role::side_output);
    operands.spare_x();
  }
  return {.operands = operands.all,
          .operation =
              [=](const Tensors& t) {
                const auto any = [&](const char* name) { return if_present(t, name); };
                if (is_plain_batch_norm(layer)) {
                  return batch_norm_forward(batch_desc(layer.desc), t.at("x"), any("scale"),
                                            any("bias"), any("running_mean"),
                                            any("running_variance"), t.at("y"), any("saved_mean"),
                                            any("saved_inverse_std"));
                }
                return norm_forward(layer.desc, t.at("x"), t.at("y"),
                                    {any("scale"), any("bias"), any("residual"), any("totals"),
                                     any("running_mean"), any("running_variance"),
                                     any("saved_mean"), any("saved_inverse_std"), any("mask")});
              },
          .reference = std::bind_front(expect_forward, layer, variant.type.dtype),
          .shape_inputs = std::bind_front(shape_inputs, layer, true),
          .may_overflow = true};
}

Problem norm_backward_problem(const NormLayer& given, const Variant& variant) {
  NormLayer layer = given;
  if (layer.with.contains("totals")) layer.desc.activation = LAMINA_COPY;
  OperandList operands(layer, variant);
  operands.like_x("x", Role::input);
  operands.like_y("dy", Role::input);
  operands.parameter("scale", Role::input);
  operands.statistics("mean", "spread", Role::input);
  operands.like_x("dx", Role::result);
  for (const char* name : {"dscale", "dbias"}) operands.parameter(name, Role::result);
  if (layer.with.contains("dresidual")) operands.like_y("dresidual", Role::result);
  if (layer.with.contains("totals")) operands.totals();
  if (layer.desc.activation != LAMINA_COPY) {
    operands.parameter("bias", Role::input);
    if (layer.absent.contains("spread")) operands.spare_x();
    if (layer.with.contains("mask")) {
      operands.mask(Role::input);
    } else if (layer.with.contains("residual")) {
      operands.like_y(layer.with.contains("y") ? "y" : "residual", Role::input);
    }
  }
  return {.operands = operands.all,
          .operation =
              [=](const Tensors& t) {
                const auto any = [&](const char* name) { return if_present(t, name); };
                if (is_plain_batch_norm(layer)) {
                  return batch_norm_backward(batch_desc(layer.desc), t.at("x"), any("scale"),
                                             any("mean"), any("spread"), t.at("dy"), any("dx"),
                                             any("dscale"), any("dbias"));
                }
                return norm_backward(layer.desc, t.at("x"), t.at("dy"), any("dx"),
                                     {any("scale"), any("bias"), any("mean"), any("spread"),
                                      any("residual"), any("y"), any("mask"), any("totals"),
                                      any("dscale"), any("dbias"), any("dresidual")});
              },
          .reference = std::bind_front(expect_backward, layer, variant.type.dtype),
          .shape_inputs = std::bind_front(shape_inputs, layer, false),
          .may_overflow = true};
}

}  // namespace lamina::test
