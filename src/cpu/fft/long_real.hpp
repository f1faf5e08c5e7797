// Real transforms whose lines are too long for a strip, or too few to fill one.
#pragma once

#include "ops/fft.hpp"

namespace lamina::cpu {

// Shorter lines are always quicker in strips.
inline constexpr int64_t shortest_long_real = 128;

Candidate long_real_candidate(const ops::Fft& problem);

}  // namespace lamina::cpu
