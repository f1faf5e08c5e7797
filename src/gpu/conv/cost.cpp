#include "gpu/conv/cost.hpp"

namespace lamina::gpu {

void favour_home(Candidates& tilings, double slack, const std::function<bool(size_t)>& is_home) {
  Candidate* home = nullptr;
  for (size_t i = 0; i < tilings.size(); ++i) {
    if (is_home(i) && (home == nullptr || tilings[i].seconds < home->seconds)) home = &tilings[i];
  }
  if (home == nullptr) return;
  constexpr double just_under = 1 - 1e-9;
  const double best = choose(tilings).seconds;
  if (home->seconds <= slack * best) home->seconds = just_under * best;
}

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
