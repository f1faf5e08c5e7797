// What the plans of memory-bound kernels have in common.
#pragma once

#include "gpu/lib/loops.hpp"

namespace lamina::gpu {

int64_t power_of_two_above(int64_t value);  // or equal to it

// A power of two, at least 64.
int streaming_group_size(const Accelerator& device);
// How many work-items, each with 64 bytes in flight, keep the device's memory busy.
int64_t saturating_items(const Accelerator& device);
// One launch that moves bytes.
double streaming_seconds(const Accelerator& device, int64_t bytes);

// Whether every view lies in aligned packs (see pack.cl) of width elements along axis.
bool lie_in_packs(const Views& views, int axis, int width);
// The width of a 16-byte pack of dtype if the views allow it, else 1. The widths between would be
// more kernels to compile for little gain.
int pack_width(const Views& views, int axis, DType dtype);

}  // namespace lamina::gpu
