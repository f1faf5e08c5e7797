#include "gpu/conv/families.hpp"
#include "gpu/conv/narrow/kernels.hpp"

namespace lamina::gpu {

Candidates narrow_candidates(const ops::Conv& conv, Accelerator& device) {
  const narrow::Sweep sweep(conv, device);
  if (std::string reason = sweep.refusal(); !reason.empty()) {
    return {Candidate::refused("narrow", std::move(reason))};
  }
  const ops::Epilogue epilogue = conv.epilogue();
  if (!epilogue.is_in_step_with(conv.result()))
    return sweep.is_compact() ? narrow::diagonal_candidates(sweep) : Candidates{};
  // Under a long filter, the rows of a tile share each weight and all the work on indices.
  if (const auto image = conv.with_batch_as_rows(); image && !sweep.is_compact())
    return narrow::direct_candidates({*image, device});
  if (sweep.few_targets() || !sweep.is_compact()) return narrow::direct_candidates(sweep);
  Candidates all;
  for (const auto kernel : {narrow::diagonal_candidates, narrow::banded_candidates,
                            narrow::direct_candidates, narrow::strip_candidates}) {
    if (epilogue.is_simple() || kernel != narrow::banded_candidates) append(all, kernel(sweep));
  }
  return all;
}

}  // namespace lamina::gpu
