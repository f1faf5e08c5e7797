#include "device/cuda/driver.hpp"

#include <pthread.h>

#include "core/environment.hpp"
#include "core/error.hpp"
#include "device/shared_library.hpp"

namespace lamina::cuda {
namespace {

abi::Driver functions;
bool forked = false;

// Runs in the child, which then has one thread.
void refuse_every_call() {
  forked = true;
#define REFUSE(symbol, ...) functions.symbol = [](auto...) { return abi::error_not_initialized; };
  LAMINA_DRIVER_FUNCTIONS(REFUSE)
  LAMINA_LATER_DRIVER_FUNCTIONS(REFUSE)
#undef REFUSE
}

const abi::Driver& open_driver() {
  const SharedLibrary library("CUDA driver", {"libcuda.so.1"});
#define BIND(symbol, ...) library.bind(functions.symbol, #symbol);
  LAMINA_DRIVER_FUNCTIONS(BIND)
#undef BIND
#define FIND(symbol, ...) \
  functions.symbol = reinterpret_cast<decltype(functions.symbol)>(library.find(#symbol));
  LAMINA_LATER_DRIVER_FUNCTIONS(FIND)
#undef FIND
  pthread_atfork(nullptr, nullptr, refuse_every_call);
  return functions;
}

}  // namespace

const abi::Driver& driver() {
  static const abi::Driver& opened = open_driver();
  return opened;
}

bool is_forked_child() { return forked; }

int driver_version() {
  static const int version = [] {
    int value = 0;
    check(driver().cuDriverGetVersion(&value), "read the driver's version");
    return value;
  }();
  return version;
}

std::vector<std::string> toolkit_library_names(const char* stem, int newest, int offset) {
  constexpr int oldest_major_version = 12;
  std::vector<std::string> folders{""};
  for (const std::string& root :
       {environment("CUDA_HOME"), environment("CUDA_PATH"), std::string("/usr/local/cuda")}) {
    if (!root.empty()) folders.insert(folders.end(), {root + "/lib64/", root + "/lib/"});
  }
  std::vector<std::string> names;
  for (const std::string& folder : folders) {
    for (int major = newest; major >= oldest_major_version; --major) {
      names.push_back(concat(folder, stem, major + offset));
    }
  }
  return names;
}

const char* explain(abi::Result result) {
  const char* text = nullptr;
  driver().cuGetErrorString(result, &text);
  return text != nullptr ? text : "unknown error";
}

void fail_with(abi::Result result, const char* action) {
  if (forked) {
    fail(LAMINA_DEVICE_UNAVAILABLE, "CUDA cannot be used in a process forked after it started");
  }
  fail(result == abi::error_out_of_memory ? LAMINA_OUT_OF_MEMORY : LAMINA_DEVICE_ERROR,
       "cuda: cannot ", action, ": ", explain(result), " (error ", result, ")");
}

abi::Context retain_primary_context(int device) {
  const CaptureSafeScope capture_safe;
  abi::Context context = nullptr;
  check(driver().cuDevicePrimaryCtxRetain(&context, device), "open the GPU");
  return context;
}

bool is_capturing(abi::Stream stream) {
  int status = abi::stream_capture_status_none;
  return driver().cuStreamIsCapturing(stream, &status) == abi::success &&
         status != abi::stream_capture_status_none;
}

ContextScope::ContextScope(abi::Context context) {
  abi::Context current = nullptr;
  driver().cuCtxGetCurrent(&current);
  pushed_ = current != context && driver().cuCtxPushCurrent_v2(context) == abi::success;
}

ContextScope::~ContextScope() {
  abi::Context popped = nullptr;
  if (pushed_) driver().cuCtxPopCurrent_v2(&popped);
}

}  // namespace lamina::cuda
