// The part of the CUDA driver's and NVRTC's binary interfaces that Lamina uses, so that building
// needs no toolkit. A test compares it with NVIDIA's headers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lamina::cuda::abi {

using Result = int;
using Pointer = unsigned long long;
using Context = struct OpaqueContext*;
using Stream = struct OpaqueStream*;
using Event = struct OpaqueEvent*;
using Module = struct OpaqueModule*;
using Function = struct OpaqueFunction*;
using Graph = struct OpaqueGraph*;  // an instantiated one too
using Node = struct OpaqueNode*;
using Program = struct OpaqueProgram*;

// Each constant is NVIDIA's of the same name, less its CU_ or CUDA_ and in lower case.
inline constexpr Result success = 0;
inline constexpr Result error_out_of_memory = 2;
inline constexpr Result error_not_initialized = 3;
inline constexpr Result error_no_device = 100;
inline constexpr Result nvrtc_error_out_of_memory = 1;

inline constexpr int device_attribute_max_threads_per_block = 1;
inline constexpr int device_attribute_multiprocessor_count = 16;
inline constexpr int device_attribute_l2_cache_size = 38;
inline constexpr int device_attribute_compute_capability_major = 75;
inline constexpr int device_attribute_compute_capability_minor = 76;
inline constexpr int device_attribute_max_shared_memory_per_block_optin = 97;
inline constexpr int func_attribute_shared_size_bytes = 1;
inline constexpr int func_attribute_max_dynamic_shared_size_bytes = 8;
inline constexpr uint8_t graph_dependency_type_programmatic = 1;
inline constexpr uint8_t graph_kernel_node_port_programmatic = 1;
inline constexpr int launch_attribute_cluster_dimension = 4;
inline constexpr int launch_attribute_programmatic_stream_serialization = 6;
inline constexpr int stream_capture_mode_relaxed = 2;
inline constexpr int stream_capture_status_none = 0;
inline constexpr uintptr_t stream_per_thread = 2;
inline constexpr unsigned stream_non_blocking = 1;
inline constexpr unsigned event_disable_timing = 2;

inline constexpr int tensor_map_data_type_uint8 = 0;
inline constexpr int tensor_map_data_type_uint16 = 1;
inline constexpr int tensor_map_data_type_uint32 = 2;
inline constexpr int tensor_map_data_type_uint64 = 4;
inline constexpr int tensor_map_data_type_tfloat32 = 11;
inline constexpr int tensor_map_interleave_none = 0;
inline constexpr int tensor_map_swizzle_none = 0;
inline constexpr int tensor_map_swizzle_32b = 1;
inline constexpr int tensor_map_swizzle_64b = 2;
inline constexpr int tensor_map_swizzle_128b = 3;
inline constexpr int tensor_map_l2_promotion_l2_128b = 2;
inline constexpr int tensor_map_float_oob_fill_none = 0;

struct LaunchAttribute {
  int id;
  alignas(8) unsigned value[16];
};

struct LaunchConfig {
  unsigned grid[3];
  unsigned block[3];
  unsigned dynamic_shared_bytes;
  Stream stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

struct KernelNode {
  Function function;
  unsigned grid[3];
  unsigned block[3];
  unsigned dynamic_shared_bytes;
  void** arguments;
  void* unused[3];
};

struct Edge {
  uint8_t from_port;
  uint8_t to_port;
  uint8_t type;
  uint8_t reserved[5];
};

// X(symbol, parameter types...). Every function returns a Result.
#define LAMINA_DRIVER_FUNCTIONS(X)                                                          \
  X(cuInit, unsigned)                                                                       \
  X(cuDriverGetVersion, int*)                                                               \
  X(cuGetErrorString, Result, const char**)                                                 \
  X(cuDeviceGetCount, int*)                                                                 \
  X(cuDeviceGet, int*, int)                                                                 \
  X(cuDeviceGetName, char*, int, int)                                                       \
  X(cuDeviceGetAttribute, int*, int, int)                                                   \
  X(cuDeviceTotalMem_v2, size_t*, int)                                                      \
  X(cuDevicePrimaryCtxRetain, Context*, int)                                                \
  X(cuCtxGetCurrent, Context*)                                                              \
  X(cuCtxGetDevice, int*)                                                                   \
  X(cuCtxPushCurrent_v2, Context)                                                           \
  X(cuCtxPopCurrent_v2, Context*)                                                           \
  X(cuThreadExchangeStreamCaptureMode, int*)                                                \
  X(cuMemAlloc_v2, Pointer*, size_t)                                                        \
  X(cuMemFree_v2, Pointer)                                                                  \
  X(cuMemAllocAsync, Pointer*, size_t, Stream)                                              \
  X(cuMemFreeAsync, Pointer, Stream)                                                        \
  X(cuMemcpyHtoDAsync_v2, Pointer, const void*, size_t, Stream)                             \
  X(cuMemcpyDtoHAsync_v2, void*, Pointer, size_t, Stream)                                   \
  X(cuStreamCreate, Stream*, unsigned)                                                      \
  X(cuStreamDestroy_v2, Stream)                                                             \
  X(cuStreamGetCtx, Stream, Context*)                                                       \
  X(cuStreamSynchronize, Stream)                                                            \
  X(cuStreamWaitEvent, Stream, Event, unsigned)                                             \
  X(cuStreamIsCapturing, Stream, int*)                                                      \
  X(cuEventCreate, Event*, unsigned)                                                        \
  X(cuEventRecord, Event, Stream)                                                           \
  X(cuEventDestroy_v2, Event)                                                               \
  X(cuModuleLoadData, Module*, const void*)                                                 \
  X(cuModuleUnload, Module)                                                                 \
  X(cuModuleGetFunction, Function*, Module, const char*)                                    \
  X(cuFuncGetAttribute, int*, int, Function)                                                \
  X(cuFuncSetAttribute, Function, int, int)                                                 \
  X(cuOccupancyMaxPotentialClusterSize, int*, Function, const LaunchConfig*)                \
  X(cuLaunchKernelEx, const LaunchConfig*, Function, void**, void**)                        \
  X(cuGraphCreate, Graph*, unsigned)                                                        \
  X(cuGraphAddKernelNode_v2, Node*, Graph, const Node*, size_t, const KernelNode*)          \
  X(cuGraphKernelNodeSetAttribute, Node, int, const void*)                                  \
  X(cuGraphInstantiateWithFlags, Graph*, Graph, unsigned long long)                         \
  X(cuGraphLaunch, Graph, Stream)                                                           \
  X(cuGraphDestroy, Graph)                                                                  \
  X(cuGraphExecDestroy, Graph)                                                              \
  X(cuTensorMapEncodeTiled, void*, int, uint32_t, void*, const uint64_t*, const uint64_t*,  \
    const uint32_t*, const uint32_t*, int, int, int, int)                                   \
  X(cuTensorMapEncodeIm2col, void*, int, uint32_t, void*, const uint64_t*, const uint64_t*, \
    const int*, const int*, uint32_t, uint32_t, const uint32_t*, int, int, int, int)

// Null under a driver from before CUDA 12.3.
#define LAMINA_LATER_DRIVER_FUNCTIONS(X) \
  X(cuGraphAddDependencies_v2, Graph, const Node*, const Node*, const Edge*, size_t)

#define LAMINA_NVRTC_FUNCTIONS(X)                                                    \
  X(nvrtcVersion, int*, int*)                                                        \
  X(nvrtcGetNumSupportedArchs, int*)                                                 \
  X(nvrtcGetSupportedArchs, int*)                                                    \
  X(nvrtcCreateProgram, Program*, const char*, const char*, int, const char* const*, \
    const char* const*)                                                              \
  X(nvrtcDestroyProgram, Program*)                                                   \
  X(nvrtcCompileProgram, Program, int, const char* const*)                           \
  X(nvrtcGetProgramLogSize, Program, size_t*)                                        \
  X(nvrtcGetProgramLog, Program, char*)                                              \
  X(nvrtcGetCUBINSize, Program, size_t*)                                             \
  X(nvrtcGetCUBIN, Program, char*)                                                   \
  X(nvrtcGetPTXSize, Program, size_t*)                                               \
  X(nvrtcGetPTX, Program, char*)

#define LAMINA_FUNCTION_POINTER(symbol, ...) Result (*symbol)(__VA_ARGS__) = nullptr;
struct Driver {
  LAMINA_DRIVER_FUNCTIONS(LAMINA_FUNCTION_POINTER)
  LAMINA_LATER_DRIVER_FUNCTIONS(LAMINA_FUNCTION_POINTER)
};
struct Nvrtc {
  LAMINA_NVRTC_FUNCTIONS(LAMINA_FUNCTION_POINTER)
};
#undef LAMINA_FUNCTION_POINTER

}  // namespace lamina::cuda::abi
