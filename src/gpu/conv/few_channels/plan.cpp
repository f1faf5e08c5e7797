#include "gpu/conv/cost.hpp"
#include "gpu/conv/few_channels/rewrites.hpp"

namespace lamina::gpu {

Candidates few_channel_candidates(const ops::Conv& conv, Accelerator& device) {
  const Capabilities& limits = device.capabilities();
  const auto refuse = [](const std::string& why) {
    return Candidates{Candidate::refused("few_channels", why)};
  };
  const bool backward_data = conv.pass == ops::ConvPass::backward_data;
  const std::string no_tensor_cores = tensor_core_refusal(conv, limits);
  // Plain multiply-adds gain nothing from folding.
  if (!no_tensor_cores.empty() && !backward_data) return refuse(no_tensor_cores);
  if (conv.local() || conv.groups > 1 || conv.group_inputs() >= 8 || conv.taps() == 1) {
    return refuse("needs one group of under 8 channels, and a shared filter larger than 1 x 1");
  }
  // Both rewrites write out what a long stride or a wide dilation would skip.
  for (const ops::Window& window : conv.windows()) {
    if (window.stride > 2 * window.taps || window.span() > 64)
      return refuse("needs a compact window");
  }

  // wgmma takes a tf32 filter gradient only with the batch innermost, which folding does not give.
  const bool tf32_filter_gradient =
      conv.pass == ops::ConvPass::backward_filter && !is_16_bit(conv.dtype());
  const bool hopper = limits.compute_capability == 90 && !tf32_filter_gradient;
  if (!conv.epilogue().is_simple() && (!hopper || backward_data))
    return refuse("fuses this epilogue only in a forward pass on Hopper");
  const ConvFamily family = !no_tensor_cores.empty() ? fma_candidates
                            : hopper                 ? wgmma_candidates
                                                     : mma_candidates;
  return shortlist((backward_data ? blocked_candidates : folded_candidates)(conv, device, family),
                   conv);
}

}  // namespace lamina::gpu
