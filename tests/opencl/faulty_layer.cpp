// A layer for the OpenCL loader that makes any device behave as some real ones do. The variable
// LAMINA_TEST_FAULT names the behaviour, and may change while the process runs.
#include <CL/cl_layer.h>

#include <cstdlib>
#include <cstring>
#include <optional>
#include <set>
#include <string>

namespace {

const cl_icd_dispatch* below = nullptr;
cl_icd_dispatch ours{};
// Never destroyed, since a program may release buffers while it exits.
auto& unbacked_buffers = *new std::set<cl_mem>;

// As if every kernel had as many registers as a GPU allows.
constexpr size_t small_group = 64;

std::string fault() {
  const char* name = std::getenv("LAMINA_TEST_FAULT");
  return name != nullptr ? name : "";
}

bool has_fault(std::string_view name) { return fault() == name; }

template <class T>
cl_int answer(void* result, T value) {
  if (result != nullptr) *static_cast<T*>(result) = value;
  return CL_SUCCESS;
}

// The fault "PLATFORM/VERSION" gives every device that driver.
struct Driver {
  std::string platform;
  std::string version;
};

std::optional<Driver> pretended_driver() {
  const std::string names = fault();
  const size_t slash = names.find('/');
  if (slash == std::string::npos) return std::nullopt;
  return Driver{names.substr(0, slash), names.substr(slash + 1)};
}

cl_int answer_text(void* result, size_t* used, const std::string& text) {
  if (result != nullptr) std::memcpy(result, text.c_str(), text.size() + 1);
  return answer(used, text.size() + 1);
}

cl_int platform_info(cl_platform_id platform, cl_platform_info name, size_t size, void* result,
                     size_t* used) {
  const std::optional<Driver> driver = pretended_driver();
  if (driver && name == CL_PLATFORM_NAME) return answer_text(result, used, driver->platform);
  return below->clGetPlatformInfo(platform, name, size, result, used);
}

cl_int device_info(cl_device_id device, cl_device_info name, size_t size, void* result,
                   size_t* used) {
  const std::optional<Driver> driver = pretended_driver();
  if (driver && name == CL_DRIVER_VERSION) return answer_text(result, used, driver->version);
  return below->clGetDeviceInfo(device, name, size, result, used);
}

cl_int program_info(cl_program program, cl_program_info name, size_t size, void* result,
                    size_t* used) {
  if (name == CL_PROGRAM_BINARY_SIZES && has_fault("no binaries")) return answer<size_t>(result, 0);
  return below->clGetProgramInfo(program, name, size, result, used);
}

cl_int kernel_info(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name,
                   size_t size, void* result, size_t* used) {
  if (name == CL_KERNEL_WORK_GROUP_SIZE && has_fault("one kernel too large")) {
    unsetenv("LAMINA_TEST_FAULT");
    return answer<size_t>(result, 16);
  }
  if (name == CL_KERNEL_WORK_GROUP_SIZE && has_fault("small groups")) {
    return answer(result, small_group);
  }
  return below->clGetKernelWorkGroupInfo(kernel, device, name, size, result, used);
}

cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint axes, const size_t* offset,
              const size_t* items, const size_t* group, cl_uint waits, const cl_event* awaited,
              cl_event* event) {
  if (has_fault("small groups") && group[0] > small_group) return CL_INVALID_WORK_GROUP_SIZE;
  return below->clEnqueueNDRangeKernel(queue, kernel, axes, offset, items, group, waits, awaited,
                                       event);
}

// Such a buffer is granted, and fails at each use.
cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void* host,
                     cl_int* status) {
  cl_mem buffer = below->clCreateBuffer(context, flags, size, host, status);
  if (has_fault("memory is full")) unbacked_buffers.insert(buffer);
  return buffer;
}

cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void* value) {
  if (size == sizeof(cl_mem) && unbacked_buffers.contains(*static_cast<const cl_mem*>(value))) {
    return CL_MEM_OBJECT_ALLOCATION_FAILURE;
  }
  return below->clSetKernelArg(kernel, index, size, value);
}

cl_int release_buffer(cl_mem buffer) {
  unbacked_buffers.erase(buffer);
  return below->clReleaseMemObject(buffer);
}

}  // namespace

[[gnu::visibility("default")]] cl_int clGetLayerInfo(cl_layer_info param_name, size_t /*size*/,
                                                     void* param_value, size_t* /*used*/) {
  if (param_name != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
  return answer<cl_layer_api_version>(param_value, CL_LAYER_API_VERSION_100);
}

[[gnu::visibility("default")]] cl_int clInitLayer(cl_uint /*entries*/,
                                                  const cl_icd_dispatch* target_dispatch,
                                                  cl_uint* num_entries_ret,
                                                  const cl_icd_dispatch** layer_dispatch_ret) {
  below = target_dispatch;
  ours.clGetPlatformInfo = platform_info;
  ours.clGetDeviceInfo = device_info;
  ours.clEnqueueNDRangeKernel = launch;
  ours.clGetProgramInfo = program_info;
  ours.clGetKernelWorkGroupInfo = kernel_info;
  ours.clCreateBuffer = create_buffer;
  ours.clSetKernelArg = set_argument;
  ours.clReleaseMemObject = release_buffer;
  *num_entries_ret = sizeof ours / sizeof(void*);
  *layer_dispatch_ret = &ours;
  return CL_SUCCESS;
}
