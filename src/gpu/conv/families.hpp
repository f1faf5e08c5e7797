// The families of convolution kernels. Each lists its candidates for a problem, best first, or one
// refusal.
#pragma once

#include "core/steps.hpp"
#include "device/accelerator.hpp"
#include "ops/conv.hpp"

namespace lamina::gpu {

using ConvFamily = Candidates (*)(const ops::Conv&, Accelerator&);

// Gathering kernels, for any problem in any layout.
Candidates fma_candidates(const ops::Conv& conv, Accelerator& device);
Candidates mma_candidates(const ops::Conv& conv, Accelerator& device);
// The same after copying awkward tensors into layouts that the kernel reads in whole vectors.
Candidates repacked_candidates(const ops::Conv& conv, Accelerator& device);
// Hopper's pipeline, with copies wherever TMA cannot read a tensor as it is.
Candidates wgmma_candidates(const ops::Conv& conv, Accelerator& device);
// Rewrites a layer with a handful of input channels as a wider one.
Candidates few_channel_candidates(const ops::Conv& conv, Accelerator& device);
// The forward pass of such a layer, with no copy of its images.
Candidates stem_candidates(const ops::Conv& conv, Accelerator& device);
// backward_data of such a layer that is locally connected, on plain multiply-adds.
Candidates cell_candidates(const ops::Conv& conv, Accelerator& device);
// A 1 x 1 layer with a row for each tap, and then sums of its results. It may list nothing.
Candidates overlap_add_candidates(const ops::Conv& conv, Accelerator& device);
// Depthwise and other narrow groups.
Candidates narrow_candidates(const ops::Conv& conv, Accelerator& device);
// Tensor-core kernels for locally connected layers, which read the filter where it lies.
Candidates local_candidates(const ops::Conv& conv, Accelerator& device);
Candidates live_tap_candidates(const ops::Conv& conv, Accelerator& device);

// For a candidate that takes several kernels.
Steps steps_for(const ops::Conv& conv, Accelerator& device);

inline void append(Candidates& all, const Candidates& more) {
  all.insert(all.end(), more.begin(), more.end());
}

inline bool batch_is_innermost(const Layout& images) { return images.strides[0] == 1; }

// Why the device's tensor cores cannot take the problem; empty when they can.
std::string tensor_core_refusal(const ops::Conv& conv, const Capabilities& device);
// The ptx::Format of a type.
constexpr int tensor_core_format(DType dtype) {
  return dtype == DType::float16 ? 0 : dtype == DType::bfloat16 ? 1 : 2;
}

}  // namespace lamina::gpu
