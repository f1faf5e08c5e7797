// From source to a driver's binary, and from that binary to a kernel.
#pragma once

#include "device/accelerator.hpp"
#include "device/opencl/api.hpp"

namespace lamina::opencl {

// Without -w, some drivers count their warnings on standard error.
inline constexpr const char* build_options = "-cl-std=CL1.2 -w";

// A failure's message holds the build log.
std::string compile_binary(Context context, DeviceId device, const KernelSource& source);
std::unique_ptr<Kernel> load_binary(Context context, DeviceId device, const std::string& binary,
                                    const std::string& entry);

}  // namespace lamina::opencl
