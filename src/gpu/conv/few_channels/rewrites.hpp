// Two ways to turn a layer with a handful of input channels into a wide one.
#pragma once

#include "gpu/conv/families.hpp"

namespace lamina::gpu {

// forward and backward_filter
Candidates folded_candidates(const ops::Conv& conv, Accelerator& device, ConvFamily family);
// backward_data
Candidates blocked_candidates(const ops::Conv& conv, Accelerator& device, ConvFamily family);

}  // namespace lamina::gpu
