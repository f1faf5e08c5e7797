// A view has no offset, so a step on part of a tensor runs with the tensor's address moved.
#pragma once

#include "core/plan.hpp"

namespace lamina::gpu {

struct Shift {
  Operand operand;
  int64_t elements;
};

inline Executor shifted(const Executor& run, const std::vector<Shift>& shifts) {
  return [=](Stream& stream, const Call& call) {
    std::vector<Address> addresses(call.addresses.begin(), call.addresses.end());
    for (const auto& [operand, elements] : shifts)
      addresses[operand.slot] = call[operand] + elements * size_of(operand.dtype);
    run(stream, {addresses, call.workspace, call.alpha, call.beta});
  };
}

}  // namespace lamina::gpu
