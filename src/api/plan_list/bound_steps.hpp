// A list's steps on the addresses of one call.
#pragma once

#include "api/plan_list/schedule.hpp"

namespace lamina::api {

class BoundSteps {
 public:
  // Checks every step's addresses, so that a refusal leaves all outputs untouched.
  BoundSteps(const Schedule& schedule, const Call& call);
  BoundSteps(const BoundSteps&) = delete;
  BoundSteps& operator=(const BoundSteps&) = delete;

  void queue(Stream& stream) const;
  // For a device whose addresses are pointers. They refer to this object.
  std::vector<GraphTask> tasks() const;

 private:
  const Schedule& schedule_;
  std::vector<Address> addresses_;  // of each step's operands in turn
  std::vector<Call> calls_;
};

}  // namespace lamina::api
