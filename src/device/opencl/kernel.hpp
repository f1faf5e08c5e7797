// From source to a driver's binary, and from that binary to a kernel.
#pragma once

#include "device/accelerator.hpp"
#include "device/opencl/api.hpp"

namespace lamina::opencl {

struct Target {
  Context context;
  DeviceId device;
  std::string build_options;
};

// A failure's message holds the build log.
std::string compile_binary(const Target& target, const KernelSource& source);
std::unique_ptr<Kernel> load_binary(const Target& target, const std::string& binary,
                                    const std::string& entry);

}  // namespace lamina::opencl
