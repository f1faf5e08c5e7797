#include "gpu/conv/cost.hpp"
#include "gpu/conv/few_channels/rewrites.hpp"

namespace lamina::gpu {

Candidates few_channel_candidates(const ops::Conv& conv, Accelerator& device) {
  const Capabilities& limits = device.capabilities();
  const auto refuse = [](const std::string& why) {
    return Candidates{Candidate::refused("few_channels", why)};
  };
  if (std::string why = tensor_core_refusal(conv, limits); !why.empty()) return refuse(why);
  if (conv.local() || conv.groups > 1 || conv.group_inputs() >= 8 || conv.taps() == 1) {
    return refuse("needs one group of under 8 channels, and a shared filter larger than 1 x 1");
  }
  // Both rewrites write out what a long stride or a wide dilation would skip.
  for (const ops::Window& window : {conv.rows, conv.columns}) {
    if (window.stride > 2 * window.taps || window.span() > 64)
      return refuse("needs a compact window");
  }

  // wgmma takes a tf32 filter gradient only with the batch innermost, which folding does not give.
  const bool tf32_filter_gradient =
      conv.pass == ops::ConvPass::backward_filter && !is_16_bit(conv.dtype());
  const ConvFamily family =
      limits.compute_capability == 90 && !tf32_filter_gradient ? wgmma_candidates : mma_candidates;
  const auto rewrite =
      conv.pass == ops::ConvPass::backward_data ? blocked_candidates : folded_candidates;
  return shortlist(rewrite(conv, device, family), conv);
}

}  // namespace lamina::gpu
