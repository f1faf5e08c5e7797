// Plans banded.cu.
#include <optional>

#include "core/error.hpp"
#include "gpu/conv/cost.hpp"
#include "gpu/conv/families.hpp"
#include "gpu/conv/narrow/kernels.hpp"
#include "gpu/conv/narrow/tile.hpp"

namespace lamina::gpu::narrow {
namespace {

std::string refusal(const Sweep& sweep) {
  std::string reason = tensor_core_refusal(sweep.conv, sweep.device->capabilities());
  if (!reason.empty()) return reason;
  if (sweep.conv.on_volumes()) return "takes no volumes";
  if (!is_16_bit(sweep.conv.dtype())) return "needs a 16-bit type";
  if (sweep.source_group() > 1 || sweep.target_group() > 1)
    return "needs one channel in each group";
  if (sweep.rows.up > 1 || sweep.columns.up > 1) return "takes no stride in backward_data";
  return "";
}

// How the chunks of a tile's rows meet.
struct Band {
  int64_t lead;  // columns before the first that is needed, which align the source
  int64_t blocks, skipped_chunks, source_chunks;
  int64_t products;  // pairs of a source and a target chunk that meet
};

Band band_of(const Sweep& sweep, int64_t target_chunks, bool trimmed) {
  const Axis& columns = sweep.columns;
  Band band{};
  band.lead = floor_mod(columns.lowest(), trimmed ? 8 : sweep.source().vector_width(3));
  band.blocks = ceil_div(band.lead + columns.span(8), 8);
  band.skipped_chunks = trimmed ? (band.lead - columns.lowest()) / 8 : 0;
  band.source_chunks = (target_chunks - 1) * columns.down + (trimmed ? columns.down : band.blocks);
  for (int64_t chunk = 0; chunk < target_chunks; ++chunk) {
    const int64_t first = chunk * columns.down - band.skipped_chunks;
    const auto clip = [&](int64_t j) { return std::clamp<int64_t>(j, 0, band.source_chunks); };
    band.products += clip(first + band.blocks) - clip(first);
  }
  return band;
}

Band best_band(const Sweep& sweep, int64_t tile_columns) {
  const Axis& columns = sweep.columns;
  const Band whole = band_of(sweep, tile_columns / 8, false);
  const bool spans_image =
      columns.target <= tile_columns && columns.source <= tile_columns * columns.down;
  if (!spans_image || columns.lowest() > 0) return whole;
  const Band trimmed = band_of(sweep, tile_columns / 8, true);
  return trimmed.products <= whole.products ? trimmed : whole;
}

Work arithmetic(const Sweep& sweep, const TileSize& size, const Band& band, int64_t row_taps) {
  const int64_t row_blocks = size.channels * size.rows / 16;
  const int64_t products = row_blocks * row_taps * band.products;
  int64_t instructions = products + row_blocks * row_taps * band.source_chunks;
  if (!sweep.gradient()) {
    instructions +=
        size.channels * row_taps * (4 + 3 * band.blocks) + 22 * row_blocks * size.columns / 8;
  }
  return {.instructions = static_cast<double>(instructions),
          .half_products = static_cast<double>(products)};
}

std::optional<Candidate> with_tile(const Sweep& sweep, const TileSize& size) {
  const Capabilities& device = sweep.device->capabilities();
  const bool gradient = sweep.gradient();
  const int64_t threads = 32 * size.channels;
  const Band band = best_band(sweep, size.columns);

  // The filter gradient has sums for only so many rows of taps at a time.
  const int64_t all_pairs = ceil_div(sweep.rows.taps, 2);
  const int64_t tap_blocks =
      gradient ? ceil_div(all_pairs, std::max<int64_t>(1, 20 / band.blocks)) : 1;
  const int64_t tap_pairs = ceil_div(all_pairs, tap_blocks);
  Axis rows = sweep.rows;
  if (gradient) rows.taps = 2 * tap_pairs;

  const auto source = SharedTile::of_columns(
      sweep.source(), {1, size.channels, rows.span(size.rows), 8 * band.source_chunks});
  auto target = SharedTile::of_columns(sweep.target(), size);
  if (!gradient) target.line_pitch = source.line_pitch;
  const int64_t padded_taps =
      gradient ? 0 : size.channels * rows.taps * (7 * sweep.columns.down + 8 * band.blocks);
  const int64_t shared_bytes =
      gradient ? std::max(source.bytes + target.bytes, 256 * band.blocks * size.channels)
               : source.bytes + 2 * padded_taps;
  Work stores = target.transfer(sweep.target(), threads);
  if (!gradient) stores.round_trips = 0;
  Work work =
      source.transfer(sweep.source(), threads) + stores + arithmetic(sweep, size, band, rows.taps);

  // Small blocks that come and go overlap best, unless padding the filter outweighs a tile's work.
  const double padding = static_cast<double>(padded_taps) / 2;
  const bool several_tiles = gradient || 3 * padding > work.instructions;
  const int64_t gathering =
      source.asynchronous() && target.asynchronous() ? 0 : gather_registers + 16;
  const int64_t registers =
      gradient ? 44 + 4 * tap_pairs * band.blocks + std::max(size.columns / 4 + 16, gathering)
               : (several_tiles ? 72 : 48) + 2 * band.blocks +
                     std::max(5 * size.rows * size.columns / 128, gathering);
  const int64_t resident = resident_groups(device, threads, registers, shared_bytes);
  const int64_t tiles = sweep.tiles(size);
  const int64_t blocks_per_split = ceil_div(sweep.channels(), size.channels) * tap_blocks;
  const int64_t waves = gradient ? 1 : 4;
  const int64_t splits =
      several_tiles ? std::clamp<int64_t>(
                          waves * resident * device.compute_units / blocks_per_split, 1, tiles)
                    : tiles;
  if (resident == 0 || blocks_per_split * splits > INT32_MAX) return std::nullopt;
  const Grid grid{blocks_per_split * splits, static_cast<int>(threads),
                  static_cast<int>(shared_bytes)};

  const Occupancy occupancy{.blocks = grid.groups,
                            .tiles_per_block = ceil_div(tiles, splits),
                            .resident = resident,
                            .warps = size.channels,
                            .prefetches = false,
                            .contiguous_bytes = target.contiguous_bytes(sweep.target())};
  work.instructions += padding / static_cast<double>(occupancy.tiles_per_block);
  const auto prepare = [=] {
    const char* entry = gradient ? "narrow_banded_gradient" : "narrow_banded";
    Program program = sweep.program("gpu/conv/narrow/banded.cu", entry, threads, size, band.lead);
    define_tiles(program, sweep, source, target, resident);
    program.define("BAND", band.blocks).define("SKIPPED_CHUNKS", band.skipped_chunks);
    program.define("SOURCE_CHUNKS", band.source_chunks).define("TAP_PAIRS", tap_pairs);
    program.define("SEVERAL_TILES", several_tiles);
    return sweep.executor({program, grid, tiles, splits, splits}, size);
  };
  return sweep.candidate(concat("narrow_banded_", size), tiled_seconds(sweep, work, occupancy),
                         splits, prepare);
}

}  // namespace

Candidates banded_candidates(const Sweep& sweep) {
  if (std::string reason = refusal(sweep); !reason.empty())
    return {Candidate::refused("narrow_banded", reason)};
  Candidates all;
  for (const int64_t channels : {1, 2, 4, 8, 16}) {
    for (const int64_t rows : {16, 32, 64}) {
      for (const int64_t columns : {8, 16, 32, 56, 64}) {
        if (auto candidate = with_tile(sweep, {1, channels, rows, columns}))
          all.push_back(std::move(*candidate));
      }
    }
  }
  if (all.empty()) return {Candidate::refused("narrow_banded", "no tile fits a multiprocessor")};
  return shortlist(std::move(all), sweep.conv);
}

}  // namespace lamina::gpu::narrow
