// For the tests of what the planners refuse, which need no memory.
#pragma once

#include "support/assertions.hpp"

namespace lamina::test {

inline Tensor shaped(const Shape& shape, lamina_dtype dtype = LAMINA_FLOAT32) {
  return Tensor::wrap(nullptr, shape, dtype);
}

inline testing::AssertionResult unplannable(const Operation& operation, const std::string& argument,
                                            lamina_status wanted = LAMINA_INVALID_ARGUMENT) {
  return refused([&] { return Plan(Device("cpu"), operation); }, argument, wanted);
}

}  // namespace lamina::test
