// What an operation's kernels offer to the planner, and what they get when they run.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/layout.hpp"

namespace lamina {

class Stream;

using Address = lamina_address;

inline Address operator+(Address address, int64_t bytes) {
  return {address.base, address.offset + bytes};
}

// For host and CUDA addresses; an OpenCL base is only a handle.
template <class T = void>
T* pointer_to(Address address) {
  return reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(address.base) + address.offset);
}

// A tensor parameter of a call. An optional one that the caller left out is false.
struct Operand : Layout {
  const char* name = "";
  int slot = -1;  // its place among the call's addresses
  explicit operator bool() const { return slot >= 0; }
};

// What changes between runs of one plan.
struct Call {
  std::span<const Address> addresses;
  Address workspace{};  // aligned to max_alignment
  double alpha = 1;
  double beta = 0;

  // A null address for an absent operand.
  Address operator[](const Operand& operand) const {
    return operand ? addresses[operand.slot] : Address{};
  }
};

// Queues the work. It may run on several threads at once, so its only scratch is the workspace.
using Executor = std::function<void(Stream&, const Call&)>;

// One way to solve one problem. Listing candidates is cheap: compiling waits for prepare.
//
// A candidate never sees an empty tensor: the planner answers those problems itself.
struct Candidate {
  std::string name;
  double seconds = 0;  // an estimate, good enough to rank candidates on one device
  int64_t workspace_bytes = 0;
  std::function<Executor()> prepare{};
  std::string refusal{};  // why it does not apply

  static Candidate refused(std::string name, std::string reason) {
    return {.name = std::move(name), .refusal = std::move(reason)};
  }
  bool applies() const { return refusal.empty(); }
};

using Candidates = std::vector<Candidate>;

struct Preference {
  std::string candidate;             // empty: the fastest
  int64_t max_workspace_bytes = -1;  // negative: no limit
};

// Fails with every candidate's reason when none will do.
const Candidate& choose(const Candidates& candidates, const Preference& preference = {});

}  // namespace lamina
