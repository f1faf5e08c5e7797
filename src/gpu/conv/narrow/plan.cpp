#include "gpu/conv/families.hpp"
#include "gpu/conv/narrow/kernels.hpp"

namespace lamina::gpu {

Candidates narrow_candidates(const ops::Conv& conv, Accelerator& device) {
  const narrow::Sweep sweep(conv, device);
  if (std::string reason = sweep.refusal(); !reason.empty()) {
    return {Candidate::refused("narrow", std::move(reason))};
  }
  if (!conv.epilogue().is_simple()) return narrow::diagonal_candidates(sweep);
  if (sweep.few_targets()) return narrow::direct_candidates(sweep);
  Candidates all;
  for (const auto kernel : {narrow::diagonal_candidates, narrow::banded_candidates,
                            narrow::direct_candidates, narrow::strip_candidates}) {
    std::ranges::move(kernel(sweep), std::back_inserter(all));
  }
  return all;
}

}  // namespace lamina::gpu
