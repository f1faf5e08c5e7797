// The host's half of pipeline.cuh: tile shapes, the shared-memory budget and the cost of a tile.
#pragma once

#include <optional>

#include "device/cuda/tensor_map.hpp"
#include "gpu/lib/program.hpp"
#include "ops/conv.hpp"

namespace lamina::gpu::hopper {

inline constexpr int slice_bytes = 32;

struct TileShape {
  int row_blocks;  // of each warpgroup
  bool take_turns;
  int columns;
  int parts = 1;    // instructions that share the columns
  int cluster = 1;  // blocks that share the reduction

  int rows() const { return 64 * row_blocks * (take_turns ? 1 : 2); }
  int rows_per_load() const { return rows() > 256 ? rows() / 2 : rows(); }  // TMA's limit
  int teams() const { return take_turns ? 2 : 1; }
  int gathered_bytes() const { return (cluster - 1) * rows() * columns * 4; }
  std::string name() const;
};

// Every shape whose sums fit in registers and whose columns are a multiple of column_step.
std::vector<TileShape> tile_shapes(int column_step);

struct Pipeline {
  DType dtype;
  TileShape shape;
  int slices;       // of the reduction, in a chunk
  int last_slices;  // in the last chunk of a tile
  int right_bytes;
  bool right_serves_all_taps = false;
  int streams = 0;       // tensors that the stores read
  int sent_results = 0;  // tensors that TMA stores; 0 if the threads do
  bool turns_right = false;
  bool halves = false;
  int unrolled_chunks = 1;  // of the stores; see stores.cuh
  // Set by fit.
  int left_stages = 0;
  int right_stages = 0;
  int mailbox_stages = 0;
  bool left_stays = false;

  // Shares out the shared memory; false when there is too little. fixed_left_steps is the number
  // of steps in a tile when all tiles have the same left operand, else 0.
  bool fit(const Capabilities& device, int64_t fixed_left_steps);

  struct Work {
    int64_t tiles;
    int64_t channel_chunks;  // of a tile
    double taps;             // for each of those, on average
    double patches;          // that those taps read, when right_serves_all_taps
    // To load one right stage. L2 delivers 32 bytes a cycle, or twice that when neighbouring
    // blocks ask for the same lines.
    double right_cycles;
    double store_cycles_per_column;  // of one block of rows
    double memory_seconds;
    double further_step_cycles = 0;  // which add to the least that any step takes
  };
  double seconds(const Capabilities& device, const Work& work) const;

  Program program(Accelerator& device, const char* path, const char* entry) const;
  Grid grid(const Capabilities& device, int64_t tiles) const;

 private:
  int left_bytes() const { return shape.rows() * slices * slice_bytes; }
  int mailbox_slots() const { return std::max(streams, sent_results); }
  int bytes_beside_operands() const;
  int shared_bytes() const;
  bool fit_operands(const Capabilities& device, int64_t fixed_left_steps);
};

inline const Dims channels_innermost = {1, 3, 2, 0};
inline const Dims pixels_innermost = {3, 1, 2, 0};
// Filter axes, innermost first, when c or k is the finest.
inline const Dims c_innermost = {3, 2, 5, 4};
inline const Dims k_innermost = {2, 3, 5, 4};

// The view with its axes listed from innermost to outermost, if TMA can read it that way. The
// four axes are numbered as for images or their filters; a depth goes before the last of them.
std::optional<cuda::MappedTensor> map_tensor(const Layout& layout, const Dims& axes);

// A layer with a 1x1 filter as one whose images are single rows, if their strides allow.
std::optional<ops::Conv> with_flat_images(ops::Conv conv);

// The images as a single row of pixels, if those are evenly spaced.
std::optional<Layout> as_pixel_list(const Layout& images);

// The im2col map that walks `count` windows along each axis, if its corners are within TMA's
// limits.
struct Walk {
  int64_t lowest;  // the coordinate of the first window
  int64_t count;
  int64_t step;
  int64_t reach;  // the largest offset read within a window
};
std::optional<cuda::Im2colMap> map_windows(cuda::MappedTensor tensor, const Walk& frames,
                                           const Walk& rows, const Walk& columns, int channels,
                                           int pixels);

}  // namespace lamina::gpu::hopper
