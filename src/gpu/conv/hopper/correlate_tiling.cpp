// Fits a shape of tile to a correlation and its epilogue, and estimates its time.
#include <bit>
#include <numeric>

#include "gpu/conv/cost.hpp"
#include "gpu/conv/hopper/correlation.hpp"
#include "gpu/lib/epilogue.hpp"

namespace lamina::gpu::hopper {
namespace {

// bench/survey/fit.py fits these to an H100's times. The cycles are for a column of 64 rows.
constexpr double sent_byte_cycles = 2.5;
constexpr double drained_byte_cycles = 4;
constexpr double drained_vector_cycles = 12;
constexpr double instruction_cycles = 1.4;
constexpr double shared_pixel_penalty = 0.15;
constexpr double shared_line_penalty = 0.5;
constexpr double unaligned_plane_penalty = 1;
constexpr double three_blocks_slowness = 1.04;
// Each step in halves loads its own filters, and competes with the epilogue for instructions.
constexpr double halves_step_cycles = 110;
constexpr double fused_halves_step_cycles = 190;

// Stores one chunk, if TMA can do that without touching anything else.
std::optional<cuda::TiledMap> map_result(const Correlation& problem, int parts) {
  const Operand& result = problem.conv.result();
  const ops::Epilogue epilogue = problem.conv.epilogue();
  const int64_t size = size_of(result.dtype);
  const int64_t columns = 64 / size, channels = problem.box_channels(result.dtype);
  // It finishes the 16 bytes in which the channels end, and knows nothing of groups.
  if (problem.rows % (problem.conv.groups > 1 ? channels : 16 / size) != 0 || problem.has_gaps() ||
      (epilogue.has_mask() && !epilogue.mirrored))
    return std::nullopt;
  const std::optional<Layout> list = pixel_list(problem, parts > 0);
  if (!list && parts == 0) return std::nullopt;
  auto tensor = map_tensor(list.value_or(result), channels_innermost);
  if (!tensor) return std::nullopt;
  tensor->round_to_tf32 = false;
  tensor->swizzle_bytes = static_cast<int>(channels * size);
  const int64_t width = list ? columns : int64_t{8} * parts;
  return cuda::TiledMap{*tensor, {channels, width, columns / width, 1}};
}

// Loads one chunk of the stores from a tensor of the result's shape.
std::optional<Map> map_stream(const Correlation& problem, const Operand& stream, int parts) {
  cuda::MappedTensor tensor = map_tensor(stream, channels_innermost).value();
  tensor.round_to_tf32 = false;
  const auto columns = static_cast<int>(64 / size_of(stream.dtype));
  const auto channels = static_cast<int>(problem.box_channels(stream.dtype));
  tensor.swizzle_bytes = channels * static_cast<int>(size_of(stream.dtype));
  const auto walk = [&](const Axis& axis) {
    const int64_t step = problem.backward ? axis.window.stride : 1;
    return Walk{0, axis.walk.count, step, step - 1};
  };
  const Walk h = walk(problem.h), w = walk(problem.w);
  if (parts == 0) return map_windows(tensor, walk(problem.d), h, w, channels, columns);
  if (std::max(h.step, w.step) > 8) return std::nullopt;
  const int width = 8 * parts;
  return cuda::TiledMap{
      tensor, {channels, width * w.step, columns / width * h.step, 1}, {1, w.step, h.step, 1}};
}

bool saves_values(const ops::Epilogue& epilogue) {
  return epilogue.saved && !epilogue.mirrored && !epilogue.has_mask();
}

// The registers that a thread can give to its sums, beside those that the epilogue needs.
int most_sums_beside(const ops::Epilogue& epilogue) { return epilogue.mirrored ? 160 : 192; }

// As many of the stores' chunks as fit the instruction cache: all, or a whole fraction of a
// block's.
int unrolled_chunks(const ops::Conv& conv, const TileShape& shape) {
  constexpr double most_instructions = 2000;
  const auto columns = static_cast<int>(64 / size_of(conv.result().dtype));
  const double each = (4 + epilogue_instructions(conv.epilogue())) * columns / 2;
  const int per_block = shape.columns / columns;
  if (shape.row_blocks * per_block * each <= most_instructions) return shape.row_blocks * per_block;
  int count = per_block;
  while (count > 1 && (per_block % count != 0 || count * each > most_instructions)) --count;
  return count;
}

// Whether the tiling can take the rest of the epilogue. A spot has `lefts` tiles.
bool add_epilogue(TiledCorrelation& tiling, const Correlation& problem, int64_t lefts,
                  const Capabilities& device) {
  const ops::Epilogue epilogue = problem.conv.epilogue();
  const TileShape& shape = tiling.pipeline.shape;
  const int parts = tiling.patches ? shape.parts : 0;
  if (shape.cluster > 1) return epilogue.is_simple();
  tiling.result_map = map_result(problem, parts);
  if (tiling.result_map) {
    tiling.pipeline.sent_results = saves_values(epilogue) ? 2 : 1;
    tiling.pipeline.unrolled_chunks = unrolled_chunks(problem.conv, shape);
  }
  for (const Operand& stream : epilogue.streams()) {
    const std::optional<Map> map = map_stream(problem, stream, parts);
    if (!map) return false;
    tiling.stream_maps.push_back(*map);
  }
  tiling.pipeline.streams = static_cast<int>(tiling.stream_maps.size());
  if (!epilogue.is_simple() && shape.row_blocks * shape.columns / 2 > most_sums_beside(epilogue))
    return false;

  const int64_t pixels = problem.d.walk.count * tiling.down * tiling.across;
  const bool spans_images = !tiling.patches && !problem.planes && pixels % shape.columns != 0;
  if (epilogue.by_image() && spans_images) return false;
  if (!epilogue.totals) return true;
  tiling.segment_spots = tiling.tiles / lefts / epilogue.totals.shape[1];
  const int64_t round = std::min<int64_t>(tiling.tiles, device.compute_units) * shape.teams();
  tiling.period = std::min(tiling.segment_spots, round / std::gcd(round, lefts));
  return true;
}

// Clusters of more than two blocks need neighbouring multiprocessors. Past half of the device they
// are seldom free while the kernel before still runs.
bool clusters_fit(int64_t blocks, int cluster, const Capabilities& device) {
  return blocks * (cluster > 2 ? 2 : 1) <= device.compute_units &&
         cluster <= device.max_cluster_size();
}

}  // namespace

std::optional<TiledCorrelation> tile(const Correlation& problem, TileShape shape, int parts,
                                     const Capabilities& device) {
  const int64_t all_slices = problem.all_slices();
  const int slices = static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>(all_slices, 4)));
  const int line_bytes = slices * slice_bytes;
  const int channels = static_cast<int>(line_bytes / size_of(problem.conv.dtype()));
  cuda::MappedTensor source =
      map_tensor(problem.source, problem.planes ? pixels_innermost : channels_innermost).value();
  if (!problem.planes) source.swizzle_bytes = line_bytes;

  const Walk& h = problem.h.walk;
  const Walk& w = problem.w.walk;
  const bool patches = parts > 0;
  shape.parts = std::max(parts, 1);
  // In a cluster, the last chunk's overhang reads as zeros.
  const int64_t chunks = ceil_div(all_slices, slices);
  const int64_t last_slices = shape.cluster > 1 ? slices : all_slices - (chunks - 1) * slices;
  if (shape.cluster > 1 && (chunks % shape.cluster != 0 || problem.conv.groups > 1))
    return std::nullopt;
  const Pipeline pipeline{problem.conv.dtype(),          shape, slices,
                          static_cast<int>(last_slices), 0,     patches};
  TiledCorrelation tiling{pipeline, patches, 0, {}, w.count, h.count, 0, shape.columns};
  tiling.pipeline.halves = problem.halves;
  if (problem.planes) {
    if (patches || shape.columns % panel_pixels != 0) return std::nullopt;
    tiling.source_map = cuda::TiledMap{source, {panel_pixels, channels, 1, 1}};
    tiling.across = ceil_div(w.count, shape.columns);
  } else if (patches) {
    const int64_t phases =
        problem.h.result_phases * problem.w.result_phases * problem.source_phases();
    const bool reused = problem.halves || problem.conv.taps_in_frame() > phases;
    if (!reused || !problem.d.patch_reach || !problem.h.patch_reach || !problem.w.patch_reach)
      return std::nullopt;
    const int width = 8 * parts;
    const int64_t patch_height = shape.columns / width + *problem.h.patch_reach;
    tiling.patch_width = width + *problem.w.patch_reach;
    const Dims box = {channels, tiling.patch_width * w.step, patch_height * h.step, 1};
    if (std::max(box[1], box[2]) > 256) return std::nullopt;
    tiling.source_map = cuda::TiledMap{source, box, {1, w.step, h.step, 1}};
    tiling.source_lines = static_cast<int>(tiling.patch_width * patch_height);
    tiling.across = ceil_div(w.count, width);
    tiling.down = ceil_div(h.count, shape.columns / width);
  } else if (const auto map = map_windows(source, problem.d.walk, h, w, channels, shape.columns)) {
    tiling.source_map = *map;
  } else {
    return std::nullopt;
  }

  const int64_t places =
      ceil_div(problem.conv.batch() * problem.d.walk.count * tiling.down * tiling.across,
               patches || problem.planes ? 1 : shape.columns);
  const int64_t lefts =
      ceil_div(problem.own_rows(), shape.rows()) * problem.conv.groups * problem.result_phases();
  tiling.tiles = places * lefts * shape.cluster;
  if (shape.cluster > 1 && !clusters_fit(tiling.tiles, shape.cluster, device)) return std::nullopt;
  tiling.pipeline.right_bytes = tiling.source_lines * line_bytes;
  const bool one_left = lefts == 1 && !problem.has_gaps() && !problem.halves;
  const int64_t steps = chunks / shape.cluster * problem.conv.taps();
  if (tiling.tiles > ops::max_extent || !add_epilogue(tiling, problem, lefts, device) ||
      !tiling.pipeline.fit(device, one_left ? steps : 0))
    return std::nullopt;
  return tiling;
}

double estimate(const Correlation& problem, const TiledCorrelation& tiling,
                const Capabilities& device) {
  const Pipeline& pipeline = tiling.pipeline;
  const Operand& result = problem.conv.result();
  const int64_t size = size_of(result.dtype);
  const Stores stores = stores_for(problem, tiling.patches);
  // Memory is several times slower at taking part of a sector than a whole one.
  double store_penalty = 0;
  if (tiling.patches && !stores.along_rows) {
    if (ops::strides_of(result).h * size % 32 != 0) store_penalty = 2;
    if (8 * size * pipeline.shape.parts < 32) store_penalty = 4;
  }
  if (!stores.along_rows && stores.width == 1)
    store_penalty = std::max(store_penalty, unaligned_plane_penalty);
  // It is slower too when several tiles share a pixel's channels: a little if most of the traffic
  // is results that overflow the cache, and much more if the tiles meet within a line.
  const double memory = memory_seconds(device, problem.conv);
  const double writing = memory_seconds(device, result.bytes());
  if (stores.along_rows && problem.own_rows() > pipeline.shape.rows()) {
    if (result.bytes() > device.cache_bytes && 2 * writing > memory)
      store_penalty = shared_pixel_penalty;
    if (problem.rows * size % 128 != 0) store_penalty = shared_line_penalty;
  }
  const ops::Epilogue epilogue = problem.conv.epilogue();
  const double outputs = saves_values(epilogue) ? 2 : 1;
  const bool shared = problem.own_rows() > pipeline.shape.rows() || problem.result_phases() > 1;
  // Three blocks of rows measure slower than their work explains.
  const double slowness = pipeline.shape.row_blocks == 3 ? three_blocks_slowness : 1;
  const double in_halves = epilogue.is_simple() ? halves_step_cycles : fused_halves_step_cycles;
  return slowness *
         pipeline.seconds(
             device,
             {.tiles = tiling.tiles,
              .channel_chunks =
                  ceil_div(problem.all_slices(), pipeline.slices) / pipeline.shape.cluster,
              .taps = problem.frames() * static_cast<double>(problem.conv.taps_in_frame()) /
                      static_cast<double>(problem.h.result_phases * problem.w.result_phases),
              .patches = problem.frames() * static_cast<double>(problem.source_phases()),
              .right_cycles =
                  tiling.source_lines * std::max(1.5, pipeline.slices * (shared ? 0.5 : 1.0)),
              .store_cycles_per_column =
                  outputs * (tiling.result_map ? sent_byte_cycles * static_cast<double>(size)
                                               : drained_byte_cycles * static_cast<double>(size) +
                                                     drained_vector_cycles / stores.width) +
                  instruction_cycles * epilogue_instructions(epilogue),
              .memory_seconds = memory + store_penalty * writing,
              .further_step_cycles = problem.halves ? in_halves : 0});
}

}  // namespace lamina::gpu::hopper
