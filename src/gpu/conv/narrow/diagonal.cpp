// Plans diagonal.cu and diagonal_gradient.cu.
#include <optional>

#include "core/error.hpp"
#include "gpu/conv/cost.hpp"
#include "gpu/conv/families.hpp"
#include "gpu/conv/narrow/kernels.hpp"
#include "gpu/conv/narrow/tile.hpp"

namespace lamina::gpu::narrow {
namespace {

// Of the filter or its gradient, in a warp's registers.
constexpr int64_t most_blocks = 84;

int64_t depth_chunks(const Sweep& sweep) { return ceil_div(sweep.source_group(), 8); }

// Two target chunks share their source fragments, if they are of one group and registers allow.
int64_t warp_chunks(const Sweep& sweep) {
  const int64_t blocks = sweep.conv.taps() * depth_chunks(sweep) * (sweep.gradient() ? 2 : 1);
  return depth_chunks(sweep) % 2 == 0 && 2 * blocks <= most_blocks ? 2 : 1;
}

std::string refusal(const Sweep& sweep) {
  std::string reason = tensor_core_refusal(sweep.conv, sweep.device->capabilities());
  if (!reason.empty()) return reason;
  if (!is_16_bit(sweep.conv.dtype())) return "needs a 16-bit type";
  const int64_t width = sweep.source_group();
  if (width != sweep.target_group() || (8 % width != 0 && width % 8 != 0)) {
    return "needs as many inputs as outputs in a group: 1, 2, 4 or a multiple of 8";
  }
  if (sweep.conv.taps() * depth_chunks(sweep) > most_blocks) return "the filter is too large";
  if (sweep.columns.up > 1 && sweep.columns.step != -1)
    return "takes a stride or a dilation, not both";
  return "";
}

struct Tiling {
  TileSize size;
  int64_t strip_warps;
  int64_t stages;
};

int64_t registers(const Sweep& sweep, const Tiling& tiling, bool gathers) {
  const Axis& rows = sweep.rows;
  const int64_t chunks = warp_chunks(sweep);
  const int64_t slices = ceil_div(sweep.columns.taps, sweep.columns.up) * depth_chunks(sweep);
  const int64_t live_rows =
      std::min(tiling.size.rows, ceil_div(sweep.conv.rows.span(), rows.down) + rows.up);
  const int64_t kept = sweep.gradient() ? 4 * rows.taps * ceil_div(slices, 2) * chunks
                                        : (sweep.conv.taps() * depth_chunks(sweep) + 2) * chunks;
  const int64_t computing =
      sweep.gradient() ? 2 * live_rows * chunks + slices + 8 : 4 * live_rows * chunks + 3 * slices;
  return (sweep.gradient() ? 40 : 36) + kept +
         std::max<int64_t>(computing, gathers ? 8 * gather_batch + 16 : 16);
}

Work arithmetic(const Sweep& sweep, const TileSize& size, int64_t strips) {
  const int64_t chunks = strips * size.channels / 8;
  int64_t slices = sweep.columns.taps * depth_chunks(sweep);
  if (sweep.gradient()) slices = round_up(slices, 2);
  const auto halves = static_cast<double>(chunks * slices * sweep.rows.taps * size.rows) /
                      static_cast<double>(sweep.rows.up);
  const auto loads =
      static_cast<double>(chunks * slices * sweep.rows.span(size.rows) / warp_chunks(sweep));
  const auto results = static_cast<double>(chunks * size.rows * sweep.columns.up);
  return {.instructions = (halves + loads) / 2 + results * (sweep.gradient() ? 3 : 22),
          .half_products = halves};
}

bool has_dense_filter(const ops::Conv& conv) {
  return (conv.w.is_packed() || conv.w.is_packed({0, 1, 2, 4, 5, 3})) && conv.w.alignment >= 16 &&
         conv.w.count() % 8 == 0;
}

std::optional<Candidate> with_tiling(const Sweep& sweep, const Tiling& tiling) {
  const Capabilities& device = sweep.device->capabilities();
  const TileSize& size = tiling.size;
  const Axis& columns = sweep.columns;
  const int64_t strip_columns = size.columns / columns.up;
  const int64_t strips = ceil_div(size.images * strip_columns, 16);
  const int64_t threads = 32 * size.channels / 8 / warp_chunks(sweep) * tiling.strip_warps;
  if (strips % tiling.strip_warps != 0 || threads > 640) return std::nullopt;

  // Pairs of columns are read from even positions.
  const int64_t multiple = sweep.source().vector_width(3) > 1 ? 2 : 1;
  const int64_t lead = floor_mod(columns.lowest(), multiple);
  const TileSize source_size{size.images, size.channels, sweep.rows.span(size.rows),
                             round_up(lead + columns.span(size.columns), multiple)};
  const auto source = SharedTile::of_channels(sweep.source(), source_size, columns.down,
                                              strip_columns, strip_columns * columns.down, true);
  const auto target = SharedTile::of_channels(sweep.target(), size, columns.up, strip_columns,
                                              size.columns, sweep.gradient());
  const bool gathers = !source.asynchronous() || !target.asynchronous();
  if (tiling.stages > 1 && gathers) return std::nullopt;

  const bool dense_filter = has_dense_filter(sweep.conv);
  const int64_t filter_bytes =
      dense_filter ? 2 * size.channels * sweep.source_group() * sweep.conv.taps() : 0;
  const int64_t shared_bytes =
      tiling.stages * source.bytes +
      (sweep.gradient() ? tiling.stages * target.bytes : std::max(target.bytes, filter_bytes));
  const int64_t resident =
      resident_blocks(device, threads, registers(sweep, tiling, gathers), shared_bytes, gathers);
  if (resident == 0) return std::nullopt;

  const int64_t tiles = sweep.tiles(size);
  const int64_t channel_blocks = ceil_div(sweep.channels(), size.channels);
  const int64_t most_splits =
      std::max<int64_t>(1, resident * device.compute_units / channel_blocks);
  const int64_t splits = std::min(tiles, most_splits);
  const int64_t parts = splits * tiling.strip_warps;
  const Grid grid{channel_blocks * splits, static_cast<int>(threads),
                  static_cast<int>(shared_bytes)};

  Work results = target.transfer(sweep.target(), threads);
  if (!sweep.gradient()) results.round_trips = 0;
  const Work work =
      source.transfer(sweep.source(), threads) + results + arithmetic(sweep, size, strips);
  const Occupancy occupancy{.blocks = grid.groups,
                            .tiles_per_block = ceil_div(tiles, splits),
                            .resident = resident,
                            .warps = threads / 32,
                            .prefetches = tiling.stages > 1,
                            .contiguous = target.contiguous(sweep.target())};
  const auto prepare = [=] {
    Program program =
        sweep.gradient()
            ? sweep.program("gpu/conv/narrow/diagonal_gradient.cu", "narrow_diagonal_gradient",
                            threads, size, lead)
            : sweep.program("gpu/conv/narrow/diagonal.cu", "narrow_diagonal", threads, size, lead);
    define_tiles(program, sweep, source, target, resident);
    program.define("WARP_CHUNKS", warp_chunks(sweep))
        .define("STAGES", tiling.stages)
        .define("DENSE_FILTER", dense_filter);
    return sweep.executor({program, grid, tiles, splits, parts}, size);
  };
  const std::string name =
      concat("narrow_diagonal_", size, "_warps", threads / 32, "_stages", tiling.stages);
  return sweep.candidate(name, tiled_seconds(sweep, work, occupancy), parts, prepare);
}

// From a short menu, so that a new image size seldom needs a new kernel: the lengths that waste
// little of the axis, up to the first that covers it.
std::vector<int64_t> lengths(std::initializer_list<int64_t> menu, int64_t size, int64_t multiple) {
  std::vector<int64_t> chosen;
  for (const int64_t entry : menu) {
    const int64_t length = round_up(entry, multiple);
    if (!chosen.empty() && chosen.back() >= size) break;
    if (chosen.empty() ||
        (length > chosen.back() && (length >= size || 4 * round_up(size, length) <= 5 * size)))
      chosen.push_back(length);
  }
  return chosen;
}

}  // namespace

Candidates diagonal_candidates(const Sweep& sweep) {
  if (std::string reason = refusal(sweep); !reason.empty())
    return {Candidate::refused("narrow_diagonal", reason)};
  const int64_t unit = 8 * depth_chunks(sweep);
  const int64_t up = sweep.columns.up;
  Candidates all;
  for (const int64_t most :
       lengths({8, 16, 24, 32, 48, 64, 72, 96, 128, 160}, sweep.channels(), unit)) {
    const int64_t channels = std::min(most, round_up(sweep.channels(), unit));
    for (const int64_t rows : lengths({1, 4, 7, 8, 14, 16}, sweep.rows.target, sweep.rows.up)) {
      for (const int64_t strip :
           lengths({8, 14, 16, 28, 32, 56, 64, 128}, ceil_div(sweep.columns.target, up), 1)) {
        const TileSize size{strip == 8 ? 2 : 1, channels, rows, strip * up};
        for (const int64_t strip_warps : {1, 2, 4}) {
          for (const int64_t stages : {1, 2}) {
            if (auto candidate = with_tiling(sweep, {size, strip_warps, stages}))
              all.push_back(std::move(*candidate));
          }
        }
      }
    }
  }
  if (all.empty()) return {Candidate::refused("narrow_diagonal", "no tile fits a multiprocessor")};
  return shortlist(std::move(all), sweep.conv);
}

}  // namespace lamina::gpu::narrow
