#pragma once

#include "device/device.hpp"
#include "device/opencl/api.hpp"

namespace lamina::opencl {

std::unique_ptr<Stream> create_queue(Device& device, Context context, DeviceId id);
// Refuses a queue that is out-of-order or of another context.
std::unique_ptr<Stream> borrow_queue(Device& device, Context context, Queue queue);

}  // namespace lamina::opencl
