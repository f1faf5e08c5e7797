// A device that runs kernels compiled from source at run time.
#pragma once

#include <array>
#include <initializer_list>
#include <type_traits>

#include "core/error.hpp"
#include "core/lru_cache.hpp"
#include "device/device.hpp"

namespace lamina {

enum class Language { cuda, opencl };

struct Capabilities {
  Language language = Language::opencl;
  int compute_capability = 0;  // 90 for sm_90; 0 under OpenCL
  bool is_gpu = true;
  bool has_float64 = true;
  int compute_units = 1;
  int max_group_size = 64;
  // The most that one work-group can have. Under CUDA, more than 48 KiB must be dynamic.
  int64_t local_memory_bytes = 0;
  int64_t cache_bytes = 0;
  // Of groups of any size. It is a function because asking starts the device.
  std::function<int()> max_cluster_size = [] { return 1; };

  bool has_graphs() const { return language == Language::cuda; }     // see Accelerator::make_graph
  bool can_start_early() const { return compute_capability >= 90; }  // see Grid
};

struct KernelSource {
  std::string entry;
  std::string text;  // complete: nothing is left to include
};

// One kernel parameter. It refers to its value, so build it in the launch expression.
struct KernelArgument {
  // One pointer parameter under CUDA; a buffer and then a 64-bit byte offset under OpenCL.
  KernelArgument(const Address& address) : address(&address) {}
  template <class T>
  requires std::is_trivially_copyable_v<T> KernelArgument(const T& value)
      : value(&value), size(sizeof value) {}
  KernelArgument(const void* value, size_t size) : value(value), size(size) {}

  const Address* address = nullptr;
  const void* value = nullptr;
  size_t size = 0;
};

// Grids have one dimension, the only one that CUDA lets past 65,535.
struct Grid {
  int64_t groups = 1;
  int group_size = 1;
  // The rest is CUDA's alone.
  int dynamic_shared_bytes = 0;
  int cluster_size = 1;
  // From Hopper on, the kernel may start while the one before it still runs, which hides the cost
  // of its launch. It must call await_earlier_kernels() before it touches global memory.
  bool starts_early = false;
};

// A compiled kernel that needs more than the device has, which no plan can foresee.
struct KernelTooLarge : Error {
  explicit KernelTooLarge(const std::string& message, int max_group_size = 0)
      : Error(LAMINA_UNSUPPORTED, message), max_group_size(max_group_size) {}

  int max_group_size;  // of this kernel, if its groups are what is too large
};

class Kernel {
 public:
  virtual ~Kernel() = default;

  // Safe from several threads at once.
  virtual void launch(Stream& stream, const Grid& grid,
                      std::span<const KernelArgument> arguments) const = 0;
  void operator()(Stream& stream, const Grid& grid,
                  std::initializer_list<KernelArgument> arguments) const {
    launch(stream, grid, {arguments.begin(), arguments.size()});
  }
};

// Work that is prepared once, on fixed addresses, and then queued in one launch. It must not
// outlive its kernels.
class Graph {
 public:
  virtual ~Graph() = default;
  // Safe from several threads at once.
  virtual void launch(Stream& stream) const = 0;
};

struct GraphTask {
  std::function<void(Stream&)> queue;
  std::vector<size_t> after;  // the earlier tasks that it waits for; it may overlap the others
};

class Accelerator : public Device {
 public:
  Accelerator(std::string name, std::string description, const Capabilities& capabilities)
      : Device(std::move(name), std::move(description)), capabilities_(capabilities) {}

  Accelerator* accelerator() final { return this; }
  const Capabilities& capabilities() const { return capabilities_; }

  // The same device with a lower max_group_size, for planning anew when a kernel's own limit proves
  // lower than the device's. Null if that cannot happen, or no smaller groups are supported.
  virtual Accelerator* with_smaller_groups() { return nullptr; }

  // Runs nothing. Fails if a task does anything but launch kernels, or the device has no graphs.
  virtual std::unique_ptr<Graph> make_graph(std::span<const GraphTask> tasks);

  // From memory, else from the disk cache, else from the compiler. It may throw KernelTooLarge.
  std::shared_ptr<const Kernel> kernel(const KernelSource& source);

 protected:
  // Everything but the source that a binary depends on: compiler version, target and options.
  virtual std::string compiler_identity() = 0;
  virtual std::string compile(const KernelSource& source) = 0;
  // Throws when the driver refuses the binary.
  virtual std::unique_ptr<Kernel> load(const std::string& binary, const std::string& entry) = 0;

 private:
  static constexpr size_t max_loaded_kernels = 512;

  Capabilities capabilities_;
  LruCache<const Kernel> kernels_{max_loaded_kernels};
  LruCache<std::mutex> turns_{max_loaded_kernels};  // by the hash of a kernel's key
};

}  // namespace lamina
