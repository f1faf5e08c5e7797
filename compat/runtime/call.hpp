// One call of a Torch7 function, as steps for the engine.
#pragma once

#include <array>
#include <vector>

#include "runtime/tensor.hpp"

#pragma GCC visibility push(default)
namespace lamina::compat {

// One tensor parameter of a planner.
struct Operand {
  enum class Role { input, output, in_place_output };

  Operand(std::nullptr_t = nullptr) {}
  Operand(const View& view, Role role = Role::input) : view(&view), role(role) {}

  const View* view = nullptr;
  Role role = Role::input;
};

inline Operand written(const View& view) { return {view, Operand::Role::output}; }
// An output that the engine allows to be the same view as an input.
inline Operand in_place(const View& view) { return {view, Operand::Role::in_place_output}; }

// Until run, a call only checks and plans, so that one that fails has changed nothing. An input
// that an output would overwrite too early is first copied aside.
class Call {
 public:
  explicit Call(State& state) : Call(state, state.device()) {}
  Call(State& state, Device& device)
      : state_(state), device_(device), stream_(state.stream_on(device)) {}

  Stream& stream() const { return stream_; }
  Device& device() const { return device_; }

  // The tensor must be on this call's device, or empty.
  View view(const Tensor& tensor) const;
  View view(const Tensor& tensor, const Dims& required_shape) const;
  // The view that tensor will have once run has resized it.
  View resized(const Tensor& tensor, const Dims& shape);
  View temporary(DType dtype, const Dims& shape);
  // A contiguous copy.
  View copied(const View& view);
  View contiguous(const View& view) { return view.is_contiguous() ? view : copied(view); }

  // Adds a step. The operands are those of the planner, with the outputs marked.
  template <class Planner, class Descriptor, class... Operands>
  void add(Planner planner, const Descriptor& desc, Scaling scaling, const Operands&... operands) {
    std::array<Operand, sizeof...(operands)> list{operands...};
    const Tensors tensors = begin_step(list, scaling);
    [&]<size_t... i>(std::index_sequence<i...>) {
      check(planner(device_.handle, &desc, (list[i].view != nullptr ? &tensors[i] : nullptr)...,
                    nullptr, steps_.back().plan.receive()));
    }
    (std::index_sequence_for<Operands...>{});
  }

  // Adds an element-wise step. The views need only have one count, and may have any rank.
  void map(lamina_function function, Scalar scalar, std::initializer_list<View> inputs,
           const View& y, Scaling scaling = {});
  void copy(const View& source, const View& destination) {
    map(LAMINA_COPY, {}, {source}, destination);
  }

  // Resizes the results, and queues the steps. A failure gives the results their old shapes back.
  void run();

 private:
  static constexpr size_t max_operands = 8;
  using Tensors = std::array<lamina_tensor, max_operands>;
  using Addresses = std::array<lamina_address, max_operands>;

  // An axis that the engine has no room for.
  struct Loop {
    long size;
    std::array<long, max_operands> byte_strides;
  };

  struct Step {
    Plan plan;
    Scaling scaling;
    size_t operand_count;
    std::array<void* const*, max_operands> bases;
    std::array<long, max_operands> offsets;
    std::vector<Loop> loops;
  };

  struct Temporary {
    Buffer buffer;
    View view;
    void* base;
  };

  const View& new_temporary(DType dtype, const Dims& shape);
  void protect_inputs(std::span<Operand> operands);
  // Adds a step that lacks only its plan, and returns the tensors to plan for.
  Tensors begin_step(std::span<Operand> operands, Scaling scaling);
  void execute(const Step& step, Addresses addresses, size_t depth) const;

  State& state_;
  Device& device_;
  Stream& stream_;
  std::list<Resize> resizes_;
  std::list<Temporary> temporaries_;
  std::vector<Step> steps_;
};

void require_same_count(const View& a, const View& b, int argument);

}  // namespace lamina::compat
#pragma GCC visibility pop
