// The ways to run a convolution.
#pragma once

#include "cpu/conv/product_kernel.hpp"
#include "cpu/lib/method.hpp"
#include "ops/conv.hpp"

namespace lamina::cpu {

// These take every problem of their kind, and mix in no zeros but the layer's padding.
// forward and backward_data: each result pixel gathers its window.
template <class T>
MethodPointer make_gather(const ops::Conv& conv, Isa isa, const Multiplier<T>& multiplier);
// backward_filter: a product whose reduction runs over pixels.
template <class T>
MethodPointer make_filter_gradient(const ops::Conv& conv, Isa isa, const Multiplier<T>& multiplier);
// Either of those.
template <class T>
MethodPointer make_gemm(const ops::Conv& conv, Isa isa, const Multiplier<T>& multiplier) {
  return conv.pass == ops::ConvPass::backward_filter ? make_filter_gradient(conv, isa, multiplier)
                                                     : make_gather(conv, isa, multiplier);
}
// The same with plain multiply-adds.
MethodPointer make_gemm(const ops::Conv& conv, Isa isa);
// All passes of a locally connected layer: one product for each position.
MethodPointer make_local(const ops::Conv& conv, Isa isa);
// backward_filter for each tile of positions.
MethodPointer make_tile_sums(const ops::Conv& conv, Isa isa);
// The sums of a layer's products with each tap. A forward pass needs a column stride of 1.
MethodPointer make_overlap_add(const ops::Conv& conv, const Operand& products, Isa isa);

// These serve some shapes faster, and refuse the rest. The last three are never given volumes.
void offer_depthwise(Candidates& candidates, const ops::Conv& conv);
void offer_dot(Candidates& candidates, const ops::Conv& conv);
void offer_planes(Candidates& candidates, const ops::Conv& conv);
void offer_unpacked(Candidates& candidates, const ops::Conv& conv);
void offer_winograd(Candidates& candidates, const ops::Conv& conv);

// A method that does not suit all values: one that mixes in zeros, say, would turn an infinity into
// NaN where the direct formula does not. When it meets such values, gemm does the call instead.
class Shortcut : public Method {
 public:
  Shortcut(const ops::Conv& conv, Isa isa, double cycles)
      : Method(isa, cycles), gemm_(make_gemm(conv, isa)) {}

  void run(const Call& call) const final {
    if (!attempt(call)) gemm_->run(call);
  }
  int64_t workspace_bytes() const final {
    return std::max(Method::workspace_bytes(), gemm_->workspace_bytes());
  }

 private:
  // With a beta other than 0, a failed attempt must leave the result as it was. An epilogue needs
  // no such care: it overwrites no input, and gemm starts the totals afresh.
  virtual bool attempt(const Call& call) const = 0;

  MethodPointer gemm_;
};

}  // namespace lamina::cpu
