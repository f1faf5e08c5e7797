#include "gpu/candidates.hpp"

namespace lamina::gpu {

Candidates candidates(const ops::Conv& /*problem*/, Accelerator& /*device*/) {
  return {Candidate::refused("none", "this build has no such kernel")};
}

}  // namespace lamina::gpu
