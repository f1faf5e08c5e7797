#include "cpu/candidates.hpp"
#include "cpu/conv/methods.hpp"
#include "ops/conv.hpp"

namespace lamina::cpu {

MethodPointer make_gemm(const ops::Conv& conv, Isa isa) {
  if (conv.dtype() == DType::float64)
    return make_gemm<double>(conv, isa, {kernels_for<ProductKernels<double>>(isa).multiply});
  return make_gemm<float>(conv, isa, {kernels_for<ProductKernels<float>>(isa).multiply});
}

// The kernels add a bias of their own type, and apply ReLU in the forward pass. A pass over their
// results does the rest.
static Candidates with_epilogue(ops::Conv conv) {
  const std::vector<Operand> operands = conv.operands();
  const ops::Epilogue whole = *std::exchange(conv.fused, std::nullopt);
  const auto [first, rest] =
      whole.split(!whole.scale && (!whole.shift || whole.shift.dtype == conv.dtype()),
                  whole.activation.function == LAMINA_RELU && conv.pass == ops::ConvPass::forward);
  conv.bias = first.shift;
  conv.relu = static_cast<bool>(first.activation);
  if (rest.empty()) return candidates(conv);
  return ops::followed_by(candidates(conv),
                          choose(candidates(ops::EpiloguePass(conv.result(), rest))), operands);
}

Candidates candidates(const ops::Conv& problem) {
  if (problem.fused) return with_epilogue(problem);
  Candidates all;
  if (problem.local()) {
    const auto make = problem.tiled() ? make_tile_sums : make_local;
    offer(all, problem.tiled() ? "tiles" : "local", [&](Isa isa) { return make(problem, isa); });
    return all;
  }
  offer(all, "gemm", [&](Isa isa) { return make_gemm(problem, isa); });
  offer_dot(all, problem);
  offer_winograd(all, problem);
  offer_depthwise(all, problem);
  offer_planes(all, problem);
  return all;
}

}  // namespace lamina::cpu
