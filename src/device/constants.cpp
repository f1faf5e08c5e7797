#include "device/constants.hpp"

#include <mutex>
#include <vector>

#include "core/fork_safe_mutex.hpp"

namespace lamina {
namespace {

// Within reach to the end, so that a leak checker knows it from a leak.
void keep_for_good(const std::shared_ptr<Buffer>& buffer) {
  static auto& mutex = *new ForkSafeMutex;
  static auto& kept = *new std::vector<std::shared_ptr<Buffer>>;
  const std::lock_guard lock(mutex);
  kept.push_back(buffer);
}

}  // namespace

Constants::Constants(Accelerator& device, std::span<const std::byte> bytes)
    : buffer_(device.allocate(std::ssize(bytes))) {
  device.create_stream()->upload(buffer_->address(), bytes.data(), std::ssize(bytes));
}

Address Constants::address_for(const Stream& stream) const {
  if (!in_a_graph_ && stream.is_capturing()) {
    keep_for_good(buffer_);
    in_a_graph_ = true;
  }
  return buffer_->address();
}

}  // namespace lamina
