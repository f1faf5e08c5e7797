// From a planner's arguments to a cached plan: validate, list the candidates, choose, prepare.
#pragma once

#include "api/boundary.hpp"
#include "api/signature.hpp"
#include "api/tuning.hpp"
#include "cpu/candidates.hpp"
#include "gpu/candidates.hpp"

namespace lamina::api {

struct Plan {
  Device* device;
  Signature signature;
  Candidates candidates;
  Candidate chosen;
  Executor executor;
  double flops;
  bool scalable;  // whether the result takes alpha and beta
  std::optional<tuning_file::Key> tuning_key;
  size_t cache_weight;

  void check_scaling(double alpha, double beta) const;
};

// What the planner needs from a validated problem.
struct Proposal {
  Candidates candidates;
  double flops;
  std::optional<tuning_file::Key> tuning_key;
  int64_t table_bytes;  // of constants that the plan will hold
  bool scalable;
};

struct Request {
  const char* operation;
  lamina_device* device;
  std::initializer_list<Parameter> parameters;
  const lamina_plan_options* options;
  lamina_plan** plan;
  bool cached = true;  // false for a plan that will hold some of its caller's data
};

template <class Problem>
Candidates candidates_on(Device& device, const Problem& problem) {
  if constexpr (requires { problem.links; }) {
    return problem.candidates([&](const auto& link) { return candidates_on(device, link); });
  } else {
    Accelerator* accelerator = device.accelerator();
    return accelerator != nullptr ? gpu::candidates(problem, *accelerator)
                                  : cpu::candidates(problem);
  }
}

// For a problem with an empty operand. Each output is empty too, or a sum of no terms, and state
// stays as it is.
Candidates candidates_for_empty(Device& device, const Signature& operands);

template <class Problem>
std::optional<tuning_file::Key> tuning_key_of(Device& device, const Problem& problem) {
  if constexpr (requires { problem.tuning_key(); }) return tuning_key(device, problem.tuning_key());
  return std::nullopt;
}

// propose runs only when the cache lacks the plan, and may then run more than once.
void find_plan(const Request& request, std::string_view descriptor,
               const std::function<Proposal(Device&, const Signature&)>& propose);

// describe(descriptor, operands) validates the call and returns its problem.
template <class Descriptor, class Describe>
lamina_status make_plan(Request request, const Descriptor* callers_descriptor,
                        const Describe& describe) {
  return guarded([&] {
    const Descriptor descriptor = read_struct(callers_descriptor, "desc");
    const std::string_view bytes(reinterpret_cast<const char*>(&descriptor), sizeof descriptor);
    if constexpr (requires { descriptor.constant_filter; })
      request.cached = descriptor.constant_filter == 0;
    find_plan(request, bytes, [&](Device& device, const Signature& operands) {
      const auto problem = describe(descriptor, operands);
      int64_t table_bytes = 0;
      if constexpr (requires { problem.table_bytes(); }) table_bytes = problem.table_bytes();
      bool scalable = !is_integer(problem.result().dtype);
      if constexpr (requires { problem.scalable(); }) scalable = problem.scalable();
      return Proposal{operands.has_empty_operand() ? candidates_for_empty(device, operands)
                                                   : candidates_on(device, problem),
                      problem.flops(), tuning_key_of(device, problem), table_bytes, scalable};
    });
  });
}

}  // namespace lamina::api

struct lamina_plan {
  std::shared_ptr<const lamina::api::Plan> shared;
};
