#include "cpu/candidates.hpp"
#include "cpu/norm/blocks.hpp"

namespace lamina::cpu {

static Candidates methods_for(ops::Norm p) {
  Steps steps(p.operands(), best_copy);
  // A block of a planar result has few channels, and would fetch all the others' dy with its own.
  const int axis = p.channel_axis();
  if (!p.by_rows() && !p.interleaved() && p.dy && p.dy.strides[axis] == 1 && p.values() > 1) {
    Dims order;
    for (int i = 0; i < axis; ++i) {
      if (i == p.first_value_axis()) order.push_back(axis);
      order.push_back(i);
    }
    p.dy = steps.copy_of(p.dy, order);
  }
  Candidates all;
  offer(all, p.by_rows() ? "rows" : "blocks",
        [&](Isa isa) { return p.by_rows() ? norm_by_rows(p, isa) : norm_by_channels(p, isa); });
  return steps.ending_with("", all);
}

Candidates candidates(const ops::Norm& problem) {
  return ops::norm_candidates(problem, best_copy, methods_for);
}

}  // namespace lamina::cpu
