// The stand-in driver's entry points. All work is done by the time a call returns.
#include "driver/api.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <cstring>
#include <mutex>
#include <utility>

#include "driver/threads.hpp"
#include "settings.hpp"

namespace lamina::cuda::abi {

struct OpaqueContext {};
struct OpaqueStream {};
struct OpaqueEvent {};
struct OpaqueFunction {
  const sim::Entry* entry = nullptr;  // null in compile mode
  int dynamic_shared_limit = 48 << 10;
};
struct OpaqueModule {
  void* library = nullptr;
  OpaqueFunction function;
};

}  // namespace lamina::cuda::abi

namespace sim {
namespace {

constexpr size_t memory_bytes = size_t{80} << 30;
constexpr Result error_invalid_image = 200;
constexpr Result error_invalid_context = 201;
constexpr Result error_launch_failed = 719;

std::mutex gpu_mutex;
OpaqueContext primary_context;
thread_local int context_depth = 0;
thread_local int capture_mode = 0;
thread_local std::array<char, 2200> last_reason;

int shared_bytes_limit() {
  return (architecture() == 80                            ? 163
          : architecture() == 90 || architecture() == 100 ? 227
                                                          : 99)
         << 10;
}

int static_shared_bytes(Function function) {
  const Entry* entry = function->entry;
  // The linker pads the data by up to the alignment of its start.
  return entry == nullptr
             ? 0
             : static_cast<int>(entry->static_shared_end - entry->static_shared_begin) / 32 * 32;
}

template <class Body>
Result in_context(const Body& body) {
  if (!has_context()) return refuse("no context is current", error_invalid_context);
  const std::lock_guard lock(gpu_mutex);
  return body();
}

template <class T, class Value>
Result answer(T* result, const Value& value) {
  *result = value;
  return success;
}

Result copy(void* destination, const void* source, Pointer device_side, size_t bytes) {
  return in_context([&] {
    if (!is_allocated(reinterpret_cast<void*>(device_side), bytes)) {
      return refuse("the copy is outside every allocation");
    }
    std::memcpy(destination, source, bytes);
    return success;
  });
}

void* open_library(const ImageHeader& header, const char* image) {
  std::string path = setting("TMPDIR", "/tmp") + "/lamina-kernel-XXXXXX";
  const int file = mkstemp(path.data());
  const bool written =
      std::cmp_equal(write(file, image + sizeof header, header.bytes), header.bytes);
  void* library = written ? dlopen(path.c_str(), RTLD_NOW) : nullptr;
  close(file);
  unlink(path.c_str());
  return library;
}

const char* broken_rule(const Launch& launch, Function function) {
  if (launch.blocks == 0) return "the grid is empty";
  if (launch.threads == 0 || launch.threads > 1024) return "a block has 1 to 1,024 threads";
  if (std::cmp_greater(launch.shared_bytes, function->dynamic_shared_limit))
    return "too much shared memory";
  if (launch.cluster_size == 1) return nullptr;
  if (architecture() < 90) return "clusters need compute capability 9.0";
  if (launch.cluster_size > 8 || launch.blocks % launch.cluster_size != 0) {
    return "a cluster has at most 8 blocks and divides the grid";
  }
  return static_shared_bytes(function) > 0
             ? "clusters are simulated with dynamic shared memory only"
             : nullptr;
}

}  // namespace

Result refuse(const std::string& reason, Result code) {
  std::snprintf(last_reason.data(), last_reason.size(), "simulator: %s", reason.c_str());
  return code;
}

bool has_context() { return context_depth > 0; }

// ---- The device and its context

Result cuInit(unsigned /*flags*/) { return multiprocessors() > 0 ? success : error_no_device; }
Result cuDriverGetVersion(int* version) { return answer(version, 13000); }
Result cuGetErrorString(Result /*code*/, const char** text) {
  return answer(text, last_reason.data());
}
Result cuDeviceGetCount(int* count) { return answer(count, 1); }
Result cuDeviceGet(int* device, int ordinal) { return answer(device, ordinal); }
Result cuDeviceTotalMem_v2(size_t* bytes, int /*device*/) { return answer(bytes, memory_bytes); }

Result cuDeviceGetName(char* name, int capacity, int /*device*/) {
  std::snprintf(name, capacity, "Simulated GPU%s", compile_only() ? " that skips launches" : "");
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

Result cuDevicePrimaryCtxRetain(Context* context, int /*device*/) {
  return answer(context, &primary_context);
}
Result cuCtxGetCurrent(Context* context) {
  return answer(context, has_context() ? &primary_context : nullptr);
}

Result cuCtxPushCurrent_v2(Context context) {
  if (context != &primary_context) return refuse("no such context", error_invalid_context);
  ++context_depth;
  return success;
}

Result cuCtxPopCurrent_v2(Context* context) {
  return in_context([&] {
    --context_depth;
    return answer(context, &primary_context);
  });
}

// ---- Memory

Result cuMemAlloc_v2(Pointer* pointer, size_t bytes) {
  return in_context([&] {
    try {
      if (bytes > memory_bytes) throw std::bad_alloc();
      return answer(pointer, reinterpret_cast<Pointer>(allocate(bytes)));
    } catch (const std::bad_alloc&) {
      return refuse("out of memory", error_out_of_memory);
    }
  });
}

Result cuMemFree_v2(Pointer pointer) {
  return in_context([&] {
    return release(reinterpret_cast<void*>(pointer)) ? success : refuse("not allocated");
  });
}

Result cuMemcpyHtoDAsync_v2(Pointer destination, const void* source, size_t bytes,
                            Stream /*stream*/) {
  return copy(reinterpret_cast<void*>(destination), source, destination, bytes);
}

Result cuMemcpyDtoHAsync_v2(void* destination, Pointer source, size_t bytes, Stream /*stream*/) {
  return copy(destination, reinterpret_cast<void*>(source), source, bytes);
}

// ---- Streams and events, which have nothing to order

Result cuStreamCreate(Stream* stream, unsigned /*flags*/) {
  return in_context([&] { return answer(stream, new OpaqueStream); });
}
Result cuEventCreate(Event* event, unsigned /*flags*/) {
  return in_context([&] { return answer(event, new OpaqueEvent); });
}
Result cuStreamDestroy_v2(Stream stream) { return delete stream, success; }
Result cuEventDestroy_v2(Event event) { return delete event, success; }
Result cuStreamSynchronize(Stream /*stream*/) { return success; }
Result cuEventRecord(Event /*event*/, Stream /*stream*/) { return success; }
Result cuStreamWaitEvent(Stream /*stream*/, Event /*event*/, unsigned /*flags*/) { return success; }
Result cuStreamIsCapturing(Stream /*stream*/, int* status) {
  return answer(status, stream_capture_status_none);
}
Result cuThreadExchangeStreamCaptureMode(int* mode) {
  return answer(mode, std::exchange(capture_mode, *mode));
}

// ---- Kernels

Result cuModuleLoadData(Module* module, const void* image) {
  return in_context([&] {
    if (compile_only()) return answer(module, new OpaqueModule);
    ImageHeader header;
    std::memcpy(&header, image, sizeof header);
    if (header.magic != ImageHeader::signature) {
      return refuse("the kernel comes from another NVRTC than the stand-in", error_invalid_image);
    }
    void* library = open_library(header, static_cast<const char*>(image));
    if (library != nullptr) return answer(module, new OpaqueModule{library, {}});
    const char* reason = dlerror();
    return refuse(reason != nullptr ? reason : "cannot write the kernel", error_invalid_image);
  });
}

Result cuModuleUnload(Module module) {
  return in_context([&] {
    if (module->library != nullptr) dlclose(module->library);
    delete module;
    return success;
  });
}

Result cuModuleGetFunction(Function* function, Module module, const char* name) {
  if (module->library != nullptr) {
    const std::string symbol = std::string("sim_") + name;
    module->function.entry = static_cast<const Entry*>(dlsym(module->library, symbol.c_str()));
    if (module->function.entry == nullptr) return refuse("no such kernel");
  }
  return answer(function, &module->function);
}

Result cuFuncGetAttribute(int* value, int attribute, Function function) {
  if (attribute != func_attribute_shared_size_bytes) return refuse("no such attribute");
  if (static_shared_bytes(function) > 48 << 10)
    return refuse("over 48 KiB of static shared memory");
  return answer(value, static_shared_bytes(function));
}

Result cuFuncSetAttribute(Function function, int attribute, int value) {
  if (attribute != func_attribute_max_dynamic_shared_size_bytes ||
      value + static_shared_bytes(function) > shared_bytes_limit()) {
    return refuse("no such attribute, or too much shared memory");
  }
  return answer(&function->dynamic_shared_limit, value);
}

Result cuLaunchKernelEx(const LaunchConfig* config, Function function, void** arguments,
                        void** /*extra*/) {
  return in_context([&] {
    Launch launch{function->entry,
                  arguments,
                  config->grid[0],
                  config->block[0],
                  config->dynamic_shared_bytes,
                  1};
    for (const LaunchAttribute& attribute :
         std::span(config->attributes, config->attribute_count)) {
      if (attribute.id == launch_attribute_cluster_dimension)
        launch.cluster_size = attribute.value[0];
    }
    if (const char* rule = broken_rule(launch, function)) return refuse(rule);
    const std::string failure = launch.entry != nullptr ? run(launch) : "";
    return failure.empty() ? success : refuse(failure, error_launch_failed);
  });
}

}  // namespace sim
