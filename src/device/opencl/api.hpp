// The part of OpenCL 1.2 that Lamina calls, declared here so that building needs no OpenCL headers.
// tests/opencl/declarations_test.cpp holds every line to the real ones.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

// NOLINTBEGIN(bugprone-reserved-identifier): the standard's own names for its handles.
struct _cl_platform_id;
struct _cl_device_id;
struct _cl_context;
struct _cl_command_queue;
struct _cl_mem;
struct _cl_program;
struct _cl_kernel;
struct _cl_event;
// NOLINTEND(bugprone-reserved-identifier)

namespace lamina::opencl {

using PlatformId = _cl_platform_id*;
using DeviceId = _cl_device_id*;
using Context = _cl_context*;
using Queue = _cl_command_queue*;
using Memory = _cl_mem*;
using ProgramId = _cl_program*;
using KernelId = _cl_kernel*;
using Event = _cl_event*;
using Status = int32_t;

// X(our name, the standard's name, value)
#define LAMINA_OPENCL_STATUSES(X)                             \
  X(success, CL_SUCCESS, 0)                                   \
  X(device_not_available, CL_DEVICE_NOT_AVAILABLE, -2)        \
  X(allocation_failure, CL_MEM_OBJECT_ALLOCATION_FAILURE, -4) \
  X(out_of_resources, CL_OUT_OF_RESOURCES, -5)                \
  X(out_of_host_memory, CL_OUT_OF_HOST_MEMORY, -6)            \
  X(build_program_failure, CL_BUILD_PROGRAM_FAILURE, -11)     \
  X(invalid_value, CL_INVALID_VALUE, -30)                     \
  X(invalid_context, CL_INVALID_CONTEXT, -34)                 \
  X(invalid_command_queue, CL_INVALID_COMMAND_QUEUE, -36)     \
  X(invalid_memory_object, CL_INVALID_MEM_OBJECT, -38)        \
  X(invalid_binary, CL_INVALID_BINARY, -42)                   \
  X(invalid_kernel_name, CL_INVALID_KERNEL_NAME, -46)         \
  X(invalid_argument_index, CL_INVALID_ARG_INDEX, -49)        \
  X(invalid_argument_size, CL_INVALID_ARG_SIZE, -51)          \
  X(invalid_kernel_arguments, CL_INVALID_KERNEL_ARGS, -52)    \
  X(invalid_work_group_size, CL_INVALID_WORK_GROUP_SIZE, -54) \
  X(invalid_buffer_size, CL_INVALID_BUFFER_SIZE, -61)         \
  X(invalid_global_work_size, CL_INVALID_GLOBAL_WORK_SIZE, -63)

#define LAMINA_OPENCL_CONSTANTS(X)                                      \
  X(platform_name, CL_PLATFORM_NAME, 0x0902)                            \
  X(platform_version, CL_PLATFORM_VERSION, 0x0901)                      \
  X(device_type_cpu, CL_DEVICE_TYPE_CPU, 2)                             \
  X(device_type_gpu, CL_DEVICE_TYPE_GPU, 4)                             \
  X(device_type_all, CL_DEVICE_TYPE_ALL, 0xffffffff)                    \
  X(device_type, CL_DEVICE_TYPE, 0x1000)                                \
  X(device_compute_units, CL_DEVICE_MAX_COMPUTE_UNITS, 0x1002)          \
  X(device_max_group_size, CL_DEVICE_MAX_WORK_GROUP_SIZE, 0x1004)       \
  X(device_max_item_sizes, CL_DEVICE_MAX_WORK_ITEM_SIZES, 0x1005)       \
  X(device_max_allocation, CL_DEVICE_MAX_MEM_ALLOC_SIZE, 0x1010)        \
  X(device_cache_bytes, CL_DEVICE_GLOBAL_MEM_CACHE_SIZE, 0x101e)        \
  X(device_memory_bytes, CL_DEVICE_GLOBAL_MEM_SIZE, 0x101f)             \
  X(device_local_memory_bytes, CL_DEVICE_LOCAL_MEM_SIZE, 0x1023)        \
  X(device_little_endian, CL_DEVICE_ENDIAN_LITTLE, 0x1026)              \
  X(device_available, CL_DEVICE_AVAILABLE, 0x1027)                      \
  X(device_has_compiler, CL_DEVICE_COMPILER_AVAILABLE, 0x1028)          \
  X(device_name, CL_DEVICE_NAME, 0x102b)                                \
  X(driver_version, CL_DRIVER_VERSION, 0x102d)                          \
  X(device_profile, CL_DEVICE_PROFILE, 0x102e)                          \
  X(device_version, CL_DEVICE_VERSION, 0x102f)                          \
  X(device_extensions, CL_DEVICE_EXTENSIONS, 0x1030)                    \
  X(device_shares_host_memory, CL_DEVICE_HOST_UNIFIED_MEMORY, 0x1035)   \
  X(device_nvidia_major, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV, 0x4000) \
  X(context_platform, CL_CONTEXT_PLATFORM, 0x1084)                      \
  X(queue_context, CL_QUEUE_CONTEXT, 0x1090)                            \
  X(queue_properties, CL_QUEUE_PROPERTIES, 0x1093)                      \
  X(queue_out_of_order, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 1)      \
  X(memory_read_write, CL_MEM_READ_WRITE, 1)                            \
  X(memory_bytes, CL_MEM_SIZE, 0x1102)                                  \
  X(program_binary_sizes, CL_PROGRAM_BINARY_SIZES, 0x1165)              \
  X(program_binaries, CL_PROGRAM_BINARIES, 0x1166)                      \
  X(program_build_log, CL_PROGRAM_BUILD_LOG, 0x1183)                    \
  X(kernel_max_group_size, CL_KERNEL_WORK_GROUP_SIZE, 0x11b0)           \
  X(kernel_group_sizes, CL_KERNEL_COMPILE_WORK_GROUP_SIZE, 0x11b1)      \
  X(kernel_local_memory_bytes, CL_KERNEL_LOCAL_MEM_SIZE, 0x11b2)        \
  X(non_blocking, CL_FALSE, 0)

// X(name, result, parameters...)
#define LAMINA_OPENCL_FUNCTIONS(X)                                                                 \
  X(clGetPlatformIDs, Status, uint32_t, PlatformId*, uint32_t*)                                    \
  X(clGetPlatformInfo, Status, PlatformId, uint32_t, size_t, void*, size_t*)                       \
  X(clGetDeviceIDs, Status, PlatformId, uint64_t, uint32_t, DeviceId*, uint32_t*)                  \
  X(clGetDeviceInfo, Status, DeviceId, uint32_t, size_t, void*, size_t*)                           \
  X(clCreateContext, Context, const intptr_t*, uint32_t, const DeviceId*,                          \
    void (*)(const char*, const void*, size_t, void*), void*, Status*)                             \
  X(clCreateCommandQueue, Queue, Context, DeviceId, uint64_t, Status*)                             \
  X(clGetCommandQueueInfo, Status, Queue, uint32_t, size_t, void*, size_t*)                        \
  X(clRetainCommandQueue, Status, Queue)                                                           \
  X(clReleaseCommandQueue, Status, Queue)                                                          \
  X(clFlush, Status, Queue)                                                                        \
  X(clFinish, Status, Queue)                                                                       \
  X(clEnqueueMarkerWithWaitList, Status, Queue, uint32_t, const Event*, Event*)                    \
  X(clEnqueueBarrierWithWaitList, Status, Queue, uint32_t, const Event*, Event*)                   \
  X(clReleaseEvent, Status, Event)                                                                 \
  X(clCreateBuffer, Memory, Context, uint64_t, size_t, void*, Status*)                             \
  X(clGetMemObjectInfo, Status, Memory, uint32_t, size_t, void*, size_t*)                          \
  X(clReleaseMemObject, Status, Memory)                                                            \
  X(clEnqueueReadBuffer, Status, Queue, Memory, uint32_t, size_t, size_t, void*, uint32_t,         \
    const Event*, Event*)                                                                          \
  X(clEnqueueWriteBuffer, Status, Queue, Memory, uint32_t, size_t, size_t, const void*, uint32_t,  \
    const Event*, Event*)                                                                          \
  X(clCreateProgramWithSource, ProgramId, Context, uint32_t, const char**, const size_t*, Status*) \
  X(clCreateProgramWithBinary, ProgramId, Context, uint32_t, const DeviceId*, const size_t*,       \
    const unsigned char**, Status*, Status*)                                                       \
  X(clBuildProgram, Status, ProgramId, uint32_t, const DeviceId*, const char*,                     \
    void (*)(ProgramId, void*), void*)                                                             \
  X(clGetProgramInfo, Status, ProgramId, uint32_t, size_t, void*, size_t*)                         \
  X(clGetProgramBuildInfo, Status, ProgramId, DeviceId, uint32_t, size_t, void*, size_t*)          \
  X(clReleaseProgram, Status, ProgramId)                                                           \
  X(clCreateKernel, KernelId, ProgramId, const char*, Status*)                                     \
  X(clGetKernelWorkGroupInfo, Status, KernelId, DeviceId, uint32_t, size_t, void*, size_t*)        \
  X(clSetKernelArg, Status, KernelId, uint32_t, size_t, const void*)                               \
  X(clEnqueueNDRangeKernel, Status, Queue, KernelId, uint32_t, const size_t*, const size_t*,       \
    const size_t*, uint32_t, const Event*, Event*)                                                 \
  X(clReleaseKernel, Status, KernelId)

#define LAMINA_DECLARE(name, standard_name, value) inline constexpr auto name = value;
LAMINA_OPENCL_STATUSES(LAMINA_DECLARE)
LAMINA_OPENCL_CONSTANTS(LAMINA_DECLARE)
#undef LAMINA_DECLARE

struct Api {
#define LAMINA_DECLARE(name, Result, ...) Result (*name)(__VA_ARGS__);
  LAMINA_OPENCL_FUNCTIONS(LAMINA_DECLARE)
#undef LAMINA_DECLARE
};

// Opens the loader on the first call. Fails with LAMINA_DEVICE_UNAVAILABLE when there is none, and
// in a child forked after that call, where the drivers' threads are gone and a wait would not end.
const Api& api();
bool is_forked_child();

// Fails unless status is success. action completes "OpenCL failed to ...".
void check(Status status, const char* action);

// The deleter of a std::unique_ptr that holds one reference to an OpenCL object.
template <auto release>
struct Release {
  void operator()(auto* handle) const {
    if (!is_forked_child()) (api().*release)(handle);
  }
};

// Both call one of the clGet...Info functions, whose last three parameters they supply.
template <class T>
T query(auto get_info, auto... subject) {
  T value{};
  // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be a handle.
  check(get_info(subject..., sizeof(T), &value, nullptr), "answer a query");
  return value;
}

std::string query_bytes(auto get_info, auto... subject) {
  size_t size = 0;
  check(get_info(subject..., 0, nullptr, &size), "answer a query");
  std::string bytes(size, '\0');
  check(get_info(subject..., size, bytes.data(), nullptr), "answer a query");
  return bytes;
}

std::string query_text(auto get_info, auto... subject) {
  const std::string text = query_bytes(get_info, subject...);
  return text.substr(0, text.find_last_not_of(std::string_view(" \n\0", 3)) + 1);
}

}  // namespace lamina::opencl
