// Read-only data that a plan keeps on its device.
#pragma once

#include <atomic>

#include "device/accelerator.hpp"

namespace lamina {

class Constants {
 public:
  // The upload is complete on return, so any stream may read them. It disturbs no graph capture.
  Constants(Accelerator& device, std::span<const std::byte> bytes);

  // For work that is about to be queued on stream. If a CUDA graph captures that, the memory is
  // never freed: the graph may be replayed at any later time.
  Address address_for(const Stream& stream) const;

 private:
  std::shared_ptr<Buffer> buffer_;
  mutable std::atomic<bool> in_a_graph_ = false;
};

}  // namespace lamina
