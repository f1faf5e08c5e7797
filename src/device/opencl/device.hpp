#pragma once

#include "device/accelerator.hpp"
#include "device/opencl/api.hpp"

namespace lamina::opencl {

// The kernels assume no more than this.
constexpr int min_group_size = 64;
constexpr int64_t min_local_memory_bytes = 16 << 10;

// What a device says of itself before it has a context.
struct DeviceInfo {
  PlatformId platform;
  DeviceId id;
  std::string description;
  std::string driver;  // names and versions: a binary is good only for the same ones
  std::string build_options;
  Capabilities capabilities;
  int64_t max_allocation_bytes;
  bool shares_host_memory;
  bool is_nvidia;
};

// The context is made on first use, so that listing a device does not start it.
std::unique_ptr<Device> make_device(const std::string& name, const DeviceInfo& info);

}  // namespace lamina::opencl
