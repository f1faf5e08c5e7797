// The CUDA driver, opened at run time, and the thread state that calls into it need.
#pragma once

#include <string>
#include <vector>

#include "device/cuda/abi.hpp"

namespace lamina::cuda {

// Opens the library on the first call, and fails if there is none. In a child forked after that,
// where the driver's threads and mappings are gone, every function returns an error.
const abi::Driver& driver();
bool is_forked_child();
// 13000 for CUDA 13.0.
int driver_version();
// Where to look for a library of the toolkit: stem, then a toolkit's major version plus offset,
// from the newest down. A driver works with no toolkit after its own major version.
std::vector<std::string> toolkit_library_names(const char* stem, int newest, int offset = 0);

const char* explain(abi::Result result);
[[noreturn]] void fail_with(abi::Result result, const char* action);
// action completes the words "cannot ...".
inline void check(abi::Result result, const char* action) {
  if (result != abi::success) fail_with(result, action);
}

// The context that PyTorch and the CUDA runtime use too. It is never released.
abi::Context retain_primary_context(int device);

// Whether work queued on the stream goes into a graph. Its context must be current.
bool is_capturing(abi::Stream stream);
// Graphs have had edges for kernels that start early since CUDA 12.3.
inline bool graphs_start_kernels_early() { return driver_version() >= 12030; }

// Makes a context current for a scope, and then gives the caller's back. It cannot fail, so that
// destructors may use it: if the context is lost, the calls inside the scope say so.
class ContextScope {
 public:
  explicit ContextScope(abi::Context context);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  bool pushed_ = false;
};

// Lets this thread allocate, load code and wait while a graph is being captured, by it or by
// another thread. Otherwise the driver refuses such calls and spoils the capture.
class CaptureSafeScope {
 public:
  CaptureSafeScope() { driver().cuThreadExchangeStreamCaptureMode(&mode_); }
  ~CaptureSafeScope() { driver().cuThreadExchangeStreamCaptureMode(&mode_); }
  CaptureSafeScope(const CaptureSafeScope&) = delete;
  CaptureSafeScope& operator=(const CaptureSafeScope&) = delete;

 private:
  int mode_ = abi::stream_capture_mode_relaxed;
};

}  // namespace lamina::cuda
