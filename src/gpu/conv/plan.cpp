#include "gpu/candidates.hpp"
#include "gpu/conv/cost.hpp"
#include "gpu/conv/families.hpp"
#include "ops/conv.hpp"
#include "ops/elementwise.hpp"

namespace lamina::gpu {

Steps steps_for(const ops::Conv& conv, Accelerator& device) {
  const auto copy = [&device](const Operand& source, const Operand& destination) {
    Candidate step = choose(candidates(ops::describe_copy(source, destination), device));
    // On the same scale as the estimates that it is added to.
    step.seconds = launch_seconds +
                   memory_seconds(device.capabilities(), source.bytes() + destination.bytes());
    return step;
  };
  std::vector<Operand> signature = conv.epilogue().operands();
  signature.insert(signature.end(), {conv.x, conv.w, conv.y});
  return {signature, copy};
}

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
