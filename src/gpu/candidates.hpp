// The CUDA and OpenCL kernels that each operation can choose from.
#pragma once

#include "core/plan.hpp"
#include "device/accelerator.hpp"
#include "ops/problems.hpp"

namespace lamina::gpu {

Candidates candidates(const ops::Conv& problem, Accelerator& device);
Candidates candidates(const ops::Elementwise& problem, Accelerator& device);
Candidates candidates(const ops::EpiloguePass& problem, Accelerator& device);
Candidates candidates(const ops::Fft& problem, Accelerator& device);
Candidates candidates(const ops::FftShift& problem, Accelerator& device);
Candidates candidates(const ops::Lrn& problem, Accelerator& device);
Candidates candidates(const ops::NllLoss& problem, Accelerator& device);
Candidates candidates(const ops::Norm& problem, Accelerator& device);
Candidates candidates(const ops::Patches& problem, Accelerator& device);
Candidates candidates(const ops::Pool& problem, Accelerator& device);
Candidates candidates(const ops::Reduce& problem, Accelerator& device);
Candidates candidates(const ops::Resize& problem, Accelerator& device);
Candidates candidates(const ops::ResponseNorm& problem, Accelerator& device);
Candidates candidates(const ops::Softmax& problem, Accelerator& device);

}  // namespace lamina::gpu
