#include "ops/lrn.hpp"

#include <limits>

namespace lamina::ops {

bool Damping::allows_logarithm() const {
  return k / 4 >= std::numeric_limits<float>::min() && scale >= 0 && power != 0;
}

Damping describe_damping(double alpha, double beta, double k, double terms) {
  require_finite("alpha", alpha);
  require_finite("beta", beta);
  require_finite("k", k);
  return {alpha / terms, beta, k};
}

double Lrn::flops() const {
  const int64_t per_element = (window() + 4) * (pass == Pass::forward ? 1 : 2);
  return static_cast<double>(x.count()) * static_cast<double>(per_element);
}

Lrn describe_lrn(const lamina_lrn_desc& desc, Lrn problem) {
  require_images(problem.x);
  for (const Operand* other : {&problem.y, &problem.dy, &problem.dx, &problem.denominator}) {
    require_like(*other, problem.x);
  }
  require_in_range("size", desc.size, 1);
  require_in_range("window", desc.window, LAMINA_LRN_EXTRA_BELOW, LAMINA_LRN_BLOCKED);
  require_in_range("reserved", desc.reserved, 0, 0);
  problem.damping = describe_damping(desc.alpha, desc.beta, desc.k, static_cast<double>(desc.size));

  const int64_t channels = problem.x.shape[1];
  if (desc.window == LAMINA_LRN_BLOCKED) {
    problem.block = std::min(desc.size, channels);
  } else {
    const int64_t below = (desc.window == LAMINA_LRN_EXTRA_BELOW ? desc.size : desc.size - 1) / 2;
    problem.below = std::min(below, channels - 1);
    problem.above = std::min(desc.size - 1 - below, channels - 1);
  }
  return problem;
}

}  // namespace lamina::ops
