// The stand-in driver's GPUs, their contexts and their memory.
#include <array>
#include <mutex>

#include "driver/api.hpp"
#include "driver/memory.hpp"
#include "settings.hpp"

struct lamina::cuda::abi::OpaqueContext {};

namespace sim {
namespace {

constexpr size_t memory_bytes = size_t{80} << 30;

std::mutex gpu_mutex;
std::array<OpaqueContext, 8> primary_contexts;
thread_local std::array<Context, 16> context_stack;
thread_local size_t context_depth = 0;
thread_local std::array<char, 2200> last_reason;

}  // namespace

Result refuse(const std::string& reason, Result code) {
  std::snprintf(last_reason.data(), last_reason.size(), "simulator: %s", reason.c_str());
  return code;
}

Context current_context() { return context_depth > 0 ? context_stack[context_depth - 1] : nullptr; }

int shared_bytes_limit() {
  switch (architecture()) {
    case 70:
      return 96 << 10;
    case 75:
      return 64 << 10;
    case 80:
      return 163 << 10;
    case 90:
    case 100:
      return 227 << 10;
    default:
      return 99 << 10;
  }
}

Result in_context(const Work& body) {
  if (current_context() == nullptr) return refuse("no context is current", error_invalid_context);
  const std::lock_guard lock(gpu_mutex);
  return body();
}

Result cuInit(unsigned /*flags*/) { return multiprocessors() > 0 ? success : error_no_device; }
Result cuDriverGetVersion(int* version) { return answer(version, driver_version()); }
Result cuGetErrorString(Result /*code*/, const char** text) {
  return answer(text, last_reason.data());
}
Result cuDeviceGetCount(int* count) { return answer(count, gpus()); }
Result cuDeviceGet(int* device, int ordinal) { return answer(device, ordinal); }
Result cuDeviceTotalMem_v2(size_t* bytes, int /*device*/) { return answer(bytes, memory_bytes); }

Result cuDeviceGetName(char* name, int capacity, int /*device*/) {
  std::snprintf(name, capacity, "Simulated GPU%s", runs_kernels() ? "" : " that skips launches");
  return success;
}

Result cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  switch (attribute) {
    case device_attribute_max_threads_per_block:
      return answer(value, 1024);
    case device_attribute_multiprocessor_count:
      return answer(value, multiprocessors());
    case device_attribute_l2_cache_size:
      return answer(value, 50 << 20);
    case device_attribute_compute_capability_major:
      return answer(value, architecture() / 10);
    case device_attribute_compute_capability_minor:
      return answer(value, architecture() % 10);
    case device_attribute_max_shared_memory_per_block_optin:
      return answer(value, shared_bytes_limit());
    default:
      return refuse("no such attribute");
  }
}

// ---- Contexts

Result cuDevicePrimaryCtxRetain(Context* context, int device) {
  return answer(context, &primary_contexts.at(device));
}
Result cuCtxGetCurrent(Context* context) { return answer(context, current_context()); }

Result cuCtxGetDevice(int* device) {
  return in_context([&] { return answer(device, current_context() - primary_contexts.data()); });
}

Result cuCtxPushCurrent_v2(Context context) {
  if (context == nullptr) return refuse("no such context", error_invalid_context);
  return answer(&context_stack.at(context_depth++), context);
}

Result cuCtxPopCurrent_v2(Context* context) {
  return in_context([&] { return answer(context, context_stack[--context_depth]); });
}

// ---- Memory

Result cuMemAlloc_v2(Pointer* pointer, size_t bytes) {
  return outside_captures([&] {
    try {
      if (bytes > memory_bytes) throw std::bad_alloc();
      return answer(pointer, reinterpret_cast<Pointer>(allocate(bytes)));
    } catch (const std::bad_alloc&) {
      return refuse("out of memory", error_out_of_memory);
    }
  });
}

Result cuMemFree_v2(Pointer pointer) {
  return outside_captures([&] {
    return release(reinterpret_cast<void*>(pointer)) ? success : refuse("not allocated");
  });
}

}  // namespace sim
