// A loaded module with one kernel.
#pragma once

#include <atomic>

#include "device/accelerator.hpp"
#include "device/cuda/abi.hpp"

namespace lamina::cuda {

class GpuKernel final : public Kernel {
 public:
  GpuKernel(abi::Context context, const std::string& binary, const std::string& entry,
            int shared_bytes_limit);
  // The driver waits for queued launches. A kernel that a graph has captured stays loaded.
  ~GpuKernel() override;
  GpuKernel(const GpuKernel&) = delete;
  GpuKernel& operator=(const GpuKernel&) = delete;

  void launch(Stream& stream, const Grid& grid,
              std::span<const KernelArgument> arguments) const override;
  // Of blocks that take all of a multiprocessor's shared memory.
  int max_cluster_size() const;

 private:
  abi::Context context_;
  std::string entry_;
  abi::Module module_ = nullptr;
  abi::Function function_ = nullptr;
  int max_dynamic_shared_bytes_ = 0;
  mutable std::atomic<bool> in_a_graph_ = false;
};

}  // namespace lamina::cuda
