// The pipeline's two tasks. Each first adds to `steps` the copies that TMA needs, then returns a
// candidate for every tiling that applies.
#pragma once

#include "gpu/conv/families.hpp"

namespace lamina::gpu::hopper {

// forward and backward_data. The refusal is for the epilogue, and empty if it can be fused.
std::string fusion_refusal(const ops::Conv& conv);
Candidates correlate(ops::Conv conv, Steps& steps, Accelerator& device);
Candidates filter_gradient(ops::Conv conv, Steps& steps, Accelerator& device);

}  // namespace lamina::gpu::hopper
