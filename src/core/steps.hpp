// Builds one candidate out of several, which pass tensors to one another through the workspace.
#pragma once

#include "core/temporaries.hpp"

namespace lamina {

class Steps {
 public:
  // The device's best way to copy one view to another.
  using Copier = std::function<Candidate(const Operand& source, const Operand& destination)>;

  // signature is every operand that a step may read or write. Temporaries take the slots after
  // them, so a step may be made of steps in its turn.
  Steps(std::span<const Operand> signature, Copier copier);

  // An uninitialised tensor in the workspace. order is as for Layout::packed. The innermost axis
  // is padded to a multiple of 16 bytes, so that every line of it is aligned.
  Operand temporary(DType dtype, const Dims& shape, const Dims& order = {});
  // A temporary that holds a copy of source.
  Operand copy_of(const Operand& source, const Dims& order);

  // Adds a step that runs with alpha 1 and beta 0.
  void then(const Candidate& step);
  // For each choice, a candidate named prefix + its name that runs these steps, the choice, and
  // then `last` if there is one. Whichever comes last takes the call's alpha and beta.
  Candidates ending_with(const std::string& prefix, const Candidates& choices) const;
  Candidates ending_with(const std::string& prefix, const Candidates& choices,
                         const Candidate& last) const;
  Candidate copy_step(const Operand& source, const Operand& destination) const;

 private:
  Candidate finish(const std::string& name, const Candidates& ending) const;

  Copier copier_;
  Temporaries temporaries_;
  Candidates steps_;
};

// The first candidate, except that the second takes any call with an alpha or a beta.
Candidate unless_scaled(Candidate plain, const Candidate& scaled);

// A 16-bit result that passes through a temporary would be rounded twice if a later step scaled it
// or added to it. with_temporary lists the candidates for a type of temporary: those returned use
// the result's own type for a plain call, and the best float32 form for any other.
Candidates rounding_once(DType dtype, const std::function<Candidates(DType)>& with_temporary);

// Runs both on the same call.
inline Executor in_turn(const Executor& first, const Executor& second) {
  return [=](Stream& stream, const Call& call) {
    first(stream, call);
    second(stream, call);
  };
}

// The operand, seen through another shape and strides.
Operand viewed_as(Operand operand, const Dims& shape, const Dims& strides);

}  // namespace lamina
