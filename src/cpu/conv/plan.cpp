#include "cpu/candidates.hpp"
#include "cpu/conv/methods.hpp"
#include "ops/conv_phases.hpp"
#include "ops/conv_products.hpp"

namespace lamina::cpu {

MethodPointer make_gemm(const ops::Conv& conv, Isa isa) {
  if (conv.dtype() == DType::float64)
    return make_gemm<double>(conv, isa, {kernels_for<ProductKernels<double>>(isa).multiply});
  return make_gemm<float>(conv, isa, {kernels_for<ProductKernels<float>>(isa).multiply});
}

// For a method that takes no more than a shift and an activation. A pass over its results does the
// rest.
static void offer_with_second_pass(Candidates& all, ops::Conv conv,
                                   void (*offer_method)(Candidates&, const ops::Conv&)) {
  const std::vector<Operand> operands = conv.operands();
  const ops::Epilogue whole = conv.epilogue();
  const auto [first, rest] = whole.split(!whole.scale, true);
  if (rest.empty()) return offer_method(all, conv);
  conv.fused = first;
  Candidates own;
  offer_method(own, conv);
  const Candidate pass = choose(candidates(ops::EpiloguePass(conv.result(), rest)));
  std::ranges::move(ops::followed_by(own, pass, operands), std::back_inserter(all));
}

static void offer_local(Candidates& all, const ops::Conv& conv) {
  const auto make = conv.tiled() ? make_tile_sums : make_local;
  offer(all, conv.tiled() ? "tiles" : "local", [&](Isa isa) { return make(conv, isa); });
}

static void offer_overlap_add(Candidates& all, const ops::Conv& conv) {
  const bool skips_columns = conv.pass == ops::ConvPass::forward && conv.columns.stride > 1;
  if (skips_columns || conv.result().shape[1] / conv.groups >= ops::few_targets) return;
  Steps steps(conv.operands(), best_copy);
  const std::optional<ops::Conv> multiply = ops::products_with_each_tap(conv, false, steps);
  if (!multiply) return;
  Candidates sums;
  offer(sums, "sums", [&](Isa isa) { return make_overlap_add(conv, multiply->y, isa); });
  all.push_back(
      steps.ending_with("overlap_add+", {choose(candidates(*multiply))}, choose(sums)).front());
}

static void offer_phases(Candidates& all, const ops::Conv& conv) {
  const auto fastest = [](const ops::Conv& dense) { return Candidates{choose(candidates(dense))}; };
  std::ranges::move(ops::with_phases_as_channels(conv, 4, best_copy, fastest),
                    std::back_inserter(all));
}

Candidates candidates(const ops::Conv& problem) {
  if (const std::optional<ops::Conv> flat = problem.on_images()) return candidates(*flat);
  Candidates all;
  if (problem.local()) {
    offer_with_second_pass(all, problem, offer_local);
    return all;
  }
  offer(all, "gemm", [&](Isa isa) { return make_gemm(problem, isa); });
  offer_dot(all, problem);
  offer_depthwise(all, problem);
  offer_phases(all, problem);
  offer_with_second_pass(all, problem, offer_overlap_add);
  if (problem.on_volumes()) return all;
  offer_unpacked(all, problem);
  offer_winograd(all, problem);
  offer_with_second_pass(all, problem, offer_planes);
  return all;
}

}  // namespace lamina::cpu
