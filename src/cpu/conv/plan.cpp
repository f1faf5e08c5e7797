#include "cpu/candidates.hpp"
#include "cpu/conv/methods.hpp"
#include "ops/conv.hpp"

namespace lamina::cpu {

MethodPointer make_gemm(const ops::Conv& conv, Isa isa) {
  if (conv.dtype() == DType::float64)
    return make_gemm<double>(conv, isa, {kernels_for<ProductKernels<double>>(isa).multiply});
  return make_gemm<float>(conv, isa, {kernels_for<ProductKernels<float>>(isa).multiply});
}

Candidates candidates(const ops::Conv& problem) {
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
