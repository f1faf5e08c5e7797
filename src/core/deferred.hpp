// For a form of a plan that few callers ever need.
#pragma once

#include <memory>
#include <mutex>

#include "core/plan.hpp"

namespace lamina {

// Compiles the candidate on its first run.
inline Executor prepare_when_used(const Candidate& candidate) {
  const auto prepared = std::make_shared<std::pair<std::mutex, Executor>>();
  return [prepared, prepare = candidate.prepare](Stream& stream, const Call& call) {
    const std::lock_guard lock(prepared->first);
    if (!prepared->second) prepared->second = prepare();
    prepared->second(stream, call);
  };
}

}  // namespace lamina
