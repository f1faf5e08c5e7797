// Lamina's own declarations of the driver, NVRTC and cuFFT, against NVIDIA's headers.
#include "device/cuda/abi.hpp"

#include <gtest/gtest.h>

#if __has_include(<cuda.h>) && __has_include(<nvrtc.h>)

#include <cuda.h>
#include <nvrtc.h>

#if __has_include(<cufft.h>)
#include <cufft.h>
#endif

#include <string>

#include "device/cuda/cufft.hpp"
#include "device/cuda/tensor_map.hpp"
#include "simulator/graph_abi.hpp"

namespace lamina::cuda::abi {
namespace {

// Spells what the calling convention sees of a type: pointers, and the sizes of numbers.
template <class T>
std::string shape_of() {
  if constexpr (std::is_pointer_v<T>) {
    return (std::is_const_v<std::remove_pointer_t<T>> ? "const*" : "*") +
           shape_of<std::remove_pointer_t<T>>();
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    return std::to_string(sizeof(T));
  } else {
    return "opaque";
  }
}

template <class Returned, class... Parameters>
std::string shape_of(Returned (* /*function*/)(Parameters...)) {
  return (shape_of<Returned>() + ... + (", " + shape_of<Parameters>()));
}

TEST(CudaDeclarations, FunctionsMatch) {
#define COMPARE(symbol, ...)                                         \
  EXPECT_EQ(shape_of(static_cast<Result (*)(__VA_ARGS__)>(nullptr)), \
            shape_of(decltype(&symbol){}))                           \
      << #symbol;
  LAMINA_DRIVER_FUNCTIONS(COMPARE)
#if CUDA_VERSION >= 12030
  LAMINA_LATER_DRIVER_FUNCTIONS(COMPARE)
#endif
  LAMINA_GRAPH_FUNCTIONS(COMPARE)
  LAMINA_NVRTC_FUNCTIONS(COMPARE)
}

#if __has_include(<cufft.h>)
TEST(CudaDeclarations, CufftMatches) {
  LAMINA_CUFFT_FUNCTIONS(COMPARE)
  EXPECT_EQ(success, CUFFT_SUCCESS);
  EXPECT_EQ(cufft_alloc_failed, CUFFT_ALLOC_FAILED);
  EXPECT_EQ(cufft_c2c, CUFFT_C2C);
  EXPECT_EQ(cufft_z2z, CUFFT_Z2Z);
  EXPECT_EQ(cufft_forward, CUFFT_FORWARD);
  EXPECT_EQ(cufft_inverse, CUFFT_INVERSE);
}
#endif

TEST(CudaDeclarations, StructuresMatch) {
  EXPECT_EQ(sizeof(TensorMap), sizeof(CUtensorMap));
  EXPECT_EQ(sizeof(LaunchAttribute), sizeof(CUlaunchAttribute));
  EXPECT_EQ(offsetof(LaunchAttribute, value), offsetof(CUlaunchAttribute, value.clusterDim));
  EXPECT_EQ(sizeof(LaunchConfig), sizeof(CUlaunchConfig));
  EXPECT_EQ(offsetof(LaunchConfig, block), offsetof(CUlaunchConfig, blockDimX));
  EXPECT_EQ(offsetof(LaunchConfig, dynamic_shared_bytes), offsetof(CUlaunchConfig, sharedMemBytes));
  EXPECT_EQ(offsetof(LaunchConfig, stream), offsetof(CUlaunchConfig, hStream));
  EXPECT_EQ(offsetof(LaunchConfig, attributes), offsetof(CUlaunchConfig, attrs));
  EXPECT_EQ(offsetof(LaunchConfig, attribute_count), offsetof(CUlaunchConfig, numAttrs));
  EXPECT_EQ(sizeof(KernelNode), sizeof(CUDA_KERNEL_NODE_PARAMS));
  EXPECT_EQ(offsetof(KernelNode, block), offsetof(CUDA_KERNEL_NODE_PARAMS, blockDimX));
  EXPECT_EQ(offsetof(KernelNode, arguments), offsetof(CUDA_KERNEL_NODE_PARAMS, kernelParams));
#if CUDA_VERSION >= 12030
  EXPECT_EQ(sizeof(Edge), sizeof(CUgraphEdgeData));
  EXPECT_EQ(offsetof(Edge, from_port), offsetof(CUgraphEdgeData, from_port));
  EXPECT_EQ(offsetof(Edge, type), offsetof(CUgraphEdgeData, type));
  EXPECT_EQ(graph_dependency_type_programmatic, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC);
  EXPECT_EQ(graph_kernel_node_port_programmatic, CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC);
#endif
}

TEST(CudaDeclarations, ConstantsMatch) {
  EXPECT_EQ(success, NVRTC_SUCCESS);
  EXPECT_EQ(success, CUDA_SUCCESS);
  EXPECT_EQ(error_out_of_memory, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(nvrtc_error_out_of_memory, NVRTC_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(error_not_initialized, CUDA_ERROR_NOT_INITIALIZED);
  EXPECT_EQ(error_no_device, CUDA_ERROR_NO_DEVICE);
  EXPECT_EQ(device_attribute_max_threads_per_block, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  EXPECT_EQ(device_attribute_multiprocessor_count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  EXPECT_EQ(device_attribute_l2_cache_size, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  EXPECT_EQ(device_attribute_compute_capability_major,
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  EXPECT_EQ(device_attribute_compute_capability_minor,
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  EXPECT_EQ(device_attribute_max_shared_memory_per_block_optin,
            CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  EXPECT_EQ(func_attribute_shared_size_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  EXPECT_EQ(func_attribute_max_dynamic_shared_size_bytes,
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  EXPECT_EQ(launch_attribute_cluster_dimension, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
  EXPECT_EQ(launch_attribute_programmatic_stream_serialization,
            CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
  EXPECT_EQ(stream_capture_mode_relaxed, CU_STREAM_CAPTURE_MODE_RELAXED);
  EXPECT_EQ(stream_capture_status_none, CU_STREAM_CAPTURE_STATUS_NONE);
  EXPECT_EQ(stream_capture_mode_global, CU_STREAM_CAPTURE_MODE_GLOBAL);
  EXPECT_EQ(stream_per_thread, reinterpret_cast<uintptr_t>(CU_STREAM_PER_THREAD));
  EXPECT_EQ(stream_non_blocking, CU_STREAM_NON_BLOCKING);
  EXPECT_EQ(event_disable_timing, CU_EVENT_DISABLE_TIMING);
  EXPECT_EQ(tensor_map_data_type_uint8, CU_TENSOR_MAP_DATA_TYPE_UINT8);
  EXPECT_EQ(tensor_map_data_type_uint16, CU_TENSOR_MAP_DATA_TYPE_UINT16);
  EXPECT_EQ(tensor_map_data_type_uint32, CU_TENSOR_MAP_DATA_TYPE_UINT32);
  EXPECT_EQ(tensor_map_data_type_uint64, CU_TENSOR_MAP_DATA_TYPE_UINT64);
  EXPECT_EQ(tensor_map_data_type_tfloat32, CU_TENSOR_MAP_DATA_TYPE_TFLOAT32);
  EXPECT_EQ(tensor_map_interleave_none, CU_TENSOR_MAP_INTERLEAVE_NONE);
  EXPECT_EQ(tensor_map_swizzle_none, CU_TENSOR_MAP_SWIZZLE_NONE);
  EXPECT_EQ(tensor_map_swizzle_32b, CU_TENSOR_MAP_SWIZZLE_32B);
  EXPECT_EQ(tensor_map_swizzle_64b, CU_TENSOR_MAP_SWIZZLE_64B);
  EXPECT_EQ(tensor_map_swizzle_128b, CU_TENSOR_MAP_SWIZZLE_128B);
  EXPECT_EQ(tensor_map_l2_promotion_l2_128b, CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
  EXPECT_EQ(tensor_map_float_oob_fill_none, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

}  // namespace
}  // namespace lamina::cuda::abi

#else

TEST(CudaDeclarations, Match) { GTEST_SKIP() << "cuda.h and nvrtc.h were not found"; }

#endif
