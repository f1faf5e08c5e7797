// A list's steps, checked, with a place in the workspace for each temporary.
#pragma once

#include <lamina/c/plan_list.h>

#include "api/planner.hpp"
#include "core/temporaries.hpp"

namespace lamina::api {

struct Step {
  std::shared_ptr<const Plan> plan;
  // The slots are those of Schedule::temporaries. An operand that the plan never touches has -1.
  std::vector<lamina_place> places;
  int scratch_slot;
  double alpha;
  double beta;
};

struct Schedule {
  Device* device;
  int operand_count;
  std::vector<Step> steps;
  Temporaries temporaries;
};

Schedule make_schedule(std::span<const lamina_step> steps, size_t operand_count);

// Runs body, and puts the step's name before that of the argument in any message.
template <class Body>
void in_step(size_t index, const Body& body) {
  try {
    body();
  } catch (const Error& error) {
    fail(error.status(), "steps[", index, "].", error.what());
  }
}

inline bool has_graphs(Device& device) {
  return device.accelerator() != nullptr && device.accelerator()->capabilities().has_graphs();
}

}  // namespace lamina::api
