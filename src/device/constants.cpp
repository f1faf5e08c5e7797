#include "device/constants.hpp"

namespace lamina {

Constants::Constants(Accelerator& device, std::span<const std::byte> bytes)
    : buffer_(device.allocate(std::ssize(bytes))) {
  device.create_stream()->upload(buffer_->address(), bytes.data(), std::ssize(bytes));
}

Constants::~Constants() {
  if (in_a_graph_) std::ignore = buffer_.release();
}

Address Constants::address_for(const Stream& stream) const {
  if (!in_a_graph_ && stream.is_capturing()) in_a_graph_ = true;
  return buffer_->address();
}

}  // namespace lamina
