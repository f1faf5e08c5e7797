#include "gpu/conv/cost.hpp"
#include "gpu/conv/families.hpp"
#include "gpu/conv/hopper/tasks.hpp"

namespace lamina::gpu {
namespace {

std::string refusal(const ops::Conv& conv, const Capabilities& device) {
  if (device.compute_capability != 90) return "needs CUDA on Hopper";
  if (conv.local()) return "needs filters that all positions share";
  if (conv.group_inputs() < 8) return "needs 8 input channels";
  if (conv.bias && (conv.bias.strides[2] != 0 || conv.bias.strides[3] != 0))
    return "needs one bias per channel";
  // Chunks of channels must not run into the next group.
  if (conv.groups > 1 && (conv.group_inputs() % 16 != 0 || conv.group_outputs() % 16 != 0)) {
    return "needs groups of a multiple of 16 channels";
  }
  for (const Layout* images : {&conv.x, &conv.y}) {
    if (images->count() / images->shape[1] * conv.groups > ops::max_extent / 4)
      return "numbers pixels in 32 bits";
  }
  return tensor_core_refusal(conv, device);
}

}  // namespace

Candidates wgmma_candidates(const ops::Conv& conv, Accelerator& device) {
  if (std::string why = refusal(conv, device.capabilities()); !why.empty())
    return {Candidate::refused("wgmma", why)};
  Steps steps(conv, device);
  const auto task =
      conv.pass == ops::ConvPass::backward_filter ? hopper::filter_gradient : hopper::correlate;
  Candidates all = shortlist(task(conv, steps, device), conv);
  if (all.empty())
    return {Candidate::refused("wgmma", "the stride, padding or dilation is beyond TMA's limits")};
  return steps.ending_with("", all);
}

}  // namespace lamina::gpu
