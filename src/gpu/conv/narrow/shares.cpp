#include "gpu/conv/narrow/shares.hpp"

#include <bit>

#include "gpu/conv/cost.hpp"
#include "gpu/conv/families.hpp"

namespace lamina::gpu::narrow {
namespace {

// A team's scratch takes 16 reals for each work-item, and a little more.
int group_size(const Sweep& sweep) {
  const Capabilities& device = sweep.device->capabilities();
  return device.max_group_size >= 128 && device.local_memory_bytes >= 32 << 10 ? 128 : 64;
}

}  // namespace

bool channels_fastest(const Sweep& sweep) {
  const ops::Axes strides = ops::strides_of(sweep.target());
  return strides.w == 0 ? std::abs(strides.c) <= std::abs(strides.h)
                        : std::abs(strides.c) < std::abs(strides.w);
}

double ragged_store_seconds(const Sweep& sweep) {
  constexpr int64_t sector_bytes = 32;
  const Operand& target = sweep.target();
  const int64_t row_bytes = sweep.columns.target * size_of(target.dtype);
  if (sweep.gradient() || channels_fastest(sweep) || row_bytes % sector_bytes == 0) return 0;
  const int64_t row_cycles = std::min<int64_t>(18, 9 + row_bytes / 7);  // on an H100
  const int64_t cycles = target.count() / sweep.columns.target * row_cycles;
  return static_cast<double>(cycles) / cycles_per_second /
         sweep.device->capabilities().compute_units;
}

bool fits_registers(const Sweep& sweep, int64_t values) {
  // A volume's filter is worth all the registers that CUDA has.
  const bool lavish =
      sweep.conv.on_volumes() && sweep.device->capabilities().compute_capability > 0;
  return values * size_of(accumulator_of(sweep.conv.dtype())) <= 4 * (lavish ? 216 : 140);
}

Shares Shares::of_correlation(const Sweep& sweep, const TileSize& size, int team_size) {
  const int64_t items = sweep.tiles(size) * (sweep.channels() / size.channels) * team_size;
  return {sweep, size, team_size, {ceil_div(items, group_size(sweep)), group_size(sweep)}};
}

Shares Shares::of_gradient(const Sweep& sweep, const TileSize& size, int64_t tap_frames,
                           int64_t tap_columns) {
  const int64_t filters = sweep.channels() / size.channels * sweep.source_group();
  int teams = channels_fastest(sweep) ? std::min<int>(32, std::bit_ceil<uint64_t>(filters)) : 1;
  if (round_up(filters, 16) < round_up(filters, teams)) teams = 16;
  const int team_size = group_size(sweep) / teams;
  const int64_t groups_per_split = ceil_div(filters, teams) * (sweep.frames.taps / tap_frames) *
                                   ceil_div(sweep.columns.taps, tap_columns);

  // Enough groups to even out the load, but enough pixels each to pay for adding up their sums.
  constexpr int64_t least_pixels = 48;
  const int64_t groups = int64_t{16} * sweep.device->capabilities().compute_units;
  const int64_t rounds = ceil_div(sweep.tiles(size), team_size);
  const int64_t least_turns = size.rows * size.columns < least_pixels ? 2 : 1;
  const int64_t turns =
      std::min(rounds, std::max(least_turns, ceil_div(rounds, ceil_div(groups, groups_per_split))));
  const int64_t splits = ceil_div(rounds, turns);
  return {sweep,      size,        team_size, {groups_per_split * splits, group_size(sweep)},
          tap_frames, tap_columns, splits,    turns};
}

Program Shares::program(const char* path, const char* entry, int64_t lead) const {
  Program program = sweep.program(path, entry, grid.group_size, size, lead);
  return program.define("CHANNELS_FASTEST", channels_fastest(sweep))
      .define("SOURCE_COLUMN", ops::strides_of(sweep.source()).w)
      .define("TEAM_LOG2", std::countr_zero<unsigned>(team_size))
      .define("TAP_FRAMES", tap_frames)
      .define("TAP_COLUMNS", tap_columns);
}

Executor Shares::executor(const Program& program) const {
  return sweep.executor({program, grid, sweep.tiles(size), splits, splits}, size);
}

double Shares::warps() const {
  const auto items = static_cast<double>(grid.groups * grid.group_size * turns);
  return items / 32 / sweep.device->capabilities().compute_units;
}

Candidates with_filter_copy(const Sweep& sweep, const Dims& order,
                            Candidates (*tilings)(const Sweep&)) {
  Steps steps = steps_for(sweep.conv, *sweep.device);
  Sweep repacked = sweep;
  repacked.conv.w = steps.copy_of(sweep.conv.w, sweep.conv.filter_order(order));
  return steps.ending_with("", tilings(repacked));
}

Candidates with_gathered_filter(const Sweep& sweep, Candidates (*tilings)(const Sweep&)) {
  const bool scattered = channels_fastest(sweep) && std::abs(sweep.conv.filter_strides().k) > 16;
  if (sweep.gradient() || !scattered) return tilings(sweep);
  return with_filter_copy(sweep, {0, 1, 4, 5, 3, 2}, tilings);
}

}  // namespace lamina::gpu::narrow
