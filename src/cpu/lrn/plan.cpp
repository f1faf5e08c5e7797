#include "cpu/candidates.hpp"

namespace lamina::cpu {

Candidates candidates(const ops::Lrn& /*problem*/) {
  return {Candidate::refused("none", "this build has no such kernel")};
}

}  // namespace lamina::cpu
