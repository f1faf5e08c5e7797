// The stand-in driver's modules, and the rules of a launch.
#include <dlfcn.h>
#include <unistd.h>

#include <cstring>
#include <mutex>
#include <set>
#include <utility>

#include "driver/api.hpp"
#include "driver/threads.hpp"
#include "settings.hpp"

namespace lamina::cuda::abi {

struct OpaqueFunction {
  Context context = sim::current_context();
  const sim::Entry* entry = nullptr;  // null unless kernels run
  int dynamic_shared_limit = 48 << 10;
  std::shared_ptr<void> loaded = std::make_shared<char>();  // for graphs to watch
};
struct OpaqueModule {
  // As in a real driver, a module that stays loaded is no leak.
  static inline auto& all = *new std::set<const OpaqueModule*>;
  static inline std::mutex mutex;

  explicit OpaqueModule(void* opened = nullptr) : library(opened) {
    const std::lock_guard lock(mutex);
    all.insert(this);
  }
  OpaqueModule(const OpaqueModule&) = delete;
  OpaqueModule& operator=(const OpaqueModule&) = delete;
  ~OpaqueModule() {
    const std::lock_guard lock(mutex);
    all.erase(this);
  }

  void* library;
  OpaqueFunction function;
};

}  // namespace lamina::cuda::abi

namespace sim {
namespace {

constexpr Result error_invalid_image = 200;
constexpr Result error_launch_failed = 719;

int static_shared_bytes(Function function) {
  const Entry* entry = function->entry;
  // The linker pads the data by up to the alignment of its start.
  return entry == nullptr
             ? 0
             : static_cast<int>(entry->static_shared_end - entry->static_shared_begin) / 32 * 32;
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
  if (function->context != current_context()) return "the kernel is of another context";
  if (launch.blocks == 0 || launch.blocks > INT32_MAX) return "a grid has 1 to 2^31 - 1 blocks";
  if (launch.threads == 0 || launch.threads > 1024) return "a block has 1 to 1,024 threads";
  if (std::cmp_greater(launch.shared_bytes, function->dynamic_shared_limit))
    return "too much shared memory";
  if (launch.cluster_size == 1) return nullptr;
  if (architecture() < 90) return "clusters need compute capability 9.0";
  if (std::cmp_greater(launch.cluster_size, max_cluster()) ||
      launch.blocks % launch.cluster_size != 0) {
    return "the cluster is too large, or does not divide the grid";
  }
  return static_shared_bytes(function) > 0
             ? "clusters are simulated with dynamic shared memory only"
             : nullptr;
}

Launch launch_of(const KernelNode& kernel, unsigned cluster_size) {
  return {kernel.function->entry,      kernel.arguments, kernel.grid[0], kernel.block[0],
          kernel.dynamic_shared_bytes, cluster_size};
}

}  // namespace

KernelWork work_of(const KernelNode& kernel) {
  const Entry* entry = kernel.function->entry;
  std::vector<std::string> values;
  for (size_t i = 0; entry != nullptr && entry->argument_bytes[i] > 0; ++i) {
    values.emplace_back(static_cast<const char*>(kernel.arguments[i]), entry->argument_bytes[i]);
  }
  return [=, loaded = std::weak_ptr(kernel.function->loaded)](unsigned cluster_size) mutable {
    if (loaded.expired()) return refuse("the kernel was unloaded", error_launch_failed);
    Launch launch = launch_of(kernel, cluster_size);
    if (const char* rule = broken_rule(launch, kernel.function)) return refuse(rule);
    std::vector<void*> arguments;
    arguments.reserve(values.size());
    for (std::string& value : values) arguments.push_back(value.data());
    launch.arguments = arguments.data();
    const std::string failure = launch.entry != nullptr ? run(launch) : "";
    return failure.empty() ? success : refuse(failure, error_launch_failed);
  };
}

// For tests: the real driver has no such call.
extern "C" [[gnu::visibility("default")]] int lamina_sim_loaded_kernels() {
  const std::lock_guard lock(OpaqueModule::mutex);
  return static_cast<int>(OpaqueModule::all.size());
}

Result cuModuleLoadData(Module* module, const void* image) {
  return outside_captures([&] {
    if (!runs_kernels()) return answer(module, new OpaqueModule);
    ImageHeader header;
    std::memcpy(&header, image, sizeof header);
    if (header.magic != ImageHeader::signature) {
      return refuse("the kernel comes from another NVRTC than the stand-in", error_invalid_image);
    }
    void* library = open_library(header, static_cast<const char*>(image));
    if (library != nullptr) return answer(module, new OpaqueModule(library));
    const char* reason = dlerror();
    return refuse(reason != nullptr ? reason : "cannot write the kernel", error_invalid_image);
  });
}

Result cuModuleUnload(Module module) {
  return outside_captures([&] {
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

Result cuOccupancyMaxPotentialClusterSize(int* size, Function /*function*/,
                                          const LaunchConfig* /*config*/) {
  return in_context([&] { return answer(size, max_cluster()); });
}

Result cuLaunchKernelEx(const LaunchConfig* config, Function function, void** arguments,
                        void** /*extra*/) {
  return in_context([&] {
    const KernelNode kernel{function,           {config->grid[0]},
                            {config->block[0]}, config->dynamic_shared_bytes,
                            arguments,          {}};
    unsigned cluster_size = 1;
    for (const LaunchAttribute& attribute :
         std::span(config->attributes, config->attribute_count)) {
      if (attribute.id == launch_attribute_cluster_dimension) {
        cluster_size = attribute.value[0];
      } else if (architecture() < 90 ||
                 (is_capturing(config->stream) && driver_version() < 12030)) {
        return refuse("an early start needs compute capability 9.0, and in a graph CUDA 12.3");
      }
    }
    if (const char* rule = broken_rule(launch_of(kernel, cluster_size), function))
      return refuse(rule);
    return enqueue(config->stream, std::bind_front(work_of(kernel), cluster_size));
  });
}

}  // namespace sim
