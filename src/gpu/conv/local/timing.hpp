// Estimates the time of the kernels for locally connected layers from what one block does.
#pragma once

#include "gpu/conv/local/tilings.hpp"

namespace lamina::gpu::local {

inline constexpr int64_t bank_bytes = 128;  // one cycle's worth of shared memory

inline double real(int64_t value) { return static_cast<double>(value); }

// Summed over a block's warps.
struct Work {
  double steps;
  // In one step:
  int64_t copies;        // by each thread, of 16 bytes
  double fetched_bytes;  // in those copies or otherwise
  double shared_cycles;  // without the fetching
  double products;
  int64_t serial_cycles;  // that a warp needs even when it is alone
  // After the last:
  double store_cycles;
};

// To write whole vectors.
double store_cycles(int64_t bytes);
// To write some channels of a tile of the resulting images.
double store_cycles(const ops::Conv& conv, const Tiling& tiling, int64_t channels);

double seconds(const ops::Conv& conv, const Tiling& tiling, const Work& work,
               const Capabilities& device);

}  // namespace lamina::gpu::local
