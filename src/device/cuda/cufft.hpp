// cuFFT, opened at run time. A test compares these declarations with NVIDIA's header.
#pragma once

#include "device/cuda/abi.hpp"
#include "device/device.hpp"

namespace lamina::cuda {
namespace abi {

inline constexpr Result cufft_alloc_failed = 2;
inline constexpr int cufft_c2c = 0x29;
inline constexpr int cufft_z2z = 0x69;
inline constexpr int cufft_forward = -1;
inline constexpr int cufft_inverse = 1;

#define LAMINA_CUFFT_FUNCTIONS(X)                                                            \
  X(cufftCreate, int*)                                                                       \
  X(cufftDestroy, int)                                                                       \
  X(cufftSetAutoAllocation, int, int)                                                        \
  X(cufftMakePlanMany64, int, int, long long*, long long*, long long, long long, long long*, \
    long long, long long, int, long long, size_t*)                                           \
  X(cufftSetStream, int, abi::Stream)                                                        \
  X(cufftSetWorkArea, int, void*)                                                            \
  X(cufftExecC2C, int, void*, void*, int)                                                    \
  X(cufftExecZ2Z, int, void*, void*, int)

}  // namespace abi

// Why cuFFT cannot be used, or nothing. The first call opens the library.
const std::string& cufft_absence();

// cuFFT's "advanced data layout", in elements.
struct CufftLayout {
  std::vector<long long> embedding;  // the sizes of the array that a frame lies in
  long long stride;                  // along the last axis
  long long distance;                // between frames
};

struct CufftProblem {
  DType dtype;
  std::vector<long long> lengths;
  long long batch;
  CufftLayout x, y;
  bool inverse;
};

class CufftPlan {
 public:
  // Fails while a graph is being captured.
  CufftPlan(Device& device, CufftProblem problem);
  // Keeps cuFFT's tables if a graph refers to them.
  ~CufftPlan();
  CufftPlan(const CufftPlan&) = delete;
  CufftPlan& operator=(const CufftPlan&) = delete;

  int64_t workspace_bytes() const { return static_cast<int64_t>(workspace_bytes_); }
  // For use within Stream::run. Safe from several threads and streams at once.
  void run(Stream& stream, Address x, Address y, Address workspace) const;

 private:
  abi::Context context_;
  CufftProblem problem_;
  int handle_ = 0;
  size_t workspace_bytes_ = 0;
  mutable std::mutex mutex_;
  mutable bool in_a_graph_ = false;
};

}  // namespace lamina::cuda
