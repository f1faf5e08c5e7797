// What the convolution candidates' estimates share.
#pragma once

#include <cmath>

#include "core/plan.hpp"
#include "gpu/lib/rates.hpp"
#include "ops/conv.hpp"

namespace lamina::gpu {

inline double memory_seconds(const Capabilities& device, const ops::Conv& conv) {
  // The windows of a view may overlap.
  const Reach x = conv.x.reach();
  const int64_t x_bytes =
      std::min(conv.x.bytes(), (x.highest - x.lowest + 1) * size_of(conv.dtype()));
  return memory_seconds(device,
                        x_bytes + conv.w.bytes() + conv.y.bytes() + conv.epilogue().bytes());
}

// Of two resources that mostly, but never wholly, overlap.
inline double overlapped(double a, double b) {
  return std::pow(std::pow(a, 4) + std::pow(b, 4), 0.25);
}

// The cheapest tile changes with the image's size, often by less than the estimates can tell, and
// each tile is a kernel to compile. So a *home* tile, which does not depend on that size, wins if
// it is within a factor `slack` of the best. It then takes the best's estimate, which leaves the
// choice among families as it was.
void favour_home(Candidates& tilings, double slack, const std::function<bool(size_t)>& is_home);

// Keeps the best of one kernel's tilings, and its close rivals when the problem is large enough
// for timing them to pay.
Candidates shortlist(Candidates tilings, const ops::Conv& conv);

}  // namespace lamina::gpu
