// Errors and devices.
#pragma once

#include <lamina/lamina.h>

#include <stdexcept>
#include <string>
#include <vector>

// The inline namespace keeps these classes apart from the library's own at link time.
namespace lamina {
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  Error(lamina_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  lamina_status status() const { return status_; }

 private:
  lamina_status status_;
};

inline void check(lamina_status status) {
  if (status != LAMINA_OK) throw Error(status, lamina_last_error());
}

class Device {
 public:
  // LAMINA_DEVICE, or else the best device present.
  Device() { check(lamina_device_get(nullptr, &handle_)); }
  explicit Device(const std::string& name) { check(lamina_device_get(name.c_str(), &handle_)); }
  explicit Device(lamina_device* handle) : handle_(handle) {}

  std::string name() const { return lamina_device_name(handle_); }
  std::string description() const { return lamina_device_description(handle_); }
  lamina_device* handle() const { return handle_; }
  bool operator==(const Device&) const = default;

 private:
  lamina_device* handle_ = nullptr;
};

// Best first.
inline std::vector<Device> devices() {
  size_t count = 0;
  check(lamina_device_list(nullptr, 0, &count));
  std::vector<lamina_device*> handles(count);
  check(lamina_device_list(handles.data(), count, &count));
  return {handles.begin(), handles.end()};
}

inline std::string device_report() {
  const char* report = nullptr;
  check(lamina_device_report(&report));
  return report;
}

}  // namespace v1
}  // namespace lamina
