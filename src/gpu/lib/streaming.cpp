#include "gpu/lib/streaming.hpp"

#include <bit>

#include "gpu/lib/rates.hpp"

namespace lamina::gpu {

StreamingKernel::StreamingKernel(Accelerator& device, const char* path, const char* entry,
                                 DType dtype, bool wide_indices, int group_size)
    : wide(wide_indices),
      group_size(group_size),
      program(device, path, entry, group_size),
      arguments(dtype, wide_indices) {
  // Given the registers, ptxas issues more loads early, which gains more than occupancy would.
  program.compute_as(dtype).wide_indices(wide).define("RESIDENT_GROUPS", 1);
}

StreamingKernel::StreamingKernel(Accelerator& device, const char* path, const char* entry,
                                 DType dtype, bool wide_indices)
    : StreamingKernel(device, path, entry, dtype, wide_indices, streaming_group_size(device)) {}

StreamingLaunch StreamingKernel::compile(int64_t items) const {
  return {program.compile(), {ceil_div(items, group_size), group_size}, arguments};
}

int log2_of(int64_t power_of_two) { return std::countr_zero(static_cast<uint64_t>(power_of_two)); }

int64_t team_within(int64_t most) {
  return most < 4 ? 1 : static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(most)));
}

int64_t power_of_two_above(int64_t value) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value)));
}

int streaming_group_size(const Accelerator& device) {
  const auto limit = static_cast<unsigned>(device.capabilities().max_group_size);
  return std::min(256, static_cast<int>(std::bit_floor(limit)));
}

int64_t saturating_items(const Accelerator& device) {
  return int64_t{1024} * device.capabilities().compute_units;
}

double streaming_seconds(const Accelerator& device, int64_t bytes) {
  return launch_seconds + memory_seconds(device.capabilities(), bytes);
}

void start_early_and_apart(Grid& grid, const Accelerator& device) {
  constexpr int64_t most_together = 3;  // more would leave too little of the first-level cache
  const Capabilities& limits = device.capabilities();
  grid.starts_early = limits.can_start_early();
  const int64_t together = ceil_div(grid.groups, limits.compute_units);
  if (!grid.starts_early || grid.groups == 1 || together > most_together) return;
  grid.dynamic_shared_bytes = std::max(
      grid.dynamic_shared_bytes, static_cast<int>(limits.local_memory_bytes / (together + 1)));
}

bool lie_in_packs(const Views& views, int axis, int width) {
  return std::ranges::all_of(views, [&](const Layout& view) {
    const int64_t per_access = std::min<int64_t>(width, max_alignment / size_of(view.dtype));
    return view.shape[axis] % width == 0 && view.vector_width(axis) >= per_access;
  });
}

int pack_width(const Views& views, int axis, DType dtype) {
  const auto width = static_cast<int>(std::min<int64_t>(8, max_alignment / size_of(dtype)));
  return lie_in_packs(views, axis, width) ? width : 1;
}

}  // namespace lamina::gpu
