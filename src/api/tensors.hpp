// Turns the caller's tensors into checked operands.
#pragma once

#include "core/plan.hpp"

namespace lamina::api {

// Checks the type, the rank and the limits on size.
Operand read_tensor(const lamina_tensor* tensor, const char* name, int slot = 0);

}  // namespace lamina::api
