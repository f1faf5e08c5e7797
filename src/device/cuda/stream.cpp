#include "device/cuda/stream.hpp"

#include <thread>

#include "core/error.hpp"
#include "device/cuda/driver.hpp"

namespace lamina::cuda {
namespace {

// Memory that comes and goes in a stream's order. A graph that captures it has its own.
class OrderedMemory {
 public:
  OrderedMemory(abi::Stream stream, int64_t bytes) : stream_(stream) {
    const abi::Result result = driver().cuMemAllocAsync(&pointer_, bytes, stream_);
    if (result != abi::success) fail_with(result, concat("allocate ", bytes, " bytes").c_str());
  }
  ~OrderedMemory() { driver().cuMemFreeAsync(pointer_, stream_); }
  OrderedMemory(const OrderedMemory&) = delete;
  OrderedMemory& operator=(const OrderedMemory&) = delete;

  Address address() const { return {reinterpret_cast<void*>(pointer_), 0}; }

 private:
  CaptureSafeScope capture_safe_;
  abi::Stream stream_;
  abi::Pointer pointer_ = 0;
};

class GpuStream final : public Stream {
 public:
  GpuStream(Device& device, abi::Context context, abi::Stream borrowed)
      : Stream(device), context_(context), handle_(borrowed) {}
  GpuStream(Device& device, abi::Context context)
      : Stream(device), context_(context), owned_(true) {
    const ContextScope scope(context_);
    check(driver().cuStreamCreate(&handle_, abi::stream_non_blocking), "create a stream");
  }
  ~GpuStream() override {
    if (!owned_) return;
    const ContextScope scope(context_);
    driver().cuStreamDestroy_v2(handle_);
  }

  void* native() const override { return handle_; }

  void upload_async(Address destination, const void* source, int64_t bytes) override {
    const ContextScope scope(context_);
    const CaptureSafeScope capture_safe;
    check(driver().cuMemcpyHtoDAsync_v2(device_pointer(destination), source, bytes, handle_),
          "upload");
  }

  void download_async(void* destination, Address source, int64_t bytes) override {
    const ContextScope scope(context_);
    const CaptureSafeScope capture_safe;
    check(driver().cuMemcpyDtoHAsync_v2(destination, device_pointer(source), bytes, handle_),
          "download");
  }

  void synchronize() override {
    const ContextScope scope(context_);
    const CaptureSafeScope capture_safe;
    check(driver().cuStreamSynchronize(handle_), "finish the stream's work");
  }

  void wait_for(Stream& other) override {
    const ContextScope scope(context_);
    abi::Event event = nullptr;
    check(driver().cuEventCreate(&event, abi::event_disable_timing), "create an event");
    const std::unique_ptr<abi::OpaqueEvent, abi::Result (*)(abi::Event)> owner(
        event, driver().cuEventDestroy_v2);
    check(driver().cuEventRecord(event, handle_of(other)), "mark the other stream");
    check(driver().cuStreamWaitEvent(handle_, event, 0), "wait for the other stream");
  }

  bool is_capturing() const override {
    const ContextScope scope(context_);
    return cuda::is_capturing(handle_);
  }

  void run(const Executor& executor, Call call, int64_t scratch_bytes) override {
    const ContextScope scope(context_);
    if (scratch_bytes == 0 || follows_earlier_work())
      return Stream::run(executor, call, scratch_bytes);
    const OrderedMemory scratch(handle_, scratch_bytes);
    call.workspace = scratch.address();
    executor(*this, call);
  }

 private:
  // Only then can the work reuse the scratch. A graph runs when and where it is replayed, and the
  // per-thread handle means another stream in each thread.
  bool follows_earlier_work() const {
    const bool per_thread = reinterpret_cast<uintptr_t>(handle_) == abi::stream_per_thread;
    return !cuda::is_capturing(handle_) && (!per_thread || std::this_thread::get_id() == maker_);
  }

  abi::Context context_;
  abi::Stream handle_ = nullptr;
  bool owned_ = false;
  std::thread::id maker_ = std::this_thread::get_id();
};

int device_of(abi::Context context) {
  const ContextScope scope(context);
  int device = 0;
  check(driver().cuCtxGetDevice(&device), "find a stream's GPU");
  return device;
}

}  // namespace

std::unique_ptr<Stream> create_stream(Device& device, abi::Context context) {
  return std::make_unique<GpuStream>(device, context);
}

std::unique_ptr<Stream> borrow_stream(Device& device, abi::Context context, abi::Stream handle) {
  const ContextScope scope(context);
  abi::Context own = nullptr;
  check(driver().cuStreamGetCtx(handle, &own), "inspect the stream");
  // A green context, which is a part of the primary one, has a handle of its own.
  require(own == context || device_of(own) == device_of(context),
          "native: the stream belongs to another GPU than ", device.name());
  return std::make_unique<GpuStream>(device, context, handle);
}

}  // namespace lamina::cuda
