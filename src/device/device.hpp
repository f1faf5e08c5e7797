// Memory and streams, as every back end provides them.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/plan.hpp"

// The C handles are the bases of the classes that implement them.
struct lamina_device {};
struct lamina_stream {};
struct lamina_buffer {};

namespace lamina {

class Accelerator;
class Device;

class Buffer : public lamina_buffer {
 public:
  // Queued work that uses the buffer still completes.
  virtual ~Buffer() = default;
  virtual Address address() const = 0;
};

class Stream : public lamina_stream {
 public:
  explicit Stream(Device& device) : device_(device) {}
  virtual ~Stream() = default;

  Device& device() const { return device_; }
  virtual void* native() const = 0;
  // bytes is positive. The host memory is in use until the stream reaches the end of the copy.
  virtual void upload_async(Address destination, const void* source, int64_t bytes) = 0;
  virtual void download_async(void* destination, Address source, int64_t bytes) = 0;
  virtual void synchronize() = 0;
  // other belongs to the same device.
  virtual void wait_for(Stream& other) = 0;
  // Whether work queued now goes into a CUDA graph, which may be replayed at any later time.
  virtual bool is_capturing() const { return false; }

  // Both are done with the host memory when they return.
  void upload(Address destination, const void* source, int64_t bytes) {
    upload_async(destination, source, bytes);
    synchronize();
  }
  void download(void* destination, Address source, int64_t bytes) {
    download_async(destination, source, bytes);
    synchronize();
  }

  // Queues a plan's work. If scratch_bytes is positive, the stream lends the workspace.
  virtual void run(const Executor& executor, Call call, int64_t scratch_bytes);

 private:
  Device& device_;
  std::mutex scratch_mutex_;
  std::unique_ptr<Buffer> scratch_;
  int64_t scratch_bytes_ = 0;
};

// Devices are never destroyed, since their drivers may be gone by the time statics are.
class Device : public lamina_device {
 public:
  Device(std::string name, std::string description)
      : name_(std::move(name)), description_(std::move(description)) {}
  virtual ~Device() = default;

  const std::string& name() const { return name_; }
  const std::string& description() const { return description_; }
  // Null for the host's processor.
  virtual Accelerator* accelerator() { return nullptr; }
  virtual void* native_context() = 0;
  // bytes is positive. The memory is aligned to at least 64 bytes.
  virtual std::unique_ptr<Buffer> allocate(int64_t bytes) = 0;
  virtual std::unique_ptr<Stream> create_stream() = 0;
  virtual std::unique_ptr<Stream> wrap_stream(void* native) = 0;

 private:
  std::string name_;
  std::string description_;
};

// What a back end found when it was started.
struct Discovery {
  std::vector<Device*> devices;  // best first; device i is named "<back end>:i"
  std::string absence;           // why there is none, or why others are left out
};

}  // namespace lamina
