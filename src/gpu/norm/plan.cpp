#include "gpu/candidates.hpp"
#include "gpu/norm/tensors.hpp"
#include "ops/elementwise.hpp"

namespace lamina::gpu {

Candidates candidates(const ops::Norm& problem, Accelerator& device) {
  const auto copier = [&](const Operand& source, const Operand& destination) {
    return choose(candidates(ops::describe_copy(source, destination), device));
  };
  return ops::norm_candidates(problem, copier, [&](const ops::Norm& p) {
    return p.by_rows() ? norm::row_candidates(p, device) : norm::channel_candidates(p, device);
  });
}

}  // namespace lamina::gpu
