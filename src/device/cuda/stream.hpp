#pragma once

#include "device/cuda/abi.hpp"
#include "device/device.hpp"

namespace lamina::cuda {

inline abi::Pointer device_pointer(Address address) {
  return reinterpret_cast<uintptr_t>(pointer_to(address));
}

inline abi::Stream handle_of(const Stream& stream) {
  return static_cast<abi::Stream>(stream.native());
}

std::unique_ptr<Stream> create_stream(Device& device, abi::Context context);
// Refuses a stream of another GPU.
std::unique_ptr<Stream> borrow_stream(Device& device, abi::Context context, abi::Stream handle);

}  // namespace lamina::cuda
