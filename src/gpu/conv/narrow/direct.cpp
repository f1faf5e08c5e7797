// Plans direct.cl.
#include <bit>
#include <cmath>
#include <optional>

#include "core/error.hpp"
#include "gpu/conv/cost.hpp"
#include "gpu/conv/narrow/kernels.hpp"
#include "gpu/conv/narrow/shares.hpp"

namespace lamina::gpu::narrow {
namespace {

// Past this many multiply-adds, a loop body is slow to compile and overflows the instruction cache.
int64_t longest_body(const Sweep& sweep) { return sweep.few_targets() ? 1300 : 800; }

// Between the source pixels that `count` target pixels meet, and how many of those there are.
int64_t gap(const Axis& axis, int64_t count) { return count == 1 ? std::abs(axis.step) : 1; }
int64_t loads(const Axis& axis, int64_t count) {
  return ceil_div(axis.span(count), gap(axis, count));
}

Program direct_program(const Shares& shares, const char* entry) {
  const Sweep& sweep = shares.sweep;
  // A constant stride saves working out each address, which takes a fifth of an RGB layer's time.
  return shares.program("gpu/conv/narrow/direct.cl", entry)
      .define("SOURCE_ROW", sweep.few_targets() ? ops::strides_of(sweep.source()).h : 0)
      .define("ROW_GAP", gap(sweep.rows, shares.size.rows))
      .define("COLUMN_GAP", gap(sweep.columns, shares.size.columns));
}

// The work-items that share out the source channels.
int team_size(const Sweep& sweep) {
  if (!sweep.few_targets() || std::abs(sweep.source().strides[1]) != 1) return 1;
  return static_cast<int>(std::min<uint64_t>(16, std::bit_floor<uint64_t>(sweep.source_group())));
}

// Of the packs that hold a column of the filter. Only a copy has room after the column's last tap.
int64_t filter_width(const Sweep& sweep) {
  const Operand& w = sweep.conv.w;
  return sweep.few_targets() && team_size(sweep) == 1 && sweep.conv.filter_strides().r == 1
             ? max_alignment / size_of(w.dtype)
             : 1;
}

// What a work-item does for one tile.
struct Counts {
  int64_t products, source_loads, target_accesses, filter_loads;
  int64_t registers;
};

// Fitted to timings on an H100, where it errs by 18% (rms).
double seconds(const Shares& shares, const Counts& counts) {
  const Sweep& sweep = shares.sweep;
  const TileSize& size = shares.size;
  const Capabilities& device = sweep.device->capabilities();
  const int64_t accesses = counts.source_loads + counts.target_accesses;
  const int64_t instructions = counts.products + 8 * accesses + 2 * counts.filter_loads + 60;
  // The wider a tile, the further apart a warp's accesses are, which costs stores the most.
  const int64_t spread = channels_fastest(sweep) ? size.channels : size.columns;
  const int64_t cache_cycles =
      counts.source_loads * spread * (channels_fastest(sweep) ? 1 : sweep.columns.down) / 2 +
      counts.target_accesses * spread * (sweep.gradient() ? 1 : 2 * spread) / 2;
  // Registers crowd out the warps that would hide latency.
  const double crowding = 1 + static_cast<double>(counts.registers) / (sweep.gradient() ? 85 : 500);
  const double warps = std::max(8.0, shares.warps());
  const double cycles = warps * crowding * std::hypot(instructions / 4, cache_cycles);
  // A warp's 16-bit loads keep half as many bytes in flight.
  const double slowness = is_16_bit(sweep.conv.dtype()) ? 1.5 : 1;
  const double memory =
      std::max(1.1 * memory_seconds(device, sweep.conv), ragged_store_seconds(sweep));
  return ramp_seconds + std::hypot(slowness * cycles / cycles_per_second, memory);
}

// With many source channels, stores hardly count, but each weight takes a cycle of the cache.
double few_target_seconds(const Shares& shares, const Counts& counts) {
  const Sweep& sweep = shares.sweep;
  const int64_t instructions = counts.products + 4 * counts.source_loads +
                               10 * counts.target_accesses +
                               counts.filter_loads / filter_width(sweep) + 60;
  // The cache lines that a warp's load meets.
  const int64_t advance = shares.size.columns / sweep.columns.up * sweep.columns.down;
  const int64_t spread =
      ops::strides_of(sweep.source()).w == 1 ? ceil_div(advance, 2) : 32 / shares.team_size;
  const int64_t cache_cycles = counts.source_loads * spread + counts.filter_loads * 4 / 3;
  const double cycles = 1.1 * (shares.warps() + 2) * std::hypot(instructions / 4, cache_cycles);
  return ramp_seconds + overlapped(cycles / cycles_per_second,
                                   1.1 * memory_seconds(sweep.device->capabilities(), sweep.conv));
}

std::optional<Candidate> correlation(const Sweep& sweep, const TileSize& size) {
  const int64_t results = size.channels * size.rows * size.columns;
  const int64_t products = results * sweep.conv.taps_in_frame() / sweep.rows.up / sweep.columns.up;
  const int64_t column = loads(sweep.rows, size.rows);
  const int64_t window = column * loads(sweep.columns, size.columns);
  const bool unrolled = std::max(products, 4 * window) <= longest_body(sweep);
  const int64_t weights = size.channels * sweep.rows.taps;
  // The compiler moves an unrolled body's loads ahead of its arithmetic.
  const int64_t early_loads = sweep.few_targets() ? window - column : weights * size.columns;
  const Shares shares = Shares::of_correlation(sweep, size, team_size(sweep));
  const int64_t channels = ceil_div(sweep.source_group(), shares.team_size) *
                           ceil_div(sweep.frames.taps, sweep.frames.up);
  const Counts counts{
      .products = channels * products,
      .source_loads = channels * window,
      .target_accesses = results,
      .filter_loads = channels * weights * sweep.columns.taps * (unrolled ? 1 : size.columns),
      .registers = results + column + (unrolled ? early_loads : 0)};
  if (!fits_registers(sweep, counts.registers) ||
      results * sweep.rows.taps > 2 * longest_body(sweep)) {
    return std::nullopt;
  }

  if (shares.grid.groups > INT32_MAX) return std::nullopt;
  const auto prepare = [=] {
    return shares.executor(direct_program(shares, "narrow_direct")
                               .define("UNROLL_COLUMNS", unrolled)
                               .define("FILTER_WIDTH", filter_width(shares.sweep)));
  };
  return sweep.candidate(concat("narrow_direct_", size),
                         (sweep.few_targets() ? few_target_seconds : seconds)(shares, counts), 0,
                         prepare);
}

std::optional<Candidate> gradient(const Sweep& sweep, const TileSize& size) {
  constexpr int64_t most_sums = 64;
  const int64_t column_sums = size.channels * sweep.rows.taps;
  const int64_t tap_blocks =
      ceil_div(sweep.columns.taps, std::max<int64_t>(1, most_sums / column_sums));
  Axis columns = sweep.columns;
  columns.taps = ceil_div(columns.taps, tap_blocks);
  const int64_t pixels = size.channels * size.rows * size.columns;
  const int64_t column = loads(sweep.rows, size.rows);
  const Counts counts{.products = pixels * sweep.rows.taps * columns.taps,
                      .source_loads = column * loads(columns, size.columns),
                      .target_accesses = pixels,
                      .filter_loads = 0,
                      .registers = column_sums * columns.taps + pixels + column};
  if (!fits_registers(sweep, counts.registers) ||
      std::max(counts.products, 4 * counts.source_loads) > longest_body(sweep)) {
    return std::nullopt;
  }

  const Shares shares = Shares::of_gradient(sweep, size, 1, columns.taps);
  const auto prepare = [=] {
    return shares.executor(direct_program(shares, "narrow_direct_gradient"));
  };
  return sweep.candidate(concat("narrow_direct_", size), seconds(shares, counts), shares.splits,
                         prepare);
}

Candidates tilings(const Sweep& sweep) {
  Candidates all;
  const auto each = [](std::initializer_list<int64_t> menu, int64_t multiple) {
    std::vector<int64_t> values;
    for (const int64_t entry : menu) {
      if (values.empty() || values.back() < entry) values.push_back(round_up(entry, multiple));
    }
    return values;
  };
  const bool few = sweep.few_targets();
  for (const int64_t channels : {1, 2, 3, 4}) {
    if (few ? channels != sweep.target_group() : sweep.target_group() % channels != 0) continue;
    for (const int64_t rows :
         few ? each({1, 4, 8, 16, 32}, sweep.rows.up) : each({1, 4, 7, 8, 14}, sweep.rows.up)) {
      for (const int64_t columns : each({1, 2, 4}, sweep.columns.up)) {
        if (few && sweep.columns.taps > 3 && columns > sweep.columns.up) continue;  // no faster
        // OpenCL on a CPU takes seconds to compile a large tile, and vectorises across work-items.
        const int64_t results = channels * rows / sweep.rows.up * columns / sweep.columns.up;
        if (!sweep.device->capabilities().is_gpu && results > 4) continue;
        if (rows * columns > 32) continue;  // too few warps would be left to hide the loads
        const TileSize size{1, channels, rows, columns};
        if (auto candidate = sweep.gradient() ? gradient(sweep, size) : correlation(sweep, size))
          all.push_back(std::move(*candidate));
      }
    }
  }
  if (all.empty()) return {Candidate::refused("narrow_direct", "the filter is too tall")};
  return shortlist(std::move(all), sweep.conv);
}

}  // namespace

Candidates direct_candidates(const Sweep& sweep) {
  if (!sweep.few_targets()) return with_gathered_filter(sweep, tilings);
  // The axes of w that hold the source channel, which a team spreads over, and the target channel.
  const bool transposed = sweep.conv.pass == ops::ConvPass::backward_data;
  const int source = transposed ? 2 : 3, target = transposed ? 3 : 2;
  return with_filter_copy(
      sweep,
      team_size(sweep) > 1 ? Dims{0, 1, 5, target, 4, source} : Dims{0, 1, source, 5, target, 4},
      tilings);
}

}  // namespace lamina::gpu::narrow
