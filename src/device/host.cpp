#include "device/host.hpp"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "core/error.hpp"

namespace lamina {
namespace {

// Large buffers are faulted in and walked much faster by huge pages. The size is not rounded up,
// so that a sanitizer sees the buffer's true end.
void* allocate_host(int64_t bytes) {
  constexpr int64_t huge_page = 2 << 20;
  const bool large = bytes >= 2 * huge_page;
  void* data = nullptr;
  if (posix_memalign(&data, large ? huge_page : 64, bytes) != 0) return nullptr;
  if (large) madvise(data, bytes, MADV_HUGEPAGE);
  return data;
}

class HostBuffer final : public Buffer {
 public:
  explicit HostBuffer(int64_t bytes) : data_(allocate_host(bytes), free) {
    if (!data_) fail(LAMINA_OUT_OF_MEMORY, "cpu: cannot allocate ", bytes, " bytes");
  }
  Address address() const override { return {data_.get(), 0}; }

 private:
  std::unique_ptr<void, void (*)(void*)> data_;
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
