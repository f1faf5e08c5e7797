// The host's half of epilogue.cl, fusion.cl and totals.cl.
#pragma once

#include "gpu/lib/loops.hpp"
#include "gpu/lib/program.hpp"
#include "ops/epilogue.hpp"

namespace lamina::gpu {

// The size of the kernels' Terms, where the arithmetic is in float.
inline constexpr int64_t epilogue_terms_bytes = 3 * sizeof(float);

// A kernel whose last parameters are EPILOGUE_PARAMETERS.
class EpilogueKernel {
 public:
  // Adds the epilogue's constants to the program, and compiles it. dtype is the layer's.
  EpilogueKernel(Program program, const ops::Epilogue& epilogue, DType dtype);

  // The kernel as one call sees it. A launch gives all its arguments but the epilogue's.
  class Bound final : public Kernel {
   public:
    Bound(const EpilogueKernel& owner, const Call& call) : owner_(owner), call_(call) {}
    void launch(Stream& stream, const Grid& grid,
                std::span<const KernelArgument> arguments) const override;

   private:
    const EpilogueKernel& owner_;
    const Call& call_;
  };
  Bound in(const Call& call) const { return {*this, call}; }

 private:
  ops::Epilogue epilogue_;
  bool wide_reals_;
  IndexFields strides_;
  std::shared_ptr<const Kernel> kernel_;
};

// About how many instructions a result takes, beyond those of a shift and ReLU.
double epilogue_instructions(const ops::Epilogue& epilogue);

// Completes a kernel that leaves an epilogue's totals in parts: Sums of the shape (images of the
// totals, parts, channels), at the start of the workspace. Without totals, it returns the kernel.
Candidate with_joined_totals(Candidate kernel, const ops::Epilogue& epilogue, int64_t parts,
                             Accelerator& device);

}  // namespace lamina::gpu
