// The gather is several times faster on 16-byte vectors, which often pays for copying a tensor.
// A convolution wants channels innermost. A locally connected layer, whose products run over the
// batch, wants the batch innermost unless its channels already are.
#include <utility>

#include "gpu/conv/families.hpp"
#include "gpu/conv/product/product.hpp"
#include "gpu/conv/staged.hpp"

namespace lamina::gpu {

namespace {

Candidates with_copies(const ops::Conv& conv, Accelerator& device, ConvFamily family,
                       const char* name) {
  const bool data = conv.pass == ops::ConvPass::backward_data;
  const bool filter = conv.pass == ops::ConvPass::backward_filter;
  const auto narrow = [&](const Access& access) {
    return access.width * size_of(conv.dtype()) < 8;
  };
  const Dims image_order = conv.local() ? ops::batch_last(conv.x) : ops::channels_last(conv.x);
  const Dims filter_order =
      conv.filter_order(data ? Dims{0, 1, 4, 5, 3, 2} : Dims{0, 1, 2, 4, 5, 3});

  Steps steps = steps_for(conv, device);
  ops::Conv repacked = conv;
  Operand& a = data ? repacked.y : repacked.x;
  Operand& b = filter ? repacked.y : repacked.w;
  Operand& result = repacked.result();
  // Tries each copy on paper first: it does not help when the sizes are odd.
  const auto helps = [&](Operand& operand, const Dims& order, Access Product::*role) {
    const Access before = Product(repacked).*role;
    const Operand original = std::exchange(
        operand, steps_for(conv, device).temporary(operand.dtype, operand.shape, order));
    const Access after = Product(repacked).*role;
    operand = original;
    return narrow(before) && after.width > before.width;
  };
  if (helps(a, image_order, &Product::a)) a = steps.copy_of(a, image_order);
  if (const Dims& order = filter ? image_order : filter_order; helps(b, order, &Product::b)) {
    b = steps.copy_of(b, order);
  }
  const bool copies = repacked.x != conv.x || repacked.w != conv.w || repacked.y != conv.y;
  const Product product(repacked);
  const auto direct = [&, unstaged = repacked] {
    return copies ? steps.ending_with("repack+", family(unstaged, device))
                  : Candidates{Candidate::refused(name, "no copy would widen the accesses")};
  };
  if (filter || !conv.epilogue().is_simple()) return direct();
  // A result with the channels innermost also lets tiles skip padding.
  result = steps_for(conv, device).temporary(result.dtype, result.shape, image_order);
  const bool skips_more = Product(repacked).share_kept < product.share_kept;
  if (product.result.contiguous && !skips_more) return direct();
  Steps all = steps;
  result = all.temporary(result.dtype, result.shape, image_order);
  Candidates staged =
      all.ending_with("repack+", staged_in(result, conv.result(), all, family(repacked, device)));
  // The estimates flatter scattered stores, so a result that needs them is always staged.
  if (!copies || !product.result.contiguous) return staged;
  Candidates in_place = direct();
  return choose(in_place).seconds < choose(staged).seconds ? in_place : staged;
}

}  // namespace

Candidates repacked_candidates(const ops::Conv& conv, Accelerator& device) {
  if (tensor_core_refusal(conv, device.capabilities()).empty())
    return with_copies(conv, device, mma_candidates, "repack+mma");
  // Multiply-adds hide more of the gather, so a copy pays only for much work.
  constexpr double least_flops = 2e7;
  if (conv.flops() < least_flops)
    return {Candidate::refused("repack+fma", "the layer is too small")};
  return with_copies(conv, device, fma_candidates, "repack+fma");
}

}  // namespace lamina::gpu
