// The normalisations, without their activation, in plain double-precision loops.
#pragma once

#include "reference/reference.hpp"

namespace lamina::test::reference {

// Sorts the elements of an array into the places of a smaller one.
struct Partition {
  Shape shape;
  std::vector<int64_t> place;  // of each element

  double elements_per_place() const {
    return static_cast<double>(place.size()) /
           static_cast<double>(std::max<int64_t>(count_of(shape), 1));
  }
};
// By the mean and variance that they share.
Partition by_statistic(const NormDesc& desc, const Shape& x);
// By the scale and bias that they share.
Partition by_parameter(const NormDesc& desc, const Shape& x);

struct Moments {
  Array mean;
  Array variance;  // biased
};
// The mean is 0 unless centred.
Moments moments_of(const Partition& partition, const Array& x, bool centred = true);
Array inverse_std_of(Array variance, double epsilon);

// What x is normalised with.
struct Normaliser {
  Partition statistics, parameters;
  Array mean, inverse_std, scale;

  double standard(const Array& x, int64_t i) const {
    return (x[i] - mean[statistics.place[i]]) * inverse_std[statistics.place[i]];
  }
};
Sums norm_forward(const Normaliser& norm, const Array& bias, const Array& x);

struct NormGradients {
  Sums dx, dscale, dbias;
};
// In training the mean and inverse_std depend on x.
NormGradients norm_backward(const NormDesc& desc, const Normaliser& norm, const Array& x,
                            const Sums& dy);

}  // namespace lamina::test::reference
