// The host's processor as a device: plain memory, and streams that do their work at once.
#pragma once

#include "device/device.hpp"

namespace lamina {

std::unique_ptr<Device> make_host_device(std::string description);

}  // namespace lamina
