// One CUDA GPU as an Accelerator: its memory, streams and loaded kernels.
#pragma once

#include "device/accelerator.hpp"

namespace lamina::cuda {

// It starts no context, which would cost time and GPU memory, until the device is first used.
std::unique_ptr<Device> make_gpu(std::string name, int ordinal);

}  // namespace lamina::cuda
