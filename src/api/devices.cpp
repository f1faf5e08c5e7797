// Finding devices by name or by rank.
#include <charconv>

#include "api/boundary.hpp"
#include "core/environment.hpp"
#include "cpu/processor.hpp"
#include "device/accelerator.hpp"
#include "device/cuda/discover.hpp"
#include "device/host.hpp"
#include "device/opencl/discover.hpp"

namespace lamina::api {
namespace {

struct Backend {
  std::string_view name;
  const Discovery& (*discover)();
};

constexpr std::array backends = {Backend{"cuda", cuda::discover},
                                 Backend{"opencl", opencl::discover}};

Device& host() {
  static Device* const device = make_host_device(cpu::describe_processor()).release();
  return *device;
}

// GPUs come before the host, and the host before OpenCL on the same processor.
std::vector<Device*> ranked_devices() {
  std::vector<Device*> devices{&host()};
  for (const Backend& backend : backends) {
    const std::vector<Device*>& found = backend.discover().devices;
    devices.insert(devices.end(), found.begin(), found.end());
  }
  std::stable_partition(devices.begin(), devices.end(), [](Device* device) {
    return device->accelerator() != nullptr && device->accelerator()->capabilities().is_gpu;
  });
  return devices;
}

Device& named_device(std::string_view name, const char* argument) {
  if (name == "cpu") return host();
  const size_t colon = name.find(':');
  const std::string_view digits = colon == std::string_view::npos ? "0" : name.substr(colon + 1);
  size_t index = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), index);
  const auto* backend = std::ranges::find(backends, name.substr(0, colon), &Backend::name);
  require(backend != backends.end() && error == std::errc{} && end == digits.end(), argument, ": '",
          name, "' is not cpu, cuda, cuda:N, opencl or opencl:N");

  const Discovery& found = backend->discover();
  if (index < found.devices.size()) return *found.devices[index];
  std::string why = found.absence;
  if (!found.devices.empty()) {
    why = concat("the last one is ", found.devices.back()->name(), why.empty() ? "" : "; ", why);
  }
  fail(LAMINA_DEVICE_UNAVAILABLE, argument, ": ", name, " is absent: ", why);
}

Device& default_device() {
  const std::string name = environment("LAMINA_DEVICE");
  if (!name.empty()) return named_device(name, "LAMINA_DEVICE");
  const std::vector<Device*>& gpus = cuda::discover().devices;
  return gpus.empty() ? *ranked_devices().front() : *gpus.front();
}

std::string write_report() {
  std::string report;
  const auto add_line = [&](std::string name, const std::string& text) {
    name.resize(std::max<size_t>(name.size() + 1, 10), ' ');
    report += name + text + "\n";
  };
  for (const Device* device : ranked_devices()) add_line(device->name(), device->description());
  for (const Backend& backend : backends) {
    const Discovery& found = backend.discover();
    if (found.absence.empty()) continue;
    add_line(std::string(backend.name),
             (found.devices.empty() ? "off: " : "left out: ") + found.absence);
  }
  return report;
}

}  // namespace
}  // namespace lamina::api

using namespace lamina;
using namespace lamina::api;

lamina_status lamina_device_get(const char* name, lamina_device** device) {
  return guarded([&] {
    non_null(device, "device");
    *device = name == nullptr ? &default_device() : &named_device(name, "device");
  });
}

lamina_status lamina_device_list(lamina_device** devices, size_t capacity, size_t* count) {
  return guarded([&] {
    non_null(count, "count");
    if (capacity > 0) non_null(devices, "devices");
    const std::vector<Device*> ranked = ranked_devices();
    std::copy_n(ranked.begin(), std::min(capacity, ranked.size()), devices);
    *count = ranked.size();
  });
}

lamina_status lamina_device_report(const char** report) {
  return guarded([&] {
    static const std::string* const text = new std::string(write_report());
    non_null(report, "report") = text->c_str();
  });
}

const char* lamina_device_name(const lamina_device* device) {
  return device != nullptr ? static_cast<const Device*>(device)->name().c_str() : "";
}

const char* lamina_device_description(const lamina_device* device) {
  return device != nullptr ? static_cast<const Device*>(device)->description().c_str() : "";
}

lamina_status lamina_device_native(lamina_device* device, void** context) {
  return guarded(
      [&] { non_null(context, "context") = unwrap<Device>(device, "device").native_context(); });
}
