#include "reference/batch_norm.hpp"

#include <cmath>

namespace lamina::test::reference {
namespace {

double values_in_channel(const Array& x) {
  return static_cast<double>(x.count()) / static_cast<double>(x.shape[1]);
}

Sums zero_sums(const Shape& shape) { return {Array(shape), Array(shape)}; }

void add_term(Sums& sums, int64_t position, double term) {
  sums.values[position] += term;
  sums.magnitudes[position] += std::abs(term);
}

}  // namespace

ChannelMoments channel_moments(const Array& x) {
  const Array zeros(Shape{x.shape[1]});
  ChannelMoments moments{zeros, zeros};
  const double count = values_in_channel(x);
  // The second round adds what the first one's rounding lost.
  for (int round = 0; round < 2; ++round) {
    const Array estimate = moments.mean;
    Array excess = zeros;
    for_each_in_channel(x.shape, [&](int64_t i, int64_t c) { excess[c] += x[i] - estimate[c]; });
    for (int64_t c = 0; c < zeros.count() && count > 0; ++c) moments.mean[c] += excess[c] / count;
  }
  // The rounding errors of many equal terms would not cancel.
  std::vector<long double> variances(zeros.count());
  for_each_in_channel(x.shape, [&](int64_t i, int64_t c) {
    variances[c] += (x[i] - moments.mean[c]) * (x[i] - moments.mean[c]) / count;
  });
  moments.variance.values.assign(variances.begin(), variances.end());
  return moments;
}

Array inverse_std_of(Array variance, double epsilon) {
  for (double& value : variance.values) value = 1 / std::sqrt(value + epsilon);
  return variance;
}

Sums batch_norm_forward(const ChannelNorm& norm, const Array& bias, const Array& x) {
  Sums y = zero_sums(x.shape);
  for_each_in_channel(x.shape, [&](int64_t i, int64_t c) {
    add_term(y, i, (x[i] - norm.mean[c]) * norm.inverse_std[c] * norm.scale[c]);
    add_term(y, i, bias[c]);
  });
  return y;
}

BatchNormGradients batch_norm_backward(const ChannelNorm& norm, bool training, const Array& x,
                                       const Array& dy) {
  BatchNormGradients g{zero_sums(x.shape), zero_sums(norm.mean.shape), zero_sums(norm.mean.shape)};
  const auto normalised = [&](int64_t i, int64_t c) {
    return (x[i] - norm.mean[c]) * norm.inverse_std[c];
  };
  for_each_in_channel(x.shape, [&](int64_t i, int64_t c) {
    add_term(g.dbias, c, dy[i]);
    add_term(g.dscale, c, dy[i] * normalised(i, c));
  });
  const double count = values_in_channel(x);
  for_each_in_channel(x.shape, [&](int64_t i, int64_t c) {
    const double gain = norm.scale[c] * norm.inverse_std[c];
    add_term(g.dx, i, gain * dy[i]);
    if (!training) return;
    g.dx.values[i] -= gain * (g.dbias.values[c] + normalised(i, c) * g.dscale.values[c]) / count;
    g.dx.magnitudes[i] +=
        std::abs(gain) / count *
        (g.dbias.magnitudes[c] + std::abs(normalised(i, c)) * g.dscale.magnitudes[c]);
  });
  return g;
}

}  // namespace lamina::test::reference
