#include "device/host.hpp"

#include <cstring>

#include "core/error.hpp"
#include "core/host_memory.hpp"

namespace lamina {
namespace {

class HostBuffer final : public Buffer {
 public:
  explicit HostBuffer(int64_t bytes) : data_(allocate_host(bytes)) {}
  Address address() const override { return {data_.get(), 0}; }

 private:
  HostMemory data_;
};

class HostStream final : public Stream {
 public:
  using Stream::Stream;
  void* native() const override { return nullptr; }
  void upload_async(Address destination, const void* source, int64_t bytes) override {
    std::memmove(pointer_to(destination), source, bytes);
  }
  void download_async(void* destination, Address source, int64_t bytes) override {
    std::memmove(destination, pointer_to(source), bytes);
  }
  void synchronize() override {}
  void wait_for(Stream& /*other*/) override {}
};

class HostDevice final : public Device {
 public:
  explicit HostDevice(std::string description) : Device("cpu", std::move(description)) {}
  void* native_context() override { return nullptr; }
  std::unique_ptr<Buffer> allocate(int64_t bytes) override {
    return std::make_unique<HostBuffer>(bytes);
  }
  std::unique_ptr<Stream> create_stream() override { return std::make_unique<HostStream>(*this); }
  std::unique_ptr<Stream> wrap_stream(void* native) override {
    require(native == nullptr, "native: the cpu has no native streams");
    return create_stream();
  }
};

}  // namespace

std::unique_ptr<Device> make_host_device(std::string description) {
  return std::make_unique<HostDevice>(std::move(description));
}

}  // namespace lamina
