// Forces every applicable candidate for a problem against its reference.
#pragma once

#include "conformance/problem.hpp"

namespace lamina::test {

struct RunOptions {
  std::string candidate;  // only those whose name contains this
  int64_t guard_bytes = GuardedTensor::default_guard_bytes;
  bool compile_only = false;
};

struct Verdict {
  std::string candidate;
  std::string fault;  // empty when it conforms
};

// The seed decides the inputs.
std::vector<Verdict> run_candidates(const Device& device, const Problem& problem,
                                    const std::string& seed, const RunOptions& options = {});

}  // namespace lamina::test
