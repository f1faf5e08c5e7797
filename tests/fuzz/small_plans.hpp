// Plans that are small enough to run, and memory of exactly their tensors' size.
#pragma once

#include <lamina/lamina.hpp>

#include "fuzz/arguments.hpp"

namespace lamina::test {

using Memory = std::vector<uint8_t>;

constexpr int64_t most_bytes = 1 << 16;  // of a tensor in a plan that is run

struct Extent {
  int64_t before = 0;  // bytes in front of the element at index 0
  int64_t bytes = 0;
};

Extent extent_of(const OptionalTensor& tensor);
// Empty if the call is refused, which must be with a reason.
std::optional<Plan> plan_of(const Device& device, const Operation& call,
                            const PlanOptions& options);
bool is_small(const Plan& plan, const Operation& call);
// Bytes that are, as numbers of any type, modest, tiny, or anything at all.
const Memory& any_contents(Arguments& in);

// Makes a list of several such plans, and runs it.
void fuzz_list(Arguments& in);

}  // namespace lamina::test
