#pragma once

#include "device/device.hpp"

namespace lamina::cuda {

// Starts CUDA on the first call. It does not fail: the result says why there is no device.
const Discovery& discover();

}  // namespace lamina::cuda
