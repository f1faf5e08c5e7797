#include "cpu/candidates.hpp"
#include "cpu/norm/blocks.hpp"
#include "ops/elementwise.hpp"

namespace lamina::cpu {

Candidates candidates(const ops::Norm& problem) {
  const auto copier = [](const Operand& source, const Operand& destination) {
    return choose(candidates(ops::describe_copy(source, destination)));
  };
  return ops::norm_candidates(problem, copier, [](const ops::Norm& p) {
    Candidates all;
    offer(all, p.by_rows() ? "rows" : "blocks",
          [&](Isa isa) { return p.by_rows() ? norm_by_rows(p, isa) : norm_by_channels(p, isa); });
    return all;
  });
}

}  // namespace lamina::cpu
