#include "gpu/candidates.hpp"
#include "gpu/conv/cost.hpp"
#include "gpu/conv/families.hpp"
#include "ops/conv_phases.hpp"
#include "ops/elementwise.hpp"

namespace lamina::gpu {

static Steps::Copier copier_on(Accelerator& device) {
  return [&device](const Operand& source, const Operand& destination) {
    Candidate step = choose(candidates(ops::describe_copy(source, destination), device));
    // The copy's own estimate serves to rank its kernels, and overstates the time of some.
    step.seconds = launch_seconds +
                   memory_seconds(device.capabilities(), source.bytes() + destination.bytes());
    return step;
  };
}

Steps steps_for(const ops::Conv& conv, Accelerator& device) {
  return {conv.operands(), copier_on(device)};
}

// few_channel_candidates serves the shorter strides, with fewer copies.
static Candidates phase_candidates(const ops::Conv& conv, Accelerator& device) {
  const auto fastest = [&](const ops::Conv& dense) {
    return Candidates{choose(candidates(dense, device))};
  };
  return ops::with_phases_as_channels(conv, 32, copier_on(device), fastest);
}

std::string tensor_core_refusal(const ops::Conv& conv, const Capabilities& device) {
  if (device.compute_capability < 80) return "needs CUDA on Ampere or later";
  if (conv.dtype() == DType::float64) return "has no float64 form";
  if (conv.dtype() != DType::float32) return "";
  if (!conv.allow_tf32) return "float32 needs allow_tf32";
  // Such a layer usually ends a network. Its few weights, once rounded, would skew every gradient
  // the same way, and memory limits it in any case.
  if (conv.is_pointwise() && conv.y.shape[1] < 4)
    return "keeps 1x1 layers of 1 to 3 filters strict";
  // Likewise a filter's few weights would skew its mean. PyTorch's kernels are strict here too.
  if (conv.groups > 1 && conv.group_inputs() == 1) return "keeps depthwise layers strict";
  if (conv.x.shape[1] <= 4 && conv.taps() <= 9 && !conv.local())
    return "keeps filters of up to 4 channels and 9 taps strict";
  return "";
}

Candidates candidates(const ops::Conv& problem, Accelerator& device) {
  if (const std::optional<ops::Conv> flat = problem.on_images()) return candidates(*flat, device);
  Candidates all;
  if (const ops::Epilogue whole = problem.epilogue(); !whole.is_simple()) {
    // Only these can fuse it all. Any kernel may take the simple part, and a pass the rest.
    for (const ConvFamily family : {wgmma_candidates, few_channel_candidates, narrow_candidates})
      append(all, family(problem, device));
    if (whole.is_in_step_with(problem.result())) {
      for (const ConvFamily family : {fma_candidates, mma_candidates, repacked_candidates})
        append(all, family(problem, device));
    }
    const auto [first, rest] = whole.split(true, true);
    ops::Conv simple = problem;
    simple.fused = first;
    const Candidate pass = choose(candidates(ops::EpiloguePass(problem.result(), rest), device));
    append(all, ops::followed_by(candidates(simple, device), pass, problem.operands()));
    return all;
  }
  for (const ConvFamily family :
       {fma_candidates, mma_candidates, repacked_candidates, wgmma_candidates,
        few_channel_candidates, stem_candidates, cell_candidates, narrow_candidates,
        local_candidates, phase_candidates, live_tap_candidates}) {
    append(all, family(problem, device));
  }
  // It applies to many layers, and suits few.
  for (const Candidate& candidate : overlap_add_candidates(problem, device)) {
    if (candidate.seconds < 1.5 * choose(all).seconds) all.push_back(candidate);
  }
  return all;
}

}  // namespace lamina::gpu
