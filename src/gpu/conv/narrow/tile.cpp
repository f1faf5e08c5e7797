#include "gpu/conv/narrow/tile.hpp"

#include <cmath>

#include "gpu/conv/cost.hpp"
#include "gpu/conv/families.hpp"

namespace lamina::gpu::narrow {
namespace {

// The smallest pitch of at least `bytes` that moves on by `chunks` through the eight 16-byte groups
// of banks.
int64_t skewed(int64_t bytes, int64_t chunks) {
  return bytes + floor_mod(16 * chunks - bytes, 128);
}

}  // namespace

SharedTile SharedTile::of_channels(const Layout& images, const TileSize& size, int64_t deal,
                                   int64_t strip_columns, int64_t start_multiple, bool loaded) {
  const int64_t chunks = size.channels * size_of(images.dtype) / 16;
  const int64_t run = images.vector_width(1);
  const bool paired = is_16_bit(images.dtype) && images.vector_width(3) > 1 &&
                      size.columns % 2 == 0 && start_multiple % 2 == 0;
  // cp.async fetches each chunk on its own unless a pixel's chunks stay together. They then need
  // padding to spread a strip's pixels over the banks; tiles that are filled otherwise do not.
  const bool by_pixel = loaded && run > 1;
  const int64_t line_chunks = by_pixel ? chunks | 1 : 1;
  const int64_t row_pitch = 16 * line_chunks * round_up(size.columns, deal);
  const int64_t image_pitch = skewed(size.rows * row_pitch, strip_columns * line_chunks);
  const int64_t all_images = size.images * image_pitch;
  const int64_t chunk_pitch =
      by_pixel ? 16 : skewed(all_images, 8 % chunks == 0 ? 8 / chunks : chunks | 1);
  return {.size = size,
          .chunks_of_channels = true,
          .chunks = chunks,
          .lines = size.columns,
          .chunk_pitch = chunk_pitch,
          .line_pitch = 16 * line_chunks,
          .deal = deal,
          .row_pitch = row_pitch,
          .image_pitch = image_pitch,
          .bytes = round_up(by_pixel ? all_images : chunks * chunk_pitch, 128),
          .run = run,
          .pair = paired ? 2 : 1};
}

SharedTile SharedTile::of_columns(const Layout& images, const TileSize& size) {
  const int64_t chunks = size.columns / 8;
  const bool paired = images.vector_width(1) > 1 && size.channels % 2 == 0;
  const int64_t row_pitch = 16 * (chunks | 1);
  const int64_t line_pitch = skewed(size.rows * row_pitch, chunks | 1);
  return {.size = size,
          .chunks_of_channels = false,
          .chunks = chunks,
          .lines = size.channels,
          .chunk_pitch = 16,
          .line_pitch = line_pitch,
          .deal = 1,
          .row_pitch = row_pitch,
          .image_pitch = 0,
          .bytes = round_up(size.channels * line_pitch, 128),
          .run = images.vector_width(3),
          .pair = paired ? 2 : 1};
}

std::array<int64_t, 12> SharedTile::parameters() const {
  return {chunks_of_channels, chunks,      lines, size.rows, chunk_pitch, line_pitch, deal,
          row_pitch,          image_pitch, bytes, run,       pair};
}

int64_t SharedTile::contiguous_bytes(const Layout& images) const {
  const int64_t channels = std::min(size.channels, images.shape[1]);
  const int64_t rows = std::min(size.rows, images.shape[2]);
  const int64_t columns = std::min(size.columns, images.shape[3]);
  const Dims& strides = images.strides;
  const int64_t elements = strides[1] == 1   ? channels * (strides[3] == channels ? columns : 1)
                           : strides[3] == 1 ? columns * (strides[2] == columns ? rows : 1)
                                             : 1;
  return elements * size_of(images.dtype);
}

Work SharedTile::transfer(const Layout& images, int64_t threads) const {
  const int64_t element_bytes = size_of(images.dtype);
  const int64_t elements = size.images * std::min(size.channels, images.shape[1]) *
                           std::min(size.rows, images.shape[2]) *
                           std::min(size.columns, images.shape[3]);
  const int64_t piece = contiguous_bytes(images);
  const bool on_sectors =
      images.strides[1] == 1 && piece % 32 == 0 && images.strides[3] * element_bytes % 32 == 0;
  // Pieces of less than a chunk cost about two sectors each.
  const int64_t wasted = on_sectors ? 0 : piece < 16 ? 56 : piece == 16 ? 16 : 30;
  // Lanes that gather step across lines, so they stray unless lines are neighbours in memory.
  const bool strays = !asynchronous() && images.strides[chunks_of_channels ? 3 : 1] != 1;
  const int64_t sectors =
      strays ? elements : elements * element_bytes / piece * (piece + wasted) / 32;
  const int64_t accesses =
      size.images * size.rows * size.columns * size.channels / (asynchronous() ? run : pair);
  const int64_t batches = asynchronous() ? 0 : ceil_div(accesses, threads * gather_registers);
  return {.sectors = static_cast<double>(sectors),
          .instructions = static_cast<double>(accesses) / 32 * (asynchronous() ? 8 : 10),
          .round_trips = static_cast<double>(batches)};
}

int64_t resident_groups(const Capabilities& device, int64_t threads, int64_t registers,
                        int64_t shared_bytes, bool leave_cache) {
  constexpr int64_t reserved_bytes = 1024;
  constexpr int64_t most_blocks = 16;
  if (registers > 255) return 0;
  // Each quarter of a multiprocessor has 512 registers for each lane, and room for 12 warps or
  // more.
  const int64_t warps = 4 * std::min<int64_t>(512 / round_up(registers, 8), 12);
  const int64_t memory =
      (device.local_memory_bytes + reserved_bytes) * (leave_cache ? 72 : 100) / 100;
  return std::min({warps / (threads / 32), memory / (shared_bytes + reserved_bytes), most_blocks});
}

// Fitted to about a thousand timings of tilings on an H100, where it errs by 13% (rms). Resources
// that work side by side add up like the sides of a right triangle.
double tiled_seconds(const Sweep& sweep, const Work& work, const Occupancy& occupancy) {
  constexpr double latency = 830;
  const Capabilities& device = sweep.device->capabilities();
  const auto warps = static_cast<double>(occupancy.warps);
  const double computing =
      std::hypot(0.76 * work.half_products, 0.35 * work.instructions + 20 * warps);
  const double waiting = latency * std::max(1.0, work.round_trips) + 0.6 * work.sectors;
  const double unaided = computing * std::max(1.0, 5 / warps);
  const double lone_block = occupancy.prefetches ? std::hypot(waiting, unaided) : waiting + unaided;

  const int64_t blocks_per_unit = ceil_div(occupancy.blocks, device.compute_units);
  const auto together = static_cast<double>(std::min(occupancy.resident, blocks_per_unit));
  const double cycles = std::hypot(computing, 0.82 * work.sectors, lone_block / together) *
                        static_cast<double>(blocks_per_unit * occupancy.tiles_per_block);
  const double partial_lines =
      std::max(0.0, 128 / static_cast<double>(occupancy.contiguous_bytes) - 1);
  return ramp_seconds +
         std::hypot(cycles / cycles_per_second,
                    0.87 * (1 + 0.1 * partial_lines) * memory_seconds(device, sweep.conv));
}

void define_tiles(Program& program, const Sweep& sweep, const SharedTile& source,
                  const SharedTile& target, int64_t resident) {
  program.define("FORMAT", tensor_core_format(sweep.conv.dtype()))
      .define("RESIDENT_GROUPS", resident);
  program.define("GATHER_REGISTERS", gather_registers);
  program.define_list("SOURCE_TILE", source.parameters())
      .define_list("TARGET_TILE", target.parameters());
}

}  // namespace lamina::gpu::narrow
