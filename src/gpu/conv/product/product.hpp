// The host's half of geometry.cl: a convolution pass seen as a set of matrix products.
#pragma once

#include "gpu/lib/arguments.hpp"
#include "gpu/lib/program.hpp"
#include "ops/conv.hpp"

namespace lamina::gpu {

// How neighbouring threads should walk a matrix.
struct Access {
  bool along_first;  // along the reduction of an operand, or the rows of the result
  int width;         // elements in the widest aligned vector along that index
  bool contiguous;   // false when every element is in a memory sector of its own
};

struct Product {
  explicit Product(const ops::Conv& conv);

  ops::Conv conv;
  int64_t count;  // of products
  int64_t rows;
  int64_t columns;
  int64_t reduction;      // of the deepest product
  double share_kept = 1;  // on average, when tiles skip the taps that meet only padding
  Access a;
  Access b;
  Access result;

  bool clips_taps() const { return share_kept < 1; }
  int64_t results() const { return count * rows * columns; }
  bool wide_indices(int64_t splits) const;
  int64_t partial_bytes(int64_t splits) const;

  // A kernel's tile, and what one step of its reduction costs.
  struct Tile {
    int rows, columns, reduction;
    int group_size;
    int64_t resident_groups;  // on one multiprocessor
    double step_cycles;       // of that multiprocessor's throughput
    double step_latency;      // in cycles, however idle it is
    double busy_groups = 1;   // the fewest that reach that throughput
  };
  struct Schedule {
    Tile tile;
    int64_t splits;
    Grid grid;
    double seconds;
  };
  // Splits the reduction as far as pays.
  Schedule schedule(const Capabilities& device, const Tile& tile) const;

  // A kernel that is built on tiling.cl, and its launches.
  Program program(Accelerator& device, const char* path, const char* entry,
                  const Schedule& schedule) const;
  Executor executor(Accelerator& device, const Program& program, const Schedule& schedule) const;

  // The step that turns the partial sums at the start of the workspace into the result.
  Executor sum_splits(Accelerator& device, int64_t splits) const;
  double sum_splits_seconds(const Capabilities& device, int64_t splits) const;

 private:
  int64_t pixels() const { return conv.batch() * grid_[0] * grid_[1] * grid_[2]; }
  Program geometry(Program program, int64_t splits) const;
  Arguments arguments(int64_t splits) const;
  Executor launcher(const Program& program, const Grid& grid, int64_t splits) const;

  bool batch_fastest_;
  bool channels_fastest_;
  double most_kept_ = 1;  // share_kept, for the deepest tile
  // For the depth, the height and the width.
  std::array<int64_t, 3> tap_steps_;
  std::array<int64_t, 3> grid_;       // pixels of one image in one product
  std::array<int64_t, 3> positions_;  // products of one group
};

}  // namespace lamina::gpu
