// For operations that treat each plane of (n, c, ...) alike, and so may take them in any order.
// Their kernels see only volumes, (n, c, d, h, w), whose second axis is the finer of the first two.
#pragma once

#include <cstdlib>

#include "core/plan.hpp"
#include "ops/axes.hpp"
#include "ops/checks.hpp"

namespace lamina::ops {

inline constexpr int frame_axis = 2, row_axis = 3, column_axis = 4;

inline void require_rank_of(const Operand& operand, const Operand& model) {
  require_rank(operand, model.rank(), is_volume(model) ? "(n, c, d, h, w)" : "(n, c, h, w)");
}

// An image becomes a volume of one frame.
inline void make_volumes(std::initializer_list<Operand*> operands) {
  const auto all = [](const Axes& of) { return Dims{of.n, of.c, of.d, of.h, of.w}; };
  for (Operand* operand : operands) {
    if (!*operand) continue;
    const Axes sizes = sizes_of(*operand), strides = strides_of(*operand);
    operand->shape = all(sizes);
    operand->strides = all(strides);
  }
}

inline void permute(std::initializer_list<Operand*> operands, const Dims& order) {
  for (Operand* operand : operands) {
    if (*operand) static_cast<Layout&>(*operand) = operand->permuted(order);
  }
}

// Swaps the first two axes of every volume if the first one's batch is the finer, as in CHWN.
inline void make_channels_finer(std::initializer_list<Operand*> operands) {
  const Operand& lead = **operands.begin();
  if (lead.shape[0] <= 1) return;
  if (lead.shape[1] > 1 && std::abs(lead.strides[1]) <= std::abs(lead.strides[0])) return;
  permute(operands, {1, 0, 2, 3, 4});
}

}  // namespace lamina::ops
