// A list's steps on the addresses of one call.
#pragma once

#include <optional>

#include "api/plan_list/schedule.hpp"

namespace lamina::api {

class BoundSteps {
 public:
  explicit BoundSteps(const Schedule& schedule);
  BoundSteps(const BoundSteps&) = delete;
  BoundSteps& operator=(const BoundSteps&) = delete;

  // Checks every step's addresses, so that a refusal leaves all outputs untouched. A step that has
  // those of the last call needs no check. After a refusal this object is of no more use.
  void bind(const Call& call);

  void queue(Stream& stream) const;
  // For a device whose addresses are pointers. They refer to this object.
  std::vector<GraphTask> tasks() const;

 private:
  const Schedule& schedule_;
  std::vector<Address> addresses_;  // of each step's operands in turn
  std::vector<Call> calls_;
  std::optional<Address> workspace_;  // of the last call
};

}  // namespace lamina::api
