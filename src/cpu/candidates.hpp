// The CPU kernels that each operation can choose from.
#pragma once

#include "ops/conv.hpp"
#include "ops/elementwise.hpp"
#include "ops/lrn.hpp"
#include "ops/nll_loss.hpp"
#include "ops/pool.hpp"
#include "ops/reduce.hpp"
#include "ops/softmax.hpp"

namespace lamina::cpu {

Candidates candidates(const ops::Conv& problem);
Candidates candidates(const ops::Elementwise& problem);
Candidates candidates(const ops::Lrn& problem);
Candidates candidates(const ops::NllLoss& problem);
Candidates candidates(const ops::Pool& problem);
Candidates candidates(const ops::Reduce& problem);
Candidates candidates(const ops::Softmax& problem);

}  // namespace lamina::cpu
