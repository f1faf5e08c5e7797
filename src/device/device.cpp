#include "device/device.hpp"

namespace lamina {

void Stream::run_with_scratch(const Executor& executor, Call call, int64_t workspace_bytes) {
  // Held throughout, so that two threads cannot interleave launches that share the scratch.
  const std::lock_guard lock(scratch_mutex_);
  if (workspace_bytes > scratch_bytes_) {
    scratch_.reset();
    scratch_bytes_ = 0;
    scratch_ = device_.allocate(workspace_bytes);
    scratch_bytes_ = workspace_bytes;
  }
  call.workspace = scratch_->address();
  executor(*this, call);
}

}  // namespace lamina
