#include "core/steps.hpp"

#include "core/deferred.hpp"

namespace lamina {
namespace {

int slot_after(std::span<const Operand> signature) {
  int slot = 0;
  for (const Operand& operand : signature) slot = std::max(slot, operand.slot + 1);
  return slot;
}

}  // namespace

Steps::Steps(std::span<const Operand> signature, Copier copier)
    : copier_(std::move(copier)), temporaries_(slot_after(signature)) {}

Operand Steps::temporary(DType dtype, const Dims& shape, const Dims& order) {
  const int last = shape.size() - 1;
  const int innermost = order.size() > 0 ? static_cast<int>(order[last]) : last;
  Dims padded = shape;
  padded[innermost] = round_up(shape[innermost], max_alignment / size_of(dtype));
  const Layout memory = Layout::packed(dtype, padded, order);

  const int slot = temporaries_.add(memory.bytes());
  return viewed_as({memory, "workspace", slot}, shape, memory.strides);
}

Operand Steps::copy_of(const Operand& source, const Dims& order) {
  const Operand copy = temporary(source.dtype, source.shape, order);
  then(copy_step(source, copy));
  return copy;
}

Candidate Steps::copy_step(const Operand& source, const Operand& destination) const {
  return copier_(source, destination);
}

void Steps::then(const Candidate& step) { steps_.push_back(step); }

Candidates Steps::ending_with(const std::string& prefix, const Candidates& choices) const {
  Candidates all;
  for (const Candidate& choice : choices) all.push_back(finish(prefix + choice.name, {choice}));
  return all;
}

Candidates Steps::ending_with(const std::string& prefix, const Candidates& choices,
                              const Candidate& last) const {
  Candidates all;
  for (const Candidate& choice : choices)
    all.push_back(finish(prefix + choice.name, {choice, last}));
  return all;
}

Candidate Steps::finish(const std::string& name, const Candidates& ending) const {
  Candidates steps = steps_;
  steps.insert(steps.end(), ending.begin(), ending.end());
  Candidate whole{.name = name, .workspace_bytes = temporaries_.bytes()};
  for (const Candidate& step : steps) {
    if (!step.applies()) return Candidate::refused(name, step.refusal);
    whole.seconds += step.seconds;
    whole.workspace_bytes =
        std::max(whole.workspace_bytes, temporaries_.bytes() + step.workspace_bytes);
  }
  whole.prepare = [steps, temporaries = temporaries_]() -> Executor {
    std::vector<Executor> executors;
    executors.reserve(steps.size());
    for (const Candidate& step : steps) executors.push_back(step.prepare());
    return [=](Stream& stream, const Call& call) {
      const std::vector<Address> addresses = temporaries.addresses_in(call);
      const Address workspace = call.workspace + temporaries.bytes();
      for (size_t i = 0; i + 1 < executors.size(); ++i)
        executors[i](stream, {addresses, workspace});
      executors.back()(stream, {addresses, workspace, call.alpha, call.beta});
    };
  };
  return whole;
}

Candidate unless_scaled(Candidate plain, const Candidate& scaled) {
  plain.workspace_bytes = std::max(plain.workspace_bytes, scaled.workspace_bytes);
  plain.prepare = [prepare = plain.prepare, scaled]() -> Executor {
    return [run = prepare(), other = prepare_when_used(scaled)](Stream& stream, const Call& call) {
      (call.alpha == 1 && call.beta == 0 ? run : other)(stream, call);
    };
  };
  return plain;
}

Candidates rounding_once(DType dtype, const std::function<Candidates(DType)>& with_temporary) {
  Candidates all = with_temporary(dtype);
  if (!is_16_bit(dtype) || std::ranges::none_of(all, &Candidate::applies)) return all;
  const Candidate wide = choose(with_temporary(DType::float32));
  for (Candidate& candidate : all) {
    if (candidate.applies()) candidate = unless_scaled(candidate, wide);
  }
  return all;
}

Operand viewed_as(Operand operand, const Dims& shape, const Dims& strides) {
  operand.shape = shape;
  operand.strides = strides;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) operand.strides[axis] = 0;
  }
  return operand;
}

}  // namespace lamina
