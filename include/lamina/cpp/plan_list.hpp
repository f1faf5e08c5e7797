// Lists of plans, which run in one call and keep what passes between them in one workspace.
#pragma once

#include <lamina/c/plan_list.h>

#include <atomic>
#include <future>
#include <lamina/cpp/plan.hpp>

namespace lamina {
inline namespace v1 {

// PlanListBuilder makes one, and Stream::run runs it.
class PlanList {
 public:
  int64_t workspace_bytes() const { return lamina_plan_list_workspace_bytes(handle()); }
  const lamina_plan_list* handle() const { return handle_.get(); }

 private:
  friend class PlanListBuilder;
  friend class Stream;

  PlanList() = default;

  // Strides along an axis of one element lead nowhere.
  static bool is_laid_out_like(const lamina_tensor& given, const lamina_tensor& model) {
    bool same = given.dtype == model.dtype && given.rank == model.rank;
    for (int axis = 0; same && axis < model.rank; ++axis) {
      same = given.shape[axis] == model.shape[axis] &&
             (model.shape[axis] == 1 || given.strides[axis] == model.strides[axis]);
    }
    return same;
  }

  std::vector<lamina_address> operands_for(const std::vector<Tensor>& arguments) const {
    if (arguments.size() != arguments_.size()) {
      throw Error(LAMINA_INVALID_ARGUMENT, "arguments: expected " +
                                               std::to_string(arguments_.size()) + ", got " +
                                               std::to_string(arguments.size()));
    }
    std::vector<lamina_address> operands;
    operands.reserve(arguments.size() + memories_.size());
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (!is_laid_out_like(arguments[i].view(), arguments_[i].view())) {
        throw Error(LAMINA_INVALID_ARGUMENT,
                    "arguments[" + std::to_string(i) +
                        "]: must have the type, shape and strides that the list was made for");
      }
      operands.push_back(arguments[i].view().address);
    }
    for (void* base : memories_) operands.push_back({base, 0});
    return operands;
  }

  std::shared_ptr<lamina_plan_list> handle_;
  std::vector<Tensor> arguments_;  // the first slots
  std::vector<void*> memories_;    // the next ones
  std::vector<std::shared_ptr<void>> owners_;
};

// Collects operations. Their tensors are the builder's arguments and temporaries, views of those,
// or tensors with memory, which the list keeps alive and uses at every call.
class PlanListBuilder {
 public:
  explicit PlanListBuilder(const Device& device) : device_(device) {}

  // Stands for a tensor that each call brings, at an address aligned to 16 bytes.
  Tensor argument(const Shape& shape, lamina_dtype dtype = LAMINA_FLOAT32,
                  const AxisOrder& order = {}) {
    return arguments_.emplace_back(stand_in(shape, dtype, order));
  }
  // Stands for memory that lasts from the first step that uses it to the last.
  Tensor temporary(const Shape& shape, lamina_dtype dtype = LAMINA_FLOAT32,
                   const AxisOrder& order = {}) {
    return temporaries_.emplace_back(stand_in(shape, dtype, order));
  }

  // It is checked and planned by build.
  void add(const Operation& operation, Scaling scaling = {}) {
    steps_.push_back({std::nullopt, operation, scaling});
  }
  // As in Stream::run, the tensors must be laid out like those that the plan was made for.
  void add(const Plan& plan, const Operation& operation, Scaling scaling = {}) {
    steps_.push_back({plan, operation, scaling});
  }

  // The steps so far. More may be added for another list.
  PlanList build() const {
    PlanList list;
    list.arguments_ = arguments_;
    for (const Step& step : steps_) {
      for (const OptionalTensor& tensor : step.operation.operands()) {
        if (tensor) keep(*tensor, list);
      }
    }
    std::vector<std::vector<lamina_place>> places(steps_.size());
    std::vector<lamina_step> steps;
    const std::vector<Step> planned = planned_steps();
    for (const auto& [plan, operation, scaling] : planned) {
      std::vector<lamina_place>& own = places[steps.size()];
      for (const OptionalTensor& tensor : operation.operands())
        own.push_back(tensor ? place_of(*tensor, list) : lamina_place{});
      steps.push_back({plan->handle(), own.data(), own.size(), scaling.alpha, scaling.beta});
    }
    lamina_plan_list* handle = nullptr;
    check(lamina_plan_list_create(steps.data(), steps.size(),
                                  arguments_.size() + list.memories_.size(), &handle));
    list.handle_.reset(handle, lamina_plan_list_destroy);
    return list;
  }

 private:
  struct Step {
    std::optional<Plan> plan;
    Operation operation;
    Scaling scaling;
  };

  // Planning for a GPU may compile kernels, so several threads share it.
  std::vector<Step> planned_steps() const {
    std::vector<Step> steps = steps_;
    std::atomic<size_t> next = 0;
    const auto work = [&] {
      for (size_t i = next++; i < steps.size(); i = next++) {
        if (!steps[i].plan) steps[i].plan.emplace(device_, steps[i].operation);
      }
    };
    int32_t threads = 1;
    if (device_.name() != "cpu") check(lamina_get_num_threads(&threads));
    std::vector<std::future<void>> helpers;
    for (size_t i = 1; i < std::min<size_t>(threads, steps.size()); ++i)
      helpers.push_back(std::async(work));
    work();
    for (std::future<void>& helper : helpers) helper.get();
    return steps;
  }

  // It has no address, and so runs nowhere but in a list. Its views are known by their owner.
  static Tensor stand_in(const Shape& shape, lamina_dtype dtype, const AxisOrder& order) {
    return Tensor(Tensor::wrap(nullptr, shape, dtype, order).view(), std::make_shared<char>());
  }

  static void keep(const Tensor& tensor, PlanList& list) {
    void* base = tensor.view_.address.base;
    if (base == nullptr) return;
    if (std::ranges::count(list.memories_, base) == 0) list.memories_.push_back(base);
    if (std::ranges::count(list.owners_, tensor.owner_) == 0) list.owners_.push_back(tensor.owner_);
  }

  lamina_place place_of(const Tensor& tensor, const PlanList& list) const {
    const auto [base, offset] = tensor.view_.address;
    const auto index_in = [&](const std::vector<Tensor>& stand_ins) {
      return std::ranges::find(stand_ins, tensor.owner_, &Tensor::owner_) - stand_ins.begin();
    };
    const int64_t first_memory = std::ssize(arguments_);
    const int64_t first_temporary = first_memory + std::ssize(list.memories_);
    if (base != nullptr) {
      const int64_t index = std::ranges::find(list.memories_, base) - list.memories_.begin();
      return {first_memory + index, offset};
    }
    if (const int64_t index = index_in(arguments_); index < first_memory) return {index, offset};
    if (const int64_t index = index_in(temporaries_); index < std::ssize(temporaries_))
      return {first_temporary + index, offset};
    if (tensor.count() == 0) return {};
    throw Error(LAMINA_INVALID_ARGUMENT,
                "operation: has a tensor without memory that is not one of this builder's");
  }

  Device device_;
  std::vector<Tensor> arguments_;
  std::vector<Tensor> temporaries_;
  std::vector<Step> steps_;
};

}  // namespace v1
}  // namespace lamina
