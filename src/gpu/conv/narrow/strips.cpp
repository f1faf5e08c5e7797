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
  const int64_t gap_cycles = !gaps ? 0 : sweep.conv.on_volumes() ? 50 : 100;
  const int64_t cache_cycles = steps * (accesses * lines + gap_cycles * step.target_packs);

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

// Testing each column is a large part of a volume's instructions. Images keep one kernel for all
// widths.
void define_sure_packs(Program& program, const Sweep& sweep, const TileSize& size, int64_t lead,
                       int64_t source_width, int64_t target_width) {
  const Axis& columns = sweep.columns;
  const int64_t last_strip = (columns.target - 1) / size.columns * size.columns;
  const int64_t first = columns.lowest() - lead;
  const int64_t last = first + last_strip / columns.up * columns.down;
  const int64_t span = lead + columns.span(size.columns);
  const auto packs = [&](int64_t pixels, int64_t width) {
    return sweep.conv.on_volumes()
               ? ceil_div(std::clamp<int64_t>(pixels, 0, span + size.columns), width)
               : 0;
  };
  program.define("SOURCE_FIRST_SURE", packs(-first, source_width))
      .define("SOURCE_END_SURE", packs(columns.source - last, source_width))
      .define("TARGET_FIRST_SURE", 0)
      .define("TARGET_END_SURE", packs(columns.target - last_strip, target_width));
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
    define_sure_packs(program, sweep, size, lead, source_width, target_width);
    return shares.executor(program.define("TARGET_COLUMN", ops::strides_of(sweep.target()).w));
  };
  return sweep.candidate(concat("narrow_strips_", size), seconds(shares, step, steps, planes > 0),
                         shares.splits, prepare);
}

// In steps. Images are mostly multiples of 7 high, and volumes have strips of equal length.
std::vector<int64_t> strip_lengths(const Sweep& sweep) {
  if (!sweep.conv.on_volumes()) return {7, 14, 28, 56};
  const int64_t steps = ceil_div(sweep.rows.target, sweep.rows.up);
  std::vector<int64_t> lengths;
  for (int64_t most = 8; most <= 128; most *= 2) {
    const int64_t length = ceil_div(steps, ceil_div(steps, most));
    if (lengths.empty() || length > lengths.back()) lengths.push_back(length);
  }
  return lengths;
}

Candidates tilings(const Sweep& sweep) {
  Candidates all;
  for (const int64_t columns : {1, 2, 4, 6, 7, 8}) {
    if (columns == 6 && !sweep.conv.on_volumes()) continue;  // all that 5 x 5 x 5 leaves room for
    if (columns % sweep.columns.up != 0) continue;
    if (columns == 8 && !is_16_bit(sweep.conv.dtype())) continue;  // it pays only as one pack
    for (const int64_t steps : strip_lengths(sweep)) {
      const TileSize size{1, 1, steps * sweep.rows.up, columns};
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
