#include "gpu/conv/cost.hpp"

namespace lamina::gpu {

Candidates shortlist(Candidates tilings, const ops::Conv& conv) {
  constexpr double flops_worth_tuning = 1e9;
  constexpr size_t most_rivals = 6;
  if (std::ranges::any_of(tilings, &Candidate::applies)) {
    std::erase_if(tilings, std::not_fn(&Candidate::applies));
  }
  std::ranges::stable_sort(tilings, {}, &Candidate::seconds);
  tilings.resize(std::min(tilings.size(), conv.flops() < flops_worth_tuning ? 1 : most_rivals));
  while (!tilings.empty() && tilings.back().seconds > 1.6 * tilings.front().seconds)
    tilings.pop_back();
  return tilings;
}

}  // namespace lamina::gpu
