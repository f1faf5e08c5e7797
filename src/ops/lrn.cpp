#include "ops/lrn.hpp"

#include <cmath>

namespace lamina::ops {

double Lrn::flops() const {
  const int64_t per_element = (below + above + 5) * (pass == Pass::forward ? 1 : 2);
  return static_cast<double>(x.count()) * static_cast<double>(per_element);
}

Lrn describe_lrn(Pass pass, const lamina_lrn_desc& desc, const Operand& x, const Operand& y,
                 const Operand& dx, const Operand& denominator) {
  require_images(x);
  for (const Operand* other : {&y, &dx, &denominator}) require_like(*other, x);
  require_in_range("size", desc.size, 1);
  require_in_range("window", desc.window, LAMINA_LRN_EXTRA_BELOW, LAMINA_LRN_EXTRA_ABOVE);
  require_in_range("reserved", desc.reserved, 0, 0);
  require(std::isfinite(desc.alpha), "alpha: must be finite, got ", desc.alpha);
  require(std::isfinite(desc.beta), "beta: must be finite, got ", desc.beta);
  require(std::isfinite(desc.k), "k: must be finite, got ", desc.k);

  const int64_t below = (desc.window == LAMINA_LRN_EXTRA_BELOW ? desc.size : desc.size - 1) / 2;
  const int64_t other_channels = x.shape[1] - 1;
  return {.pass = pass,
          .x = x,
          .y = y,
          .dx = dx,
          .denominator = denominator,
          .below = std::min(below, other_channels),
          .above = std::min(desc.size - 1 - below, other_channels),
          .scale = desc.alpha / static_cast<double>(desc.size),
          .power = desc.beta,
          .k = desc.k};
}

}  // namespace lamina::ops
