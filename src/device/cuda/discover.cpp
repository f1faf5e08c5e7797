#include "device/cuda/discover.hpp"

#include "core/environment.hpp"
#include "core/error.hpp"
#include "device/cuda/device.hpp"
#include "device/cuda/driver.hpp"

namespace lamina::cuda {
namespace {

int count_gpus() {
  int count = 0;
  abi::Result result = driver().cuInit(0);
  if (result == abi::success) result = driver().cuDeviceGetCount(&count);
  if (result != abi::success && result != abi::error_no_device) {
    fail(LAMINA_DEVICE_UNAVAILABLE, "the CUDA driver does not start (", explain(result), ")");
  }
  if (count == 0) fail(LAMINA_DEVICE_UNAVAILABLE, "no GPU (the CUDA driver sees none)");
  return count;
}

Discovery find_gpus() {
  Discovery found;
  try {
    // cuda:N is always CUDA's device N, so the list ends at the first GPU that cannot be used.
    for (int ordinal = 0, count = count_gpus(); ordinal < count; ++ordinal) {
      found.devices.push_back(make_device(concat("cuda:", ordinal), ordinal).release());
    }
  } catch (const Error& error) {
    found.absence = error.what();
    log_line(concat("cuda:", found.devices.size(), " is absent: ", found.absence));
  }
  return found;
}

}  // namespace

const Discovery& discover() {
  static const Discovery* const found = new Discovery(find_gpus());
  return *found;
}

}  // namespace lamina::cuda
