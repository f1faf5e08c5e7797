// Operations bound to their tensors, and the plans made from them.
#pragma once

#include <lamina/cpp/tensor.hpp>

#include <array>
#include <optional>
#include <tuple>

namespace lamina {
inline namespace v1 {

using OptionalTensor = std::optional<Tensor>;

// A pass with its descriptor and tensors, as the functions of operations.hpp return it. Nothing is
// checked or computed until it is planned or run.
class Operation {
 public:
  template <class Planner, class Descriptor, class... Tensors>
  Operation(Planner planner, const Descriptor& descriptor, const Tensors&... tensors)
      : operands_{OptionalTensor(tensors)...},
        planner_([=](lamina_device* device, const std::vector<OptionalTensor>& operands,
                     const lamina_plan_options* options, lamina_plan** plan) {
          std::array<const lamina_tensor*, sizeof...(Tensors)> views{};
          for (size_t i = 0; i < views.size(); ++i) {
            if (const OptionalTensor& operand = operands[i]) views[i] = &operand->view();
          }
          return std::apply(
              [&](auto... view) { return planner(device, &descriptor, view..., options, plan); },
              views);
        }) {}

  // In the order of the C planner's parameters.
  const std::vector<OptionalTensor>& operands() const { return operands_; }

 private:
  friend class Plan;

  std::vector<OptionalTensor> operands_;
  std::function<lamina_status(lamina_device*, const std::vector<OptionalTensor>&,
                              const lamina_plan_options*, lamina_plan**)>
      planner_;
};

// output = alpha * result + beta * output
struct Scaling {
  double alpha = 1;
  double beta = 0;
};

struct PlanOptions {
  std::string candidate{};           // force the kernel of this name
  int64_t max_workspace_bytes = -1;  // negative: no limit
};

struct Candidate {
  std::string name;
  std::string refusal;  // why it does not apply; empty when it does
  double estimated_seconds;
  int64_t workspace_bytes;
};

class Plan {
 public:
  Plan(const Device& device, const Operation& operation, const PlanOptions& options = {}) {
    lamina_plan_options c_options = LAMINA_PLAN_OPTIONS_INIT;
    if (!options.candidate.empty()) c_options.candidate = options.candidate.c_str();
    c_options.max_workspace_bytes = options.max_workspace_bytes;
    lamina_plan* plan = nullptr;
    check(operation.planner_(device.handle(), operation.operands_, &c_options, &plan));
    handle_.reset(plan, lamina_plan_destroy);
  }

  std::string name() const { return lamina_plan_name(handle()); }
  int64_t workspace_bytes() const { return lamina_plan_workspace_bytes(handle()); }
  double flops() const { return lamina_plan_flops(handle()); }
  double bytes() const { return lamina_plan_bytes(handle()); }
  const lamina_plan* handle() const { return handle_.get(); }

  std::vector<Candidate> candidates() const {
    std::vector<Candidate> all;
    for (size_t i = 0; i < lamina_plan_candidate_count(handle()); ++i) {
      lamina_candidate one = LAMINA_CANDIDATE_INIT;
      check(lamina_plan_candidate(handle(), i, &one));
      all.push_back({one.name, one.refusal != nullptr ? one.refusal : "", one.estimated_seconds,
                     one.workspace_bytes});
    }
    return all;
  }

 private:
  std::shared_ptr<lamina_plan> handle_;
};

}  // namespace v1
}  // namespace lamina
