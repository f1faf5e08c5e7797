#include "gpu/conv/cost.hpp"
#include "gpu/conv/families.hpp"
#include "gpu/conv/hopper/tasks.hpp"
#include "gpu/conv/staged.hpp"

namespace lamina::gpu {
namespace {

std::string refusal(const ops::Conv& conv, const Capabilities& device) {
  if (device.compute_capability != 90) return "needs CUDA on Hopper";
  if (conv.local()) return "needs filters that all positions share";
  if (conv.group_inputs() < 8 && !conv.on_volumes()) return "needs 8 input channels";
  if (conv.epilogue().varies_by_position()) return "needs one bias per channel";
  // Chunks of channels must not run into the next group.
  if (conv.groups > 1 && (conv.group_inputs() % 16 != 0 || conv.group_outputs() % 16 != 0)) {
    return "needs groups of a multiple of 16 channels";
  }
  for (const Layout* images : {&conv.x, &conv.y}) {
    if (images->count() / images->shape[1] * conv.groups > ops::max_extent / 4)
      return "numbers pixels in 32 bits";
  }
  // With this, even a copy whose innermost axis is padded keeps its strides under TMA's 2^40 bytes.
  if (std::max({conv.x.count(), conv.w.count(), conv.y.count()}) > int64_t{1} << 35)
    return "needs tensors of at most 2^35 elements";
  return tensor_core_refusal(conv, device);
}

Candidates candidates_of(hopper::Task task, const ops::Conv& conv, Accelerator& device) {
  const Operand& result = conv.result();
  const bool filter = conv.pass == ops::ConvPass::backward_filter;
  // A filter gradient is summed with its channels innermost. Results would be scattered one by one
  // when the batch is innermost, and so would the phases of a strided backward_data in planar rows.
  const bool phases = conv.pass == ops::ConvPass::backward_data && conv.columns.stride > 1;
  const bool scattered = result.strides[1] != 1 && (phases || batch_is_innermost(result));
  const bool staged = filter ? result.strides[3] != 1 : scattered;

  Steps steps = steps_for(conv, device);
  ops::Conv inner = conv;
  if (staged)
    inner.result() = steps.temporary(
        result.dtype, result.shape,
        filter ? conv.filter_order({0, 1, 2, 4, 5, 3}) : ops::channels_last(result));
  if (std::string why = hopper::fusion_refusal(inner); !why.empty())
    return {Candidate::refused("wgmma", why)};
  const Candidates all = shortlist(task(inner, steps, device), conv);
  if (all.empty())
    return {Candidate::refused(
        "wgmma", "no tiling suits the epilogue and TMA's limits on stride, padding and dilation")};
  return steps.ending_with("", staged ? staged_in(inner.result(), result, steps, all) : all);
}

}  // namespace

Candidates wgmma_candidates(const ops::Conv& conv, Accelerator& device) {
  if (std::string why = refusal(conv, device.capabilities()); !why.empty())
    return {Candidate::refused("wgmma", why)};
  const bool filter = conv.pass == ops::ConvPass::backward_filter;
  Candidates all =
      candidates_of(filter ? hopper::filter_gradient : hopper::correlate, conv, device);
  if (filter && !is_16_bit(conv.dtype()))
    append(all, candidates_of(hopper::filter_gradient_by_pixels, conv, device));
  append(all, hopper::float_planes(conv, device));
  return all;
}

}  // namespace lamina::gpu
