// The ways to cut up a pass of a locally connected layer, and what each costs.
#pragma once

#include <vector>

#include "device/accelerator.hpp"
#include "ops/conv.hpp"

namespace lamina::gpu::local {

inline constexpr int64_t fragment_bytes = 512;  // the left operand of one instruction

// The kernels. scatter and gather both compute the input gradient.
enum class Form { forward, scatter, gather, backward_filter };

// How chunks of a filter row lie against 16-byte vectors: see rows.cuh.
struct Chunk {
  Chunk(const ops::Conv& conv, int64_t channels);

  int64_t channels;
  int64_t count;  // in a row
  bool equal_shifts;
  int64_t max_shift;
  int64_t padded_length;
  int64_t row_vectors;
  int64_t row_pitch;  // in shared memory, in bytes
};

// The members are the constants that the kernels' headers explain.
struct Tiling {
  Form form;
  Chunk chunk;
  int64_t height, width, batch;
  int64_t channels = 0;
  int64_t block_chunks = 1, step_stretches = 1;
  int64_t warp_fragments = 1, warp_slices = 1;
  int64_t stages = 1;

  int64_t parts = 1;  // blocks that share a tile of the image and of the batch
  int64_t warps = 0;
  int64_t shared_bytes = 0;
  int64_t resident_groups = 0;
  double seconds = 0;

  Dims tiles(const ops::Conv& conv) const;  // along n, h and w
  int64_t blocks(const ops::Conv& conv) const;
  std::string name() const;  // a tile's pixels, images, and input and output channels
};

// The images whose pixels a pass's tiles divide.
inline const Operand& tiled_images(const ops::Conv& conv) {
  return conv.pass == ops::ConvPass::backward_data ? conv.x : conv.y;
}

// The best few that fit the device, best first.
std::vector<Tiling> best_tilings(Form form, const ops::Conv& conv, const Capabilities& device);

}  // namespace lamina::gpu::local
