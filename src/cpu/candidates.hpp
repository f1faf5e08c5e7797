// The CPU kernels that each operation can choose from.
#pragma once

#include "core/plan.hpp"
#include "ops/problems.hpp"

namespace lamina::cpu {

Candidates candidates(const ops::Conv& problem);
Candidates candidates(const ops::Elementwise& problem);
Candidates candidates(const ops::EpiloguePass& problem);
Candidates candidates(const ops::Fft& problem);
Candidates candidates(const ops::FftShift& problem);
Candidates candidates(const ops::Lrn& problem);
Candidates candidates(const ops::NllLoss& problem);
Candidates candidates(const ops::Norm& problem);
Candidates candidates(const ops::Patches& problem);
Candidates candidates(const ops::Pool& problem);
Candidates candidates(const ops::Reduce& problem);
Candidates candidates(const ops::Resize& problem);
Candidates candidates(const ops::ResponseNorm& problem);
Candidates candidates(const ops::Softmax& problem);

// The copier of Steps.
Candidate best_copy(const Operand& source, const Operand& destination);

}  // namespace lamina::cpu
