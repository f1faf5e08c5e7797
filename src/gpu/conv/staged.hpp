// For kernels that write a temporary, in an order that suits them, in place of their result.
#pragma once

#include "core/deferred.hpp"
#include "core/steps.hpp"

namespace lamina::gpu {

// Each choice, and then the copy to the result. The choice takes alpha and beta itself, with the
// old result copied in if it needs it. So nothing is rounded twice, though the temporary is no
// wider than the result.
inline Candidates staged_in(const Operand& temporary, const Operand& result, const Steps& steps,
                            Candidates choices) {
  const Candidate in = steps.copy_step(result, temporary);
  const Candidate out = steps.copy_step(temporary, result);
  for (Candidate& choice : choices) {
    if (!choice.applies()) continue;
    choice.seconds += out.seconds;
    choice.prepare = [=, prepare = choice.prepare]() -> Executor {
      return [load = prepare_when_used(in), run = prepare(), store = out.prepare()](
                 Stream& stream, const Call& call) {
        if (call.beta != 0) load(stream, {call.addresses});
        run(stream, call);
        store(stream, {call.addresses});
      };
    };
  }
  return choices;
}

}  // namespace lamina::gpu
