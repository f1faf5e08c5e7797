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
  if (!is_16_bit(sweep.conv.dtype())) return "needs a 16-bit type";
  if (sweep.source_group() > 1 || sweep.target_group() > 1)
    return "needs one channel in each group";
  if (sweep.rows.up > 1 || sweep.columns.up > 1) return "takes no stride in backward_data";
  return "";
}

std::optional<Candidate> with_tile(const Sweep& sweep, const TileSize& size) {
  const Capabilities& device = sweep.device->capabilities();
  const Axis& columns = sweep.columns;
  const bool gradient = sweep.gradient();
  const int64_t threads = 32 * size.channels;
  const int64_t lead = floor_mod(columns.lowest(), sweep.source().vector_width(3));
  const int64_t band = ceil_div(lead + columns.span(8), 8);
  const int64_t target_chunks = size.columns / 8;
  const int64_t source_chunks = (target_chunks - 1) * columns.down + band;

  // The filter gradient has sums for only so many rows of taps at a time.
  const int64_t all_pairs = ceil_div(sweep.rows.taps, 2);
  const int64_t tap_blocks = gradient ? ceil_div(all_pairs, std::max<int64_t>(1, 20 / band)) : 1;
  const int64_t tap_pairs = ceil_div(all_pairs, tap_blocks);
  Axis rows = sweep.rows;
  if (gradient) rows.taps = 2 * tap_pairs;

  const auto source = SharedTile::of_columns(
      sweep.source(), {1, size.channels, rows.span(size.rows), 8 * source_chunks});
  auto target = SharedTile::of_columns(sweep.target(), size);
  if (!gradient) target.line_pitch = source.line_pitch;
  const int64_t padded_filter_bytes = 2 * size.channels * rows.taps * (7 * columns.down + 8 * band);
  const int64_t shared_bytes = source.bytes + (gradient ? target.bytes : padded_filter_bytes);
  const int64_t gathering =
      source.asynchronous() && target.asynchronous() ? 0 : 8 * gather_batch + 16;
  const int64_t registers =
      gradient ? 44 + 4 * tap_pairs * band + std::max(2 * target_chunks + 16, gathering)
               : 48 + 2 * band + std::max(5 * size.rows / 16 * target_chunks, gathering);
  const int64_t resident = resident_blocks(device, threads, registers, shared_bytes);
  const int64_t tiles = sweep.tiles(size);
  const int64_t blocks_per_split = ceil_div(sweep.channels(), size.channels) * tap_blocks;
  const int64_t splits =
      gradient ? std::clamp<int64_t>(resident * device.compute_units / blocks_per_split, 1, tiles)
               : tiles;
  if (resident == 0 || blocks_per_split * splits > INT32_MAX) return std::nullopt;
  const Grid grid{blocks_per_split * splits, static_cast<int>(threads),
                  static_cast<int>(shared_bytes)};

  const auto sweeps = static_cast<double>(size.channels * rows.taps * size.rows / 16);
  const auto halves = sweeps * static_cast<double>(target_chunks * band);
  const auto loads =
      sweeps * static_cast<double>(source_chunks + (gradient ? 0 : 16 * band / size.rows));
  const auto results = static_cast<double>(size.channels * size.rows / 16 * target_chunks);
  Work stores = target.transfer(sweep.target(), threads);
  if (!gradient) stores.round_trips = 0;
  const Work work =
      source.transfer(sweep.source(), threads) + stores +
      Work{.instructions =
               halves + loads +
               (gradient ? 0 : 22 * results + static_cast<double>(padded_filter_bytes) / 4),
           .half_products = halves};
  const Occupancy occupancy{grid.groups, ceil_div(tiles, splits),          resident, size.channels,
                            false,       target.contiguous(sweep.target())};
  const auto prepare = [=] {
    const char* entry = gradient ? "narrow_banded_gradient" : "narrow_banded";
    Program program = sweep.program("gpu/conv/narrow/banded.cu", entry, threads, size, lead);
    define_tiles(program, sweep, source, target, resident);
    program.define("BAND", band).define("TAP_PAIRS", tap_pairs);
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
