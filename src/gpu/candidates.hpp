// The CUDA and OpenCL kernels that each operation can choose from.
#pragma once

#include "device/accelerator.hpp"
#include "ops/conv.hpp"
#include "ops/elementwise.hpp"
#include "ops/lrn.hpp"
#include "ops/nll_loss.hpp"
#include "ops/pool.hpp"
#include "ops/reduce.hpp"
#include "ops/softmax.hpp"

namespace lamina::gpu {

Candidates candidates(const ops::Conv& problem, Accelerator& device);
Candidates candidates(const ops::Elementwise& problem, Accelerator& device);
Candidates candidates(const ops::Lrn& problem, Accelerator& device);
Candidates candidates(const ops::NllLoss& problem, Accelerator& device);
Candidates candidates(const ops::Pool& problem, Accelerator& device);
Candidates candidates(const ops::Reduce& problem, Accelerator& device);
Candidates candidates(const ops::Softmax& problem, Accelerator& device);

}  // namespace lamina::gpu
