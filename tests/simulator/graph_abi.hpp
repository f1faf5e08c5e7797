// The driver's functions that tests and the simulator need, and the library does not.
#pragma once

#include "device/cuda/abi.hpp"

namespace lamina::cuda::abi {

using HostFunction = void (*)(void*);

inline constexpr int stream_capture_mode_global = 0;

#define LAMINA_GRAPH_FUNCTIONS(X)                 \
  X(cuStreamBeginCapture_v2, abi::Stream, int)    \
  X(cuStreamEndCapture, abi::Stream, abi::Graph*) \
  X(cuLaunchHostFunc, abi::Stream, abi::HostFunction, void*)

}  // namespace lamina::cuda::abi
