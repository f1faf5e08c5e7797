// The two passes of a normalisation as problems for the runner, with their error bounds.
#pragma once

#include <set>

#include "cases/cases.hpp"

namespace lamina::test {

struct NormLayer {
  Shape x;
  NormDesc desc{};
  // Of residual, y, mask, dresidual and totals, which are the moments or sums. Backward takes a
  // mask or y in place of the residual.
  std::set<std::string> with{};
  std::set<std::string> absent{};        // the names of usual operands that are left out
  bool float32_vectors = false;          // beside 16-bit images
  double level = 2;                      // of the means, whose values have a spread below 1
  double outlier = 0;                    // if not 0, the first value
  std::optional<lamina_dtype> y_type{};  // and that of dy and the residual, if not the variant's
};

Problem norm_forward_problem(const NormLayer& layer, const Variant& variant);
Problem norm_backward_problem(const NormLayer& layer, const Variant& variant);

}  // namespace lamina::test
