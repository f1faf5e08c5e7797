// The gather is several times faster on 16-byte vectors, which often pays for copying a tensor.
// A convolution wants channels innermost. A locally connected layer, whose products run over the
// batch, wants the batch innermost unless its channels already are.
#include <utility>

#include "gpu/conv/families.hpp"
#include "gpu/conv/product/product.hpp"
#include "gpu/conv/steps.hpp"

namespace lamina::gpu {

Candidates repacked_mma_candidates(const ops::Conv& conv, Accelerator& device) {
  const auto refuse = [](const std::string& why) {
    return Candidates{Candidate::refused("repack+mma", why)};
  };
  if (std::string why = tensor_core_refusal(conv, device.capabilities()); !why.empty())
    return refuse(why);

  const bool data = conv.pass == ops::ConvPass::backward_data;
  const bool filter = conv.pass == ops::ConvPass::backward_filter;
  const auto narrow = [&](const Access& access) {
    return access.width * size_of(conv.dtype()) < 8;
  };
  const Dims image_order = conv.local() ? Dims{1, 2, 3, 0} : Dims{0, 2, 3, 1};
  const Dims filter_order = data ? Dims{0, 1, 4, 5, 3, 2} : Dims{0, 1, 2, 4, 5, 3};

  Steps steps(conv, device);
  ops::Conv repacked = conv;
  Operand& a = data ? repacked.y : repacked.x;
  Operand& b = filter ? repacked.y : repacked.w;
  Operand& result = repacked.result();
  // Tries each copy on paper first: it does not help when the sizes are odd.
  const auto helps = [&](Operand& operand, const Dims& order, Access Product::*role) {
    const Access before = Product(repacked).*role;
    const Operand original =
        std::exchange(operand, Steps(conv, device).temporary(operand.dtype, operand.shape, order));
    const Access after = Product(repacked).*role;
    operand = original;
    return narrow(before) && after.width > before.width;
  };
  if (helps(a, image_order, &Product::a)) a = steps.copy_of(a, image_order);
  if (const Dims& order = filter ? image_order : filter_order; helps(b, order, &Product::b)) {
    b = steps.copy_of(b, order);
  }
  if (filter || Product(repacked).result.contiguous) {
    if (repacked.x == conv.x && repacked.w == conv.w && repacked.y == conv.y)
      return refuse("no copy would widen the accesses");
    return steps.ending_with("repack+", mma_candidates(repacked, device));
  }
  return rounding_once(conv.dtype(), [&](DType staged) {
    Steps all = steps;
    result = all.temporary(staged, result.shape, image_order);
    return all.ending_with("repack+", mma_candidates(repacked, device),
                           all.copy_step(result, conv.result()));
  });
}

}  // namespace lamina::gpu
