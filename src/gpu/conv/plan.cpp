#include "gpu/candidates.hpp"
#include "gpu/conv/families.hpp"
#include "ops/conv.hpp"

namespace lamina::gpu {

std::string tensor_core_refusal(const ops::Conv& conv, const Capabilities& device) {
  if (device.compute_capability < 80) return "needs CUDA on Ampere or later";
  if (conv.dtype() == DType::float64) return "has no float64 form";
  if (conv.dtype() == DType::float32 && !conv.allow_tf32) return "float32 needs allow_tf32";
  return "";
}

Candidates candidates(const ops::Conv& problem, Accelerator& device) {
  Candidates all;
  for (const ConvFamily family : {fma_candidates, mma_candidates, repacked_candidates,
                                  wgmma_candidates, few_channel_candidates, stem_candidates,
                                  cell_candidates, narrow_candidates, local_candidates}) {
    append(all, family(problem, device));
  }
  return all;
}

}  // namespace lamina::gpu
