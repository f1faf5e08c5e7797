// One CUDA GPU as an Accelerator.
#pragma once

#include "device/accelerator.hpp"

namespace lamina::cuda {

// It starts no context, which would cost time and GPU memory, until the device is first used.
std::unique_ptr<Device> make_device(std::string name, int ordinal);

}  // namespace lamina::cuda
