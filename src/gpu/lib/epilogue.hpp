// The host's half of epilogue.cl.
#pragma once

#include "gpu/lib/program.hpp"
#include "ops/epilogue.hpp"

namespace lamina::gpu {

// The size of the kernels' Terms, where the arithmetic is in float.
inline constexpr int64_t epilogue_terms_bytes = sizeof(float);

// A kernel whose last parameters are EPILOGUE_PARAMETERS.
class EpilogueKernel {
 public:
  // Adds the epilogue's constants to the program, and compiles it.
  EpilogueKernel(Program program, const ops::Epilogue& epilogue);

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
  bool wide_;
  std::shared_ptr<const Kernel> kernel_;
};

}  // namespace lamina::gpu
