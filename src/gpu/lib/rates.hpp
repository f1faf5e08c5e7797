// The rates that the GPU candidates' estimates share, so that those of different kernels can be
// compared and added. They are an H100's; on other devices they still rank the candidates.
// bench/survey/fit.py fits them to recorded times.
#pragma once

#include "device/accelerator.hpp"

namespace lamina::gpu {

inline constexpr double launch_seconds = 2.4e-6;
inline constexpr double cycles_per_second = 1.78e9;
inline constexpr double memory_bytes_per_unit_second = 22.2e9;

inline double memory_seconds(const Capabilities& device, int64_t bytes) {
  return static_cast<double>(bytes) / (memory_bytes_per_unit_second * device.compute_units);
}

}  // namespace lamina::gpu
