#include "device/device.hpp"

namespace lamina {

void Stream::run(const Executor& executor, Call call, int64_t scratch_bytes) {
  if (scratch_bytes == 0) return executor(*this, call);
  // Held throughout, so that two threads cannot interleave launches that share the scratch.
  const std::lock_guard lock(scratch_mutex_);
  // An OpenCL driver may grant a buffer and then fail at each use of it, so the scratch is put back
  // only after a success.
  std::unique_ptr<Buffer> scratch = std::move(scratch_);
  if (scratch == nullptr || scratch_bytes > scratch_bytes_) {
    scratch.reset();
    scratch = device_.allocate(scratch_bytes);
    scratch_bytes_ = scratch_bytes;
  }
  call.workspace = scratch->address();
  executor(*this, call);
  scratch_ = std::move(scratch);
}

}  // namespace lamina
