// The pipeline's tasks. A Task adds to `steps` the copies that TMA needs, then returns a
// candidate for every tiling that applies.
#pragma once

#include "gpu/conv/families.hpp"

namespace lamina::gpu::hopper {

using Task = Candidates (*)(ops::Conv, Steps&, Accelerator&);

// forward and backward_data. The refusal is for the epilogue, and empty if it can be fused.
std::string fusion_refusal(const ops::Conv& conv);
Candidates correlate(ops::Conv conv, Steps& steps, Accelerator& device);
Candidates filter_gradient(ops::Conv conv, Steps& steps, Accelerator& device);
// With the channels innermost. In tf32 it is a rival of the one above, which puts the batch there.
Candidates filter_gradient_by_pixels(ops::Conv conv, Steps& steps, Accelerator& device);
// Whole candidates for a 1x1 filter on planar float32 images, and none for any other layer.
Candidates float_planes(const ops::Conv& layer, Accelerator& device);

}  // namespace lamina::gpu::hopper
