// cuda:0, simulated or real, for checks that bring kernels of their own.
#pragma once

#include "core/error.hpp"
#include "device/cuda/discover.hpp"
#include "device/cuda/driver.hpp"
#include "gpu/lib/program.hpp"

namespace lamina {

inline Accelerator& first_gpu() {
  const Discovery& found = cuda::discover();
  if (found.devices.empty()) fail(LAMINA_DEVICE_UNAVAILABLE, found.absence);
  return *found.devices.front()->accelerator();
}

inline Stream& gpu_stream() {
  static Stream* const stream = first_gpu().create_stream().release();
  return *stream;
}

// Encoding a tensor map needs it.
inline cuda::ContextScope gpu_context() {
  return cuda::ContextScope(static_cast<cuda::abi::Context>(first_gpu().native_context()));
}

// 32-bit words in the GPU's memory.
class Words {
 public:
  explicit Words(const std::vector<uint32_t>& values)
      : count_(static_cast<int64_t>(values.size())), buffer_(first_gpu().allocate(4 * count_)) {
    gpu_stream().upload(address(), values.data(), 4 * count_);
  }
  explicit Words(size_t count) : Words(std::vector<uint32_t>(count)) {}

  Address address() const { return buffer_->address(); }
  std::vector<uint32_t> read() const {
    std::vector<uint32_t> values(count_);
    gpu_stream().download(values.data(), address(), 4 * count_);
    return values;
  }

 private:
  int64_t count_;
  std::unique_ptr<Buffer> buffer_;
};

}  // namespace lamina
