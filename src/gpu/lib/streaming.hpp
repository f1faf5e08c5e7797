// What the plans of memory-bound kernels have in common.
#pragma once

#include "gpu/lib/arguments.hpp"
#include "gpu/lib/loops.hpp"
#include "gpu/lib/program.hpp"

namespace lamina::gpu {

// A compiled kernel with its grid and its fixed arguments.
struct StreamingLaunch {
  std::shared_ptr<const Kernel> kernel;
  Grid grid;
  Arguments arguments;

  void operator()(Stream& stream, std::initializer_list<KernelArgument> leading, double alpha,
                  double beta) const {
    arguments.launch(*kernel, stream, grid, leading, alpha, beta);
  }
};

// A kernel's constants and fixed arguments, while its plan gathers them.
struct StreamingKernel {
  // The arithmetic is in the accumulator of dtype.
  StreamingKernel(Accelerator& device, const char* path, const char* entry, DType dtype,
                  bool wide_indices, int group_size);
  StreamingKernel(Accelerator& device, const char* path, const char* entry, DType dtype,
                  bool wide_indices);

  // For at least this many work-items.
  StreamingLaunch compile(int64_t items) const;

  bool wide;
  int group_size;
  Program program;
  Arguments arguments;
};

int64_t power_of_two_above(int64_t value);  // or equal to it
int log2_of(int64_t power_of_two);
// The largest team of at most this many work-items, or 1 where it would be too small to pay.
int64_t team_within(int64_t most);

// A power of two, at least 64.
int streaming_group_size(const Accelerator& device);
// How many work-items, each with 64 bytes in flight, keep the device's memory busy.
int64_t saturating_items(const Accelerator& device);
// One launch that moves bytes.
double streaming_seconds(const Accelerator& device, int64_t bytes);

// Lets a kernel of few groups start early. They would crowd onto the first compute units to come
// free, so each asks for enough shared memory to keep them apart.
void start_early_and_apart(Grid& grid, const Accelerator& device);

// Whether every view lies in aligned packs (see pack.cl) of width elements along axis.
bool lie_in_packs(const Views& views, int axis, int width);
// The width of a 16-byte pack of dtype if the views allow it, else 1. The widths between would be
// more kernels to compile for little gain.
int pack_width(const Views& views, int axis, DType dtype);

}  // namespace lamina::gpu
