// Plans strips.cl.
#include <numeric>
#include <optional>

#include "core/error.hpp"
#include "gpu/conv/cost.hpp"
#include "gpu/conv/narrow/kernels.hpp"
#include "gpu/conv/narrow/shares.hpp"

namespace lamina::gpu::narrow {
namespace {

// The widest aligned pack along a row, for strips that start at multiples of `columns`.
int64_t pack_width(const Layout& images, int64_t columns) {
  return std::gcd(columns, images.vector_width(images.rank() - 1));
}

// The target planes that a group collects in local memory, where that helps and they fit; or 0.
int64_t staged_planes(const Shares& shares) {
  const Sweep& sweep = shares.sweep;
  const int64_t bytes = shares.grid.group_size * shares.size.rows * shares.size.columns *
                        size_of(accumulator_of(sweep.conv.dtype()));
  const int64_t planes = shares.grid.group_size /
                         (sweep.tiles(shares.size) / sweep.conv.batch() / sweep.frames.target);
  const bool fits =
      bytes < std::min<int64_t>(32 << 10, sweep.device->capabilities().local_memory_bytes);
  return fits && planes >= 4 && ragged_store_seconds(sweep) > 0 && sweep.target().is_packed()
             ? planes
             : 0;
}

// What a work-item does in one step.
struct Step {
  int64_t products;
  int64_t values, pixels;  // of the source and of the target
  int64_t source_packs, target_packs;
};

// Fitted to timings on an H100. Long strips overlap less, but leave a longer tail.
double seconds(const Shares& shares, const Step& step, int64_t steps, bool staged) {
  const Sweep& sweep = shares.sweep;
  const int64_t accesses = step.source_packs + step.target_packs;
  const int64_t instructions =
      steps * (step.products + step.values + 4 * accesses + (staged ? 8 : 2) * step.pixels + 20) +
      sweep.conv.taps() * (sweep.gradient() ? 8 : 3) + 100;
  // In narrow planes, one access of a warp meets many rows. Stores that leave gaps cost yet more.
  const bool planes = !channels_fastest(sweep);
  const int64_t lines =
      planes ? ceil_div(32, ceil_div(sweep.columns.target, shares.size.columns)) : 1;
  const bool gaps = planes && !sweep.gradient() && !staged && step.target_packs > sweep.rows.up;
  const int64_t cache_cycles = steps * (accesses * lines + (gaps ? 100 * step.target_packs : 0));

  const double warp_cycles =
      overlapped(static_cast<double>(instructions) / 4, static_cast<double>(cache_cycles));
  const double latency = 600 * static_cast<double>(steps);
  const double slowness = is_16_bit(sweep.conv.dtype()) ? 1.25 : 1;
  const double cycles = overlapped(slowness * shares.warps() * warp_cycles, latency);
  const double memory = std::max(memory_seconds(sweep.device->capabilities(), sweep.conv),
                                 staged ? 0 : ragged_store_seconds(sweep));
  return ramp_seconds + latency / 2 / cycles_per_second +
         std::hypot(cycles / cycles_per_second, memory);
}

std::optional<Candidate> tiling(const Sweep& sweep, const TileSize& size) {
  const Axis &rows = sweep.rows, &columns = sweep.columns;
  const int64_t advance = size.columns / columns.up * columns.down;
  const int64_t source_width = pack_width(sweep.source(), advance);
  const int64_t target_width = pack_width(sweep.target(), size.columns);
  const int64_t lead = floor_mod(columns.lowest(), source_width);
  const int64_t lag = (rows.span(rows.up) - 1) / rows.down;

  const int64_t values = rows.down * round_up(lead + columns.span(size.columns), source_width);
  const int64_t pixels = rows.up * size.columns;
  const int64_t frames = sweep.frames.taps;
  if (!fits_registers(sweep, sweep.conv.taps() + (lag + 1) * pixels + (frames + 1) * values))
    return std::nullopt;
  Shares shares = sweep.gradient() ? Shares::of_gradient(sweep, size, frames, columns.taps)
                                   : Shares::of_correlation(sweep, size, 1);
  const int64_t planes = staged_planes(shares);
  if (planes > 0)
    shares.grid.groups =
        ceil_div(sweep.conv.batch() * sweep.channels() * sweep.frames.target, planes);
  if (shares.grid.groups > INT32_MAX) return std::nullopt;

  const Step step{.products = size.columns / columns.up * sweep.conv.taps() / sweep.frames.up,
                  .values = frames * values,
                  .pixels = pixels,
                  .source_packs = frames * values / source_width,
                  .target_packs = pixels / target_width};
  const int64_t steps = ceil_div(std::min(size.rows, rows.target), rows.up) + lag;
  // With less arithmetic for each new pixel, the memory is busy anyway, and asking early slows it.
  const bool looks_ahead = step.products > 12 * (pixels + rows.down * advance);
  const auto prepare = [=] {
    Program program =
        shares.program("gpu/conv/narrow/strips.cl",
                       sweep.gradient() ? "narrow_strips_gradient" : "narrow_strips", lead);
    program.define("LAG", lag).define("AHEAD", looks_ahead ? 4 : 0).define("STAGED", planes > 0);
    program.define("SOURCE_WIDTH", source_width).define("TARGET_WIDTH", target_width);
    return shares.executor(program.define("TARGET_COLUMN", ops::strides_of(sweep.target()).w));
  };
  return sweep.candidate(concat("narrow_strips_", size), seconds(shares, step, steps, planes > 0),
                         shares.splits, prepare);
}

Candidates tilings(const Sweep& sweep) {
  Candidates all;
  for (const int64_t columns : {1, 2, 4, 6, 7, 8}) {
    if (columns == 6 && !sweep.conv.on_volumes()) continue;  // all that 5 x 5 x 5 leaves room for
    if (columns % sweep.columns.up != 0) continue;
    if (columns == 8 && !is_16_bit(sweep.conv.dtype())) continue;  // it pays only as one pack
    for (const int64_t rows : {7, 14, 28, 56}) {
      const TileSize size{1, 1, rows * sweep.rows.up, columns};
      if (auto candidate = tiling(sweep, size)) all.push_back(std::move(*candidate));
      if (size.rows >= sweep.rows.target) break;
    }
  }
  if (all.empty()) return {Candidate::refused("narrow_strips", "the filter is too large")};
  return shortlist(std::move(all), sweep.conv);
}

}  // namespace

Candidates strip_candidates(const Sweep& sweep) {
  if (sweep.source_group() > 1)
    return {Candidate::refused("narrow_strips", "needs groups of one source channel")};
  return with_gathered_filter(sweep, tilings);
}

}  // namespace lamina::gpu::narrow
