#include "reference/norm.hpp"

#include <cmath>

namespace lamina::test::reference {
namespace {

bool by_rows(const NormDesc& desc) {
  return desc.kind == LAMINA_LAYER_NORM || desc.kind == LAMINA_RMS_NORM;
}

// Element i goes to the place i / run, counted round and round.
Partition in_runs(const Shape& x, const Shape& shape, int64_t run) {
  Partition partition{shape, std::vector<int64_t>(count_of(x))};
  const int64_t places = count_of(shape);
  for (int64_t i = 0; i < std::ssize(partition.place); ++i) partition.place[i] = i / run % places;
  return partition;
}

int64_t pixels_of(const Shape& x) { return count_of(Shape(x.begin() + 2, x.end())); }

Sums zero_sums(const Shape& shape) { return {Array(shape), Array(shape)}; }

void add_term(Sums& sums, int64_t position, double term, double magnitude) {
  sums.values[position] += term;
  sums.magnitudes[position] += std::abs(magnitude);
}

}  // namespace

Partition by_statistic(const NormDesc& desc, const Shape& x) {
  if (by_rows(desc)) {
    return in_runs(x, Shape(x.begin(), x.end() - desc.axes), count_of(by_parameter(desc, x).shape));
  }
  if (desc.kind == LAMINA_BATCH_NORM || !desc.training) return by_parameter(desc, x);
  if (desc.kind == LAMINA_INSTANCE_NORM) return in_runs(x, {x[0], x[1]}, pixels_of(x));
  return in_runs(x, {x[0], desc.groups}, x[1] / desc.groups * pixels_of(x));
}

Partition by_parameter(const NormDesc& desc, const Shape& x) {
  if (by_rows(desc)) return in_runs(x, Shape(x.end() - desc.axes, x.end()), 1);
  return in_runs(x, {x[1]}, pixels_of(x));
}

Moments moments_of(const Partition& partition, const Array& x, bool centred) {
  const Array zeros(partition.shape);
  Moments moments{zeros, zeros};
  const double count = partition.elements_per_place();
  // The second round adds what the first one's rounding lost.
  for (int round = 0; round < 2 && centred && count > 0; ++round) {
    Array excess = zeros;
    for (int64_t i = 0; i < x.count(); ++i)
      excess[partition.place[i]] += x[i] - moments.mean[partition.place[i]];
    for (int64_t s = 0; s < zeros.count(); ++s) moments.mean[s] += excess[s] / count;
  }
  // The rounding errors of many equal terms would not cancel.
  std::vector<long double> variances(zeros.count());
  for (int64_t i = 0; i < x.count(); ++i) {
    const double deviation = x[i] - moments.mean[partition.place[i]];
    variances[partition.place[i]] += deviation * deviation / count;
  }
  moments.variance.values.assign(variances.begin(), variances.end());
  return moments;
}

Array inverse_std_of(Array variance, double epsilon) {
  for (double& value : variance.values) value = 1 / std::sqrt(value + epsilon);
  return variance;
}

Sums norm_forward(const Normaliser& norm, const Array& bias, const Array& x) {
  Sums y = zero_sums(x.shape);
  for (int64_t i = 0; i < x.count(); ++i) {
    const int64_t p = norm.parameters.place[i];
    for (const double term : {norm.standard(x, i) * norm.scale[p], bias[p]})
      add_term(y, i, term, term);
  }
  return y;
}

NormGradients norm_backward(const NormDesc& desc, const Normaliser& norm, const Array& x,
                            const Sums& dy) {
  NormGradients g{zero_sums(x.shape), zero_sums(norm.scale.shape), zero_sums(norm.scale.shape)};
  // Of the gradient of the standardised x, and of its product with that.
  Sums plain = zero_sums(norm.mean.shape), product = plain;
  for (int64_t i = 0; i < x.count(); ++i) {
    const int64_t s = norm.statistics.place[i], p = norm.parameters.place[i];
    const auto add_times = [&](Sums& sums, int64_t position, double factor) {
      add_term(sums, position, dy.values[i] * factor, dy.magnitudes[i] * factor);
    };
    add_times(g.dbias, p, 1);
    add_times(g.dscale, p, norm.standard(x, i));
    add_times(g.dx, i, norm.scale[p] * norm.inverse_std[s]);
    if (desc.kind != LAMINA_RMS_NORM) add_times(plain, s, norm.scale[p]);
    add_times(product, s, norm.scale[p] * norm.standard(x, i));
  }
  for (int64_t i = 0; i < x.count() && desc.training; ++i) {
    const int64_t s = norm.statistics.place[i];
    const double factor = -norm.inverse_std[s] / norm.statistics.elements_per_place();
    const double slope = factor * norm.standard(x, i);
    add_term(g.dx, i, factor * plain.values[s], factor * plain.magnitudes[s]);
    add_term(g.dx, i, slope * product.values[s], slope * product.magnitudes[s]);
  }
  return g;
}

}  // namespace lamina::test::reference
