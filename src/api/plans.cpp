// Entry points that run and inspect a plan.
#include "api/planner.hpp"

using namespace lamina;
using namespace lamina::api;

void Plan::check_scaling(double alpha, double beta) const {
  require(scalable || (alpha == 1 && beta == 0),
          "alpha, beta: an integer result or a fused layer takes only 1 and 0");
}

lamina_status lamina_plan_execute(const lamina_plan* plan, lamina_stream* stream,
                                  const lamina_address* operands, size_t operand_count,
                                  double alpha, double beta, const lamina_workspace* workspace) {
  return guarded([&] {
    const Plan& self = *non_null(plan, "plan").shared;
    auto& queue = unwrap<Stream>(stream, "stream");
    require(&queue.device() == self.device, "stream: is on ", queue.device().name(),
            ", but the plan is for ", self.device->name());
    self.check_scaling(alpha, beta);
    Call call{{&non_null(operands, "operands"), operand_count}, {}, alpha, beta};
    self.signature.check_addresses(call.addresses);

    const int64_t needed = self.chosen.workspace_bytes;
    if (needed > 0 && workspace != nullptr) {
      self.signature.check_workspace(*workspace, needed);
      for (size_t slot = 0; slot < operand_count; ++slot)
        self.signature.check_apart(slot, operands[slot], workspace->address, needed);
      call.workspace = workspace->address;
    }
    queue.run(self.executor, call, workspace == nullptr ? needed : 0);
  });
}

void lamina_plan_destroy(lamina_plan* plan) { delete plan; }

int64_t lamina_plan_workspace_bytes(const lamina_plan* plan) {
  return plan != nullptr ? plan->shared->chosen.workspace_bytes : 0;
}

const char* lamina_plan_name(const lamina_plan* plan) {
  return plan != nullptr ? plan->shared->chosen.name.c_str() : "";
}

double lamina_plan_flops(const lamina_plan* plan) {
  return plan != nullptr ? plan->shared->flops : 0;
}

double lamina_plan_bytes(const lamina_plan* plan) {
  return plan != nullptr ? plan->shared->signature.bytes() : 0;
}

size_t lamina_plan_candidate_count(const lamina_plan* plan) {
  return plan != nullptr ? plan->shared->candidates.size() : 0;
}

lamina_status lamina_plan_candidate(const lamina_plan* plan, size_t index,
                                    lamina_candidate* candidate) {
  return guarded([&] {
    const Candidates& candidates = non_null(plan, "plan").shared->candidates;
    require(index < candidates.size(), "index: ", index, " is past the plan's ", candidates.size(),
            " candidates");
    read_struct(candidate, "candidate");
    const Candidate& found = candidates[index];
    candidate->name = found.name.c_str();
    candidate->refusal = found.applies() ? nullptr : found.refusal.c_str();
    candidate->estimated_seconds = found.seconds;
    candidate->workspace_bytes = found.workspace_bytes;
  });
}
