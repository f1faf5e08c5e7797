#include "gpu/fft/route.hpp"

#include "gpu/fft/router.hpp"

namespace lamina::gpu::fft {
namespace {

// The innermost axis comes last, so that the result is written in whole rows.
bool add_plain(Router& router) {
  const ops::Fft& problem = router.problem();
  std::vector<Leg> legs;
  Tensor from = tensor_of(problem.x);
  for (const std::vector<int>& axes : router.legs()) {
    const bool last = axes == router.legs().back();
    const Tensor to = last ? tensor_of(problem.y) : router.spectrum_of(source);
    Leg& leg = legs.emplace_back(Leg{axes,
                                     {to, from},
                                     router.end_at(problem.x, problem.inverse),
                                     router.end_at(problem.y, problem.inverse)});
    leg.in.centered = problem.centered_input;
    leg.out.centered = problem.centered_output;
    from = to;
  }
  for (size_t i = 0; i < legs.size(); ++i) {
    const bool precedes_rows = i + 2 == legs.size() && legs.back().axes.size() == 1;
    if (precedes_rows && add_long_columns(router, legs[i], legs.back())) return true;
    if (!add_leg(router, legs[i])) return false;
  }
  return true;
}

}  // namespace

std::optional<Route> find_route(const ops::Fft& problem, const Capabilities& device, Span span) {
  Router router(problem, device, span);
  const bool found = problem.signal == ops::FftSignal::real    ? add_real(router)
                     : problem.pass == ops::FftPass::transform ? add_plain(router)
                                                               : add_fused(router);
  return found ? std::optional(router.route()) : std::nullopt;
}

}  // namespace lamina::gpu::fft
