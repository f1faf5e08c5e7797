// What the stand-in driver's entry points share. Outside a capture, all work is done by the time
// a call returns.
#pragma once

#include <functional>
#include <string>

#include "graph_abi.hpp"

namespace sim {

namespace abi = lamina::cuda::abi;
using namespace abi;

inline constexpr Result error_invalid_value = 1;
inline constexpr Result error_invalid_context = 201;
inline constexpr Result error_invalid_handle = 400;

// Returns the code; cuGetErrorString then gives the reason.
Result refuse(const std::string& reason, Result code = error_invalid_value);

template <class T, class Value>
Result answer(T* result, const Value& value) {
  *result = value;
  return success;
}

using Work = std::function<Result()>;

// Null if this thread has none.
Context current_context();
int shared_bytes_limit();
// Runs body under the driver's lock, if a context is current.
Result in_context(const Work& body);
// The same for a call that spoils every capture under way, unless this thread's mode is relaxed.
Result outside_captures(const Work& body);

// Callers of these hold the lock.
bool is_capturing(Stream stream);
// Does the work, or records it in the stream's capture.
Result enqueue(Stream stream, const Work& work);

// Copies the arguments, since a graph may do the work later, and learns the clusters' size last.
using KernelWork = std::function<Result(unsigned cluster_size)>;
KernelWork work_of(const KernelNode& kernel);

// Declared from Lamina's own table, so that a definition that differs from it does not compile.
#define SIM_DECLARE(symbol, ...) \
  extern "C" [[gnu::visibility("default")]] Result symbol(__VA_ARGS__);
LAMINA_DRIVER_FUNCTIONS(SIM_DECLARE)
LAMINA_LATER_DRIVER_FUNCTIONS(SIM_DECLARE)
LAMINA_GRAPH_FUNCTIONS(SIM_DECLARE)
#undef SIM_DECLARE

}  // namespace sim
