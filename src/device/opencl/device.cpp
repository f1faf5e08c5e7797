#include "device/opencl/device.hpp"

#include <bit>

#include "core/error.hpp"
#include "device/opencl/kernel.hpp"
#include "device/opencl/stream.hpp"

namespace lamina::opencl {
namespace {

// OpenCL frees a released buffer only after the work that uses it.
class MemoryBuffer final : public Buffer {
 public:
  explicit MemoryBuffer(Memory memory) : memory_(memory) {}
  Address address() const override { return {memory_.get(), 0}; }

 private:
  std::unique_ptr<_cl_mem, Release<&Api::clReleaseMemObject>> memory_;
};

class PlatformDevice final : public Accelerator {
 public:
  // A device with smaller groups uses the context of the whole one.
  PlatformDevice(const std::string& name, const DeviceInfo& info, PlatformDevice* whole = nullptr)
      : Accelerator(name, info.description, info.capabilities),
        info_(info),
        whole_(whole != nullptr ? *whole : *this) {
    DeviceInfo smaller = info;
    int& items = smaller.capabilities.max_group_size;
    items = static_cast<int>(std::bit_floor(static_cast<unsigned>(items - 1)));
    if (items >= min_group_size && !info.is_nvidia) {
      smaller_ = std::make_unique<PlatformDevice>(name, smaller, &whole_);
    }
  }

  Accelerator* with_smaller_groups() override { return smaller_.get(); }
  void* native_context() override { return context(); }

  std::unique_ptr<Buffer> allocate(int64_t bytes) override {
    if (bytes > info_.max_allocation_bytes) {
      fail(LAMINA_OUT_OF_MEMORY, name(), ": cannot allocate ", bytes,
           " bytes: its largest buffer has ", info_.max_allocation_bytes);
    }
    Status status = success;
    Memory memory = api().clCreateBuffer(context(), memory_read_write, bytes, nullptr, &status);
    if (status == allocation_failure || status == out_of_resources) {
      fail(LAMINA_OUT_OF_MEMORY, name(), ": cannot allocate ", bytes, " bytes");
    }
    check(status, "allocate a buffer");
    return std::make_unique<MemoryBuffer>(memory);
  }

  std::unique_ptr<Stream> create_stream() override {
    return create_queue(whole_, context(), info_.id);
  }
  std::unique_ptr<Stream> wrap_stream(void* native) override {
    return borrow_queue(whole_, context(), static_cast<Queue>(native));
  }

 private:
  std::string compiler_identity() override {
    return concat(info_.driver, " ", info_.build_options);
  }
  std::string compile(const KernelSource& source) override {
    return compile_binary(context(), info_, source);
  }
  std::unique_ptr<Kernel> load(const std::string& binary, const std::string& entry) override {
    return load_binary(context(), info_, binary, entry);
  }

  Context context() {
    if (&whole_ != this) return whole_.context();
    const Api& functions = api();
    const std::lock_guard lock(context_mutex_);
    if (context_ == nullptr) {
      const std::array<intptr_t, 3> properties = {context_platform,
                                                  reinterpret_cast<intptr_t>(info_.platform), 0};
      Status status = success;
      Context created =
          functions.clCreateContext(properties.data(), 1, &info_.id, nullptr, nullptr, &status);
      check(status, "create a context");
      context_ = created;
    }
    return context_;
  }

  DeviceInfo info_;
  PlatformDevice& whole_;
  std::unique_ptr<PlatformDevice> smaller_;
  std::mutex context_mutex_;
  Context context_ = nullptr;
};

}  // namespace

std::unique_ptr<Device> make_device(const std::string& name, const DeviceInfo& info) {
  return std::make_unique<PlatformDevice>(name, info);
}

}  // namespace lamina::opencl
