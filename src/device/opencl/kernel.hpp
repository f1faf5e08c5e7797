// From source to a driver's binary, and from that binary to a kernel.
#pragma once

#include "device/opencl/device.hpp"

namespace lamina::opencl {

// A failure's message holds the build log.
std::string compile_binary(Context context, const DeviceInfo& device, const KernelSource& source);
std::unique_ptr<Kernel> load_binary(Context context, const DeviceInfo& device,
                                    const std::string& binary, const std::string& entry);

}  // namespace lamina::opencl
