// Plans diagonal.cu and diagonal_gradient.cu.
#include <optional>

#include "core/error.hpp"
#include "gpu/conv/cost.hpp"
#include "gpu/conv/families.hpp"
#include "gpu/conv/narrow/kernels.hpp"
#include "gpu/conv/narrow/tile.hpp"
#include "gpu/lib/epilogue.hpp"

namespace lamina::gpu::narrow {
namespace {

// Registers that a thread may spend on the filter, and on its gradient.
constexpr int64_t most_weights = 84;
constexpr int64_t most_sums = 176;

// Home tiles are 8 x 8, which wastes little of any image. The slack is well under the error of
// tiled_seconds.
constexpr int64_t home_side = 8;
constexpr double home_slack = 1.05;

int64_t source_octets(const Sweep& sweep) { return ceil_div(sweep.source_group(), 8); }
int64_t octet_chunks(const Sweep& sweep) { return size_of(sweep.conv.dtype()) / 2; }

// Those registers, for each target octet.
int64_t kept_registers(const Sweep& sweep) {
  const int64_t slices = sweep.columns.taps * source_octets(sweep);
  return sweep.rows.taps *
         (sweep.gradient() ? 2 * round_up(slices, 2) : slices * octet_chunks(sweep));
}

// Two target octets share their source fragments, if they are of one group and registers allow.
int64_t warp_octets(const Sweep& sweep) {
  return source_octets(sweep) % 2 == 0 && 2 * kept_registers(sweep) <= most_weights ? 2 : 1;
}

// Of an epilogue that is not simple.
std::string fusion_refusal(const ops::Epilogue& epilogue, const Operand& result) {
  if (epilogue.by_image() || epilogue.has_mask() || (epilogue.saved && !epilogue.mirrored))
    return "fuses no mask, saves nothing, and keeps no totals for each image";
  if (result.vector_width(1) == 1) return "fuses only with aligned channels innermost";
  for (const Operand& stream : epilogue.streams()) {
    if (stream.strides != result.strides || stream.alignment < result.alignment)
      return concat("needs ", stream.name, " laid out like the result");
  }
  return "";
}

std::string refusal(const Sweep& sweep) {
  std::string reason = tensor_core_refusal(sweep.conv, sweep.device->capabilities());
  if (!reason.empty()) return reason;
  if (sweep.conv.on_volumes()) return "takes no volumes";

  const int64_t width = sweep.source_group();
  if (width != sweep.target_group() || (8 % width != 0 && width % 8 != 0)) {
    return "needs as many inputs as outputs in a group: 1, 2, 4 or a multiple of 8";
  }
  if (kept_registers(sweep) > (sweep.gradient() ? most_sums : most_weights))
    return "the filter is too large";
  if (sweep.columns.up > 1 && sweep.columns.step != -1)
    return "takes a stride or a dilation, not both";
  const ops::Epilogue epilogue = sweep.conv.epilogue();
  return epilogue.is_simple() ? "" : fusion_refusal(epilogue, sweep.target());
}

struct Tiling {
  TileSize size;
  int64_t strip_warps;
  int64_t stages;
};

int64_t registers(const Sweep& sweep, const Tiling& tiling, bool gathers) {
  const Axis& rows = sweep.rows;
  const int64_t octets = warp_octets(sweep);
  const int64_t slices =
      ceil_div(sweep.columns.taps, sweep.columns.up) * source_octets(sweep) * octet_chunks(sweep);
  const int64_t live_rows =
      std::min(tiling.size.rows, ceil_div(sweep.conv.rows.span(), rows.down) + rows.up);
  const int64_t computing =
      sweep.gradient() ? 2 * live_rows * octets + slices + 8 : 4 * live_rows * octets + 3 * slices;
  const ops::Epilogue epilogue = sweep.conv.epilogue();
  const int64_t fusing = (epilogue.scale ? 2 * octets : 0) + (epilogue.is_simple() ? 0 : 14);
  return 38 + fusing + (kept_registers(sweep) + 2) * octets +
         std::max<int64_t>(computing, gathers ? gather_registers + 16 : 16);
}

Work arithmetic(const Sweep& sweep, const TileSize& size, int64_t strips) {
  const int64_t octets = strips * size.channels / 8;
  const int64_t slices =
      round_up(sweep.columns.taps * source_octets(sweep), sweep.gradient() ? 2 : 1) *
      octet_chunks(sweep);
  const int64_t halves = octets * slices * sweep.rows.taps * size.rows / sweep.rows.up;
  const int64_t loads = octets * slices * sweep.rows.span(size.rows) / warp_octets(sweep);
  const int64_t results = octets * size.rows * sweep.columns.up;
  const int64_t per_load = is_16_bit(sweep.conv.dtype()) ? 1 : 10;  // tf32 is rounded word by word
  const int64_t instructions =
      (halves + per_load * loads) / 2 + results * (sweep.gradient() ? 3 * per_load : 22);
  const ops::Epilogue epilogue = sweep.conv.epilogue();
  const double fusing = epilogue_instructions(epilogue) + (epilogue.is_simple() ? 0 : 2);
  return {
      .instructions = static_cast<double>(instructions) + 4 * fusing * static_cast<double>(results),
      .half_products = static_cast<double>(halves)};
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
  const int64_t threads = 32 * size.channels / 8 / warp_octets(sweep) * tiling.strip_warps;
  if (strips % tiling.strip_warps != 0 || threads > 640) return std::nullopt;

  // Pairs of columns are read from even positions.
  const int64_t multiple =
      is_16_bit(sweep.conv.dtype()) && sweep.source().vector_width(3) > 1 ? 2 : 1;
  const int64_t lead = floor_mod(columns.lowest(), multiple);
  const TileSize source_size{size.images, size.channels, sweep.rows.span(size.rows),
                             round_up(lead + columns.span(size.columns), multiple)};
  const auto source = SharedTile::of_channels(sweep.source(), source_size, columns.down,
                                              strip_columns, strip_columns * columns.down, true);
  const ops::Epilogue epilogue = sweep.conv.epilogue();
  const auto target =
      SharedTile::of_channels(sweep.target(), size, columns.up, strip_columns, size.columns,
                              sweep.gradient() || !epilogue.is_simple());
  const bool gathers = !source.asynchronous() || !target.asynchronous();
  if (tiling.stages > 1 && gathers) return std::nullopt;

  const bool dense_filter = has_dense_filter(sweep.conv);
  const int64_t filter_bytes = dense_filter ? size_of(sweep.conv.dtype()) * size.channels *
                                                  sweep.source_group() * sweep.conv.taps()
                                            : 0;
  const auto streams = std::ssize(epilogue.streams());
  const int64_t target_bytes = sweep.gradient()
                                   ? tiling.stages * target.bytes
                                   : std::max((1 + streams) * target.bytes, filter_bytes);
  const int64_t shared_bytes =
      std::max(tiling.stages * source.bytes + target_bytes, epilogue.totals ? 32 * threads : 0);
  const int64_t resident =
      resident_groups(device, threads, registers(sweep, tiling, gathers), shared_bytes, gathers);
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
  for (int64_t i = 0; i < streams; ++i)
    results = results + target.transfer(sweep.target(), threads);
  const Work work =
      source.transfer(sweep.source(), threads) + results + arithmetic(sweep, size, strips);
  const Occupancy occupancy{.blocks = grid.groups,
                            .tiles_per_block = ceil_div(tiles, splits),
                            .resident = resident,
                            .warps = threads / 32,
                            .prefetches = tiling.stages > 1,
                            .contiguous_bytes = target.contiguous_bytes(sweep.target())};
  const auto prepare = [=] {
    Program program =
        sweep.gradient()
            ? sweep.program("gpu/conv/narrow/diagonal_gradient.cu", "narrow_diagonal_gradient",
                            threads, size, lead)
            : sweep.program("gpu/conv/narrow/diagonal.cu", "narrow_diagonal", threads, size, lead);
    define_tiles(program, sweep, source, target, resident);
    program.define("WARP_OCTETS", warp_octets(sweep))
        .define("SCALABLE", sweep.conv.scalable())
        .define("STAGES", tiling.stages)
        .define("DENSE_FILTER", dense_filter);
    return sweep.executor({program, grid, tiles, splits, parts}, size);
  };
  const std::string name =
      concat("narrow_diagonal_", size, "_warps", threads / 32, "_stages", tiling.stages);
  return with_joined_totals(
      sweep.candidate(name, tiled_seconds(sweep, work, occupancy), parts, prepare), epilogue,
      splits, *sweep.device);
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
  const int64_t unit = 8 * source_octets(sweep);
  const int64_t up = sweep.columns.up;
  Candidates all;
  std::vector<bool> homes;
  for (const int64_t most :
       lengths({8, 16, 24, 32, 48, 64, 72, 96, 128, 160}, sweep.channels(), unit)) {
    const int64_t channels = std::min(most, round_up(sweep.channels(), unit));
    for (const int64_t rows : lengths({1, 4, 7, 8, 14, 16}, sweep.rows.target, sweep.rows.up)) {
      for (const int64_t strip :
           lengths({8, 14, 16, 28, 32, 56, 64, 128}, ceil_div(sweep.columns.target, up), 1)) {
        const TileSize size{strip == 8 ? 2 : 1, channels, rows, strip * up};
        for (const int64_t strip_warps : {1, 2, 4}) {
          for (const int64_t stages : {1, 2}) {
            auto candidate = with_tiling(sweep, {size, strip_warps, stages});
            if (!candidate) continue;
            all.push_back(std::move(*candidate));
            homes.push_back(rows == home_side && strip == home_side);
          }
        }
      }
    }
  }
  if (all.empty()) return {Candidate::refused("narrow_diagonal", "no tile fits a multiprocessor")};
  favour_home(all, home_slack, [&](size_t i) { return homes[i]; });
  return shortlist(std::move(all), sweep.conv);
}

}  // namespace lamina::gpu::narrow
