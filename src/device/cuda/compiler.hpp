// NVRTC, opened at run time and aimed at one kind of GPU.
#pragma once

#include "device/accelerator.hpp"
#include "device/cuda/abi.hpp"

namespace lamina::cuda {

struct Nvrtc : abi::Nvrtc {
  int major = 0;
  int minor = 0;
};

class Compiler {
 public:
  // Fails with LAMINA_DEVICE_UNAVAILABLE when no NVRTC suits both the driver and this GPU.
  explicit Compiler(int compute_capability);

  // Such as "NVRTC 13.0".
  const std::string& name() const { return name_; }
  std::string identity() const;
  // A cubin; or PTX, which the driver finishes, for a GPU that is newer than NVRTC.
  std::string compile(const KernelSource& source) const;

 private:
  Nvrtc api_;
  std::string name_;
  std::vector<std::string> options_;
  bool emits_cubin_;
};

}  // namespace lamina::cuda
