#include "device/opencl/discover.hpp"

#include <tuple>

#include "core/error.hpp"
#include "device/opencl/device.hpp"

namespace lamina::opencl {
namespace {

// Drivers whose compilers get some kernels wrong. Which ones changes with any edit to the source,
// so no workaround holds.
struct FaultyDriver {
  std::string_view platform;
  std::string_view version;  // how the driver's starts
  std::string_view name;
};

constexpr std::array faulty_drivers = {
    FaultyDriver{"Portable Computing Language", "5.", "PoCL 5"},
    FaultyDriver{"Portable Computing Language", "6.", "PoCL 6"},
    FaultyDriver{"rusticl", "22.", "Mesa's Rusticl 22"},
};

// Loaders and platforms report an empty list as a failure.
template <class Id>
std::vector<Id> list(auto get_ids, auto... subject) {
  uint32_t count = 0;
  if (get_ids(subject..., 0, nullptr, &count) != success || count == 0) return {};
  std::vector<Id> ids(count);
  if (get_ids(subject..., count, ids.data(), nullptr) != success) return {};
  return ids;
}

bool has_extension(DeviceId id, const std::string& name) {
  const std::string names = query_text(api().clGetDeviceInfo, id, device_extensions);
  return concat(" ", names, " ").find(concat(" ", name, " ")) != std::string::npos;
}

bool is_nvidia(DeviceId id) { return has_extension(id, "cl_nv_device_attribute_query"); }

std::string build_options_for(DeviceId id) {
  // Without -w, some drivers count their warnings on standard error.
  std::string options = "-cl-std=CL1.2 -w";
  if (is_nvidia(id)) {
    options += concat(" -DNVIDIA_GENERATION=",
                      query<uint32_t>(api().clGetDeviceInfo, id, device_nvidia_major));
  }
  return options;
}

Capabilities capabilities_of(DeviceId id) {
  const auto get_info = api().clGetDeviceInfo;
  size_t max_items = 0;  // along the first of the device's dimensions
  query_bytes(get_info, id, device_max_item_sizes)
      .copy(reinterpret_cast<char*>(&max_items), sizeof max_items);
  max_items = std::min(max_items, query<size_t>(get_info, id, device_max_group_size));
  const auto type = query<uint64_t>(get_info, id, device_type);
  return {
      .language = Language::opencl,
      // Simulators claim every type.
      .is_gpu = (type & device_type_gpu) != 0 && (type & device_type_cpu) == 0,
      .has_float64 = has_extension(id, "cl_khr_fp64"),
      .compute_units = std::max(1, query<int32_t>(get_info, id, device_compute_units)),
      .max_group_size = static_cast<int>(std::min<size_t>(max_items, 1024)),
      .local_memory_bytes = query<int64_t>(get_info, id, device_local_memory_bytes),
      .cache_bytes = query<int64_t>(get_info, id, device_cache_bytes),
  };
}

// Fails, with the reason, for a device that cannot run the kernels.
DeviceInfo inspect(PlatformId platform, DeviceId id) {
  const auto get_info = api().clGetDeviceInfo;
  const std::string name = query_text(get_info, id, device_name);
  const auto demand = [&](bool condition, const auto&... otherwise) {
    if (!condition) fail(LAMINA_DEVICE_UNAVAILABLE, name, otherwise...);
  };
  const std::string vendor = query_text(api().clGetPlatformInfo, platform, platform_name);
  const std::string driver = query_text(get_info, id, driver_version);
  for (const FaultyDriver& faulty : faulty_drivers) {
    demand(vendor != faulty.platform || !driver.starts_with(faulty.version), " runs on ",
           faulty.name,
           ", which miscompiles kernels and gives wrong results; a later one is needed");
  }
  const std::string version = query_text(get_info, id, device_version);
  demand(version >= "OpenCL 1.2", " has ", version, ", and 1.2 is needed");
  demand(query<uint32_t>(get_info, id, device_available) != 0, " is not available");
  demand(query<uint32_t>(get_info, id, device_has_compiler) != 0, " has no compiler");
  demand(query<uint32_t>(get_info, id, device_little_endian) != 0, " is big-endian");
  demand(query_text(get_info, id, device_profile) != "EMBEDDED_PROFILE" ||
             has_extension(id, "cles_khr_int64"),
         " has no 64-bit integers");
  const Capabilities capabilities = capabilities_of(id);
  demand(capabilities.max_group_size >= min_group_size, " has work-groups of fewer than ",
         min_group_size, " items");
  demand(capabilities.local_memory_bytes >= min_local_memory_bytes, " has less than ",
         min_local_memory_bytes, " bytes of local memory");

  const std::string release = query_text(api().clGetPlatformInfo, platform, platform_version);
  return {
      .platform = platform,
      .id = id,
      .description =
          concat(name, ", ", capabilities.compute_units, " compute units, ",
                 query<int64_t>(get_info, id, device_memory_bytes) >> 20, " MiB (", vendor, ")"),
      .driver = concat(release, " ", name, " ", version, " ", driver),
      .build_options = build_options_for(id),
      .capabilities = capabilities,
      .max_allocation_bytes = query<int64_t>(get_info, id, device_max_allocation),
      .shares_host_memory = query<uint32_t>(get_info, id, device_shares_host_memory) != 0,
      .is_nvidia = is_nvidia(id),
  };
}

Discovery find_devices() {
  const std::vector<PlatformId> platforms = list<PlatformId>(api().clGetPlatformIDs);
  if (platforms.empty()) return {{}, "no platform (the OpenCL loader found no driver)"};

  std::vector<DeviceInfo> usable;
  std::string reasons;
  for (PlatformId platform : platforms) {
    for (DeviceId id : list<DeviceId>(api().clGetDeviceIDs, platform, device_type_all)) {
      try {
        usable.push_back(inspect(platform, id));
      } catch (const Error& error) {
        reasons += concat(reasons.empty() ? "" : "; ", error.what());
      }
    }
  }
  if (usable.empty()) {
    return {
        {},
        concat("no device (", reasons.empty() ? "the OpenCL platforms list none" : reasons, ")")};
  }

  // GPUs first, and of those the ones with memory of their own.
  std::ranges::stable_sort(usable, std::greater{}, [](const DeviceInfo& info) {
    return std::tuple(info.capabilities.is_gpu, !info.shares_host_memory,
                      info.capabilities.compute_units);
  });
  Discovery found{{}, reasons};
  for (const DeviceInfo& info : usable) {
    found.devices.push_back(make_device(concat("opencl:", found.devices.size()), info).release());
  }
  return found;
}

}  // namespace

const Discovery& discover() {
  static const Discovery* const found = [] {
    try {
      return new Discovery(find_devices());
    } catch (const Error& error) {
      return new Discovery{{}, error.what()};
    }
  }();
  return *found;
}

}  // namespace lamina::opencl
