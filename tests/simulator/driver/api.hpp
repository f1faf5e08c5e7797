// What the stand-in driver's entry points share.
#pragma once

#include <string>

#include "device/cuda/abi.hpp"

namespace sim {

using namespace lamina::cuda::abi;

inline constexpr Result error_invalid_value = 1;

// Returns the code; cuGetErrorString then gives the reason.
Result refuse(const std::string& reason, Result code = error_invalid_value);
bool has_context();

// Declared from Lamina's own table, so that a definition that differs from it does not compile.
#define SIM_DECLARE(symbol, ...) \
  extern "C" [[gnu::visibility("default")]] Result symbol(__VA_ARGS__);
LAMINA_DRIVER_FUNCTIONS(SIM_DECLARE)
#undef SIM_DECLARE

}  // namespace sim
