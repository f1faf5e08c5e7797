#include "device/cuda/device.hpp"

#include <atomic>

#include "device/cuda/compiler.hpp"
#include "device/cuda/driver.hpp"
#include "device/cuda/graph.hpp"
#include "device/cuda/kernel.hpp"
#include "device/cuda/stream.hpp"

namespace lamina::cuda {
namespace {

class GpuBuffer final : public Buffer {
 public:
  GpuBuffer(abi::Context context, int64_t bytes) : context_(context) {
    const ContextScope scope(context_);
    const CaptureSafeScope capture_safe;
    const abi::Result result = driver().cuMemAlloc_v2(&pointer_, bytes);
    if (result != abi::success) fail_with(result, concat("allocate ", bytes, " bytes").c_str());
  }
  // The driver waits for queued work before it unmaps the memory.
  ~GpuBuffer() override {
    const ContextScope scope(context_);
    const CaptureSafeScope capture_safe;
    driver().cuMemFree_v2(pointer_);
  }
  Address address() const override { return {reinterpret_cast<void*>(pointer_), 0}; }

 private:
  abi::Context context_;
  abi::Pointer pointer_ = 0;
};

class Gpu final : public Accelerator {
 public:
  Gpu(std::string name, std::string description, const Capabilities& capabilities, int handle,
      Compiler compiler)
      : Accelerator(std::move(name), std::move(description), with_clusters(capabilities, *this)),
        handle_(handle),
        compiler_(std::move(compiler)) {}

  void* native_context() override { return context(); }
  std::unique_ptr<Buffer> allocate(int64_t bytes) override {
    return std::make_unique<GpuBuffer>(context(), bytes);
  }
  std::unique_ptr<Stream> create_stream() override { return cuda::create_stream(*this, context()); }
  std::unique_ptr<Stream> wrap_stream(void* native) override {
    return borrow_stream(*this, context(), static_cast<abi::Stream>(native));
  }
  std::unique_ptr<Graph> make_graph(std::span<const GraphTask> tasks) override {
    return cuda::make_graph(*this, context(), tasks);
  }

 private:
  std::string compiler_identity() override { return compiler_.identity(); }
  std::string compile(const KernelSource& source) override { return compiler_.compile(source); }
  std::unique_ptr<Kernel> load(const std::string& binary, const std::string& entry) override {
    return std::make_unique<GpuKernel>(context(), binary, entry,
                                       static_cast<int>(capabilities().local_memory_bytes));
  }

  static Capabilities with_clusters(Capabilities capabilities, Gpu& gpu) {
    if (capabilities.compute_capability >= 90) {
      capabilities.max_cluster_size = [&gpu] { return gpu.max_cluster_size(); };
    }
    return capabilities;
  }

  // A slice of a GPU may hold smaller clusters than the whole. The driver tells only of a kernel.
  int max_cluster_size() {
    if (max_cluster_size_ == 0) {
      const auto empty = kernel({"empty", "extern \"C\" __global__ void empty() {}"});
      max_cluster_size_ = static_cast<const GpuKernel&>(*empty).max_cluster_size();
    }
    return max_cluster_size_;
  }

  // Threads that race here retain the same context twice, which is harmless.
  abi::Context context() {
    if (context_ == nullptr) context_ = retain_primary_context(handle_);
    return context_;
  }

  int handle_;
  Compiler compiler_;
  std::atomic<abi::Context> context_ = nullptr;
  std::atomic<int> max_cluster_size_ = 0;
};

Capabilities read_capabilities(int handle) {
  const auto attribute = [&](int which) {
    int value = 0;
    check(driver().cuDeviceGetAttribute(&value, which, handle), "inspect the GPU");
    return value;
  };
  return {.language = Language::cuda,
          .compute_capability = 10 * attribute(abi::device_attribute_compute_capability_major) +
                                attribute(abi::device_attribute_compute_capability_minor),
          .compute_units = attribute(abi::device_attribute_multiprocessor_count),
          .max_group_size = attribute(abi::device_attribute_max_threads_per_block),
          .local_memory_bytes = attribute(abi::device_attribute_max_shared_memory_per_block_optin),
          .cache_bytes = attribute(abi::device_attribute_l2_cache_size)};
}

}  // namespace

std::unique_ptr<Device> make_device(std::string name, int ordinal) {
  int handle = 0;
  std::array<char, 256> model{};
  size_t memory_bytes = 0;
  check(driver().cuDeviceGet(&handle, ordinal), "find the GPU");
  check(driver().cuDeviceGetName(model.data(), model.size() - 1, handle), "name the GPU");
  check(driver().cuDeviceTotalMem_v2(&memory_bytes, handle), "inspect the GPU");
  const Capabilities capabilities = read_capabilities(handle);
  Compiler compiler(capabilities.compute_capability);
  std::string description = concat(
      model.data(), " (sm_", capabilities.compute_capability, ", ", capabilities.compute_units,
      " multiprocessors, ", (memory_bytes + (1 << 29)) >> 30, " GiB, ", compiler.name(), ")");
  return std::make_unique<Gpu>(std::move(name), std::move(description), capabilities, handle,
                               std::move(compiler));
}

}  // namespace lamina::cuda
