#include <bit>
#include <numeric>
#include <utility>
#include <variant>

#include "core/error.hpp"
#include "gpu/conv/cost.hpp"
#include "gpu/conv/hopper/pipeline.hpp"
#include "gpu/conv/hopper/tasks.hpp"
#include "gpu/lib/divisor.hpp"
#include "gpu/lib/epilogue.hpp"

namespace lamina::gpu::hopper {
namespace {

const Dims channels_innermost = {1, 3, 2, 0};
const Dims pixels_innermost = {3, 1, 2, 0};
// Filter axes, innermost first, when c or k is the finest.
const Dims c_innermost = {3, 2, 5, 4};
const Dims k_innermost = {2, 3, 5, 4};

// bench/survey/fit.py fits these to an H100's times. The cycles are for a column of 64 rows.
constexpr double sent_byte_cycles = 2.5;
constexpr double drained_byte_cycles = 4;
constexpr double drained_vector_cycles = 12;
constexpr double instruction_cycles = 1.4;
constexpr double shared_pixel_penalty = 0.15;
constexpr double shared_line_penalty = 0.5;
constexpr double three_blocks_slowness = 1.04;

constexpr int panel_pixels = 64;  // of a line of 128 bytes, in a source read as planes

// Laid out like the struct in correlate.cu.
struct Parameters {
  int32_t tiles;
  int32_t batch, depth, height, width;
  int32_t source_depth;
  Divisor across, down, deep;
  int64_t result_n, result_c, result_d, result_h, result_w;
  int32_t pixels;
  Divisor segment_spots, period;
  int32_t filter_share;
};

using Map = std::variant<cuda::TiledMap, cuda::Im2colMap>;

struct Axis {
  Axis(const ops::Window& window, bool backward)
      : window(window), walk{-window.pad, window.output, window.stride, window.span() - 1} {
    if (!backward) {
      if (window.dilation == 1) tap_step = source_phases = std::min(window.stride, window.taps);
      if (window.stride == 1) patch_reach = walk.reach;
      if (window.stride > 1 && window.stride <= 8 && window.dilation == 1)
        patch_reach = walk.reach / window.stride;
      return;
    }
    result_phases = std::min(window.stride, window.input);
    tap_step = window.stride / std::gcd(window.stride, window.dilation);
    const int64_t lowest = ceil_div(window.pad - (window.span() - 1), window.stride);
    const int64_t highest =
        std::max(lowest, floor_div(window.pad + result_phases - 1, window.stride));
    walk = {lowest, ceil_div(window.input, window.stride), 1, highest - lowest};
    // A phase without taps would have nothing to release its patch.
    if (tap_step == window.stride && window.taps >= tap_step) patch_reach = walk.reach;
  }

  // The arguments of the Axis template in correlate.cu.
  std::array<int64_t, 7> constants() const {
    return {window.taps, window.stride, window.dilation,
            window.pad,  tap_step,      result_phases * source_phases,
            walk.lowest};
  }

  ops::Window window;
  Walk walk;
  int64_t result_phases = 1;
  int64_t source_phases = 1;
  int64_t tap_step = 1;
  std::optional<int64_t> patch_reach;  // past a tile's pixels, if patches can be used
};

// Between the taps with which two neighbouring frames of the result meet one of the source.
int64_t tap_gap(const ops::Window& frames, bool backward) { return backward ? 1 : frames.stride; }

Axis depth_axis(ops::Window frames, bool backward, bool halves) {
  if (halves) frames.taps += tap_gap(frames, backward);
  if (halves && backward) frames.pad += 1;
  Axis axis(frames, backward);
  if (!backward) axis.tap_step = axis.source_phases = 1;
  if (halves) {
    axis.result_phases = 1;
    axis.walk.count = ceil_div(backward ? frames.input : frames.output, 2);
  }
  const bool near = std::max({frames.stride, frames.span(), std::abs(frames.pad)}) <= 256;
  axis.patch_reach = near ? std::optional<int64_t>(0) : std::nullopt;
  return axis;
}

struct Problem {
  ops::Conv conv;
  bool backward;
  Operand source;
  bool planes;  // the source is read as it lies, with its pixels innermost
  bool filter_rows_innermost;
  bool halves;
  Axis d, h, w;
  int64_t rows, reduction;  // of one group
  int64_t first_row = 0;    // those before it are left to another launch

  int64_t own_rows() const { return rows - first_row; }
  int64_t result_phases() const { return d.result_phases * h.result_phases * w.result_phases; }
  // Between the pixels of one phase of the result.
  bool has_gaps() const {
    return backward && std::max({d.window.stride, h.window.stride, w.window.stride}) > 1;
  }
  int64_t source_phases() const { return h.source_phases * w.source_phases; }
  // The taps in depth of a tile, on average.
  double frames() const {
    const int64_t phases = halves && backward ? d.window.stride : d.result_phases;
    return static_cast<double>(d.window.taps) / static_cast<double>(phases);
  }
  // Of a box that holds some of the result's channels.
  int64_t box_channels(DType dtype) const { return halves ? 32 : 128 / size_of(dtype); }
  int64_t all_slices() const { return ceil_div(reduction * size_of(conv.dtype()), slice_bytes); }
};

// How the threads store the result.
struct Stores {
  bool along_rows;
  int width;
};

Stores stores_for(const Problem& problem, bool patches) {
  Layout result = problem.conv.result();
  if (result.strides[1] == 1)
    return {true, static_cast<int>(std::gcd(problem.rows, result.vector_width(1)))};
  if (problem.w.result_phases > 1) return {false, 1};
  const int last = result.rank() - 1;
  for (int axis = last - 1; !patches && axis >= 2; --axis) {
    const Axis& outer = axis == last - 1 ? problem.h : problem.d;
    if (outer.result_phases > 1 || result.strides[axis] != result.shape[last]) break;
    result.shape[last] *= std::exchange(result.shape[axis], 1);
    result.strides[axis] = 0;
  }
  return {false, result.vector_width(last)};
}

struct Tiling {
  Pipeline pipeline;
  bool patches;
  int64_t patch_width;
  Map source_map;
  int64_t across, down;  // pixels, or tiles, in a phase of one image
  int64_t tiles;
  int source_lines;
  std::optional<cuda::TiledMap> result_map{};
  std::vector<Map> stream_maps{};
  int64_t segment_spots = 1, period = 1;  // see Parameters in correlate.cu
};

// The result, if a tile's columns are evenly spaced in it.
std::optional<Layout> pixel_list(const Problem& problem, bool patches) {
  if (patches || problem.planes || problem.has_gaps()) return std::nullopt;
  return as_pixel_list(problem.conv.result());
}

// Stores one chunk, if TMA can do that without touching anything else.
std::optional<cuda::TiledMap> map_result(const Problem& problem, int parts) {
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
std::optional<Map> map_stream(const Problem& problem, const Operand& stream, int parts) {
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
  constexpr double most_instructions = 1600;
  const auto columns = static_cast<int>(64 / size_of(conv.result().dtype));
  const double each = (4 + epilogue_instructions(conv.epilogue())) * columns / 2;
  const int per_block = shape.columns / columns;
  if (shape.row_blocks * per_block * each <= most_instructions) return shape.row_blocks * per_block;
  int count = per_block;
  while (count > 1 && (per_block % count != 0 || count * each > most_instructions)) --count;
  return count;
}

// Whether the tiling can take the rest of the epilogue. A spot has `lefts` tiles.
bool add_epilogue(Tiling& tiling, const Problem& problem, int64_t lefts,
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

// parts is 0 for im2col, else the width of a patch's tile in runs of eight pixels.
std::optional<Tiling> tile(const Problem& problem, TileShape shape, int parts,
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
  Tiling tiling{pipeline, patches, 0, {}, w.count, h.count, 0, shape.columns};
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

double estimate(const Problem& problem, const Tiling& tiling, const Capabilities& device) {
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
              .memory_seconds = memory + store_penalty * writing});
}

// A layer of few tiles finds room while the kernel before still runs. It uses that time to bring
// its filters into L2.
int64_t filter_share(const Layout& w, int64_t tiles, const Capabilities& device) {
  const int64_t span = (w.reach().highest + 1) * size_of(w.dtype);
  if (2 * tiles > device.compute_units || span > std::min(2 * w.bytes(), device.cache_bytes / 4))
    return 0;
  return span / tiles / 16 * 16;
}

cuda::TiledMap map_filters(const Problem& problem, const Pipeline& pipeline) {
  const ops::Conv& conv = problem.conv;
  const int64_t size = size_of(conv.dtype());
  const int64_t channels = pipeline.slices * slice_bytes / size;
  const bool k_first = problem.filter_rows_innermost != problem.backward;
  const int64_t rows = problem.halves                  ? 32
                       : problem.filter_rows_innermost ? 64
                                                       : pipeline.shape.rows_per_load();
  const int64_t gap = problem.halves ? tap_gap(conv.frames, problem.backward) : 0;
  cuda::TiledMap map{map_tensor(conv.w, k_first ? k_innermost : c_innermost).value(),
                     {channels, rows, 1, gap + 1},
                     {1, 1, 1, std::max<int64_t>(gap, 1)}};
  if (problem.filter_rows_innermost) std::swap(map.box[0], map.box[1]);
  map.tensor.swizzle_bytes = static_cast<int>(map.box[0] * size);
  return map;
}

Executor prepare(const Problem& problem, const Tiling& tiling, Accelerator& device) {
  const ops::Conv& conv = problem.conv;
  const Pipeline& pipeline = tiling.pipeline;
  const Operand& result = conv.result();
  const Stores stores = stores_for(problem, tiling.patches);
  const std::optional<Layout> list = pixel_list(problem, tiling.patches);
  const Program program =
      pipeline.program(device, "gpu/conv/hopper/correlate.cu", "conv_correlate")
          .wide_indices(result.reach().highest - result.reach().lowest > ops::max_extent)
          .define("RESULT", result.dtype)
          .define("SCALABLE", conv.scalable())
          .define("BACKWARD", problem.backward)
          .define("GROUPS", conv.groups)
          .define("FIRST_ROW", problem.first_row)
          .define("GROUP_ROWS", problem.rows)
          .define("GROUP_SOURCES", problem.reduction)
          .define("VOLUMES", conv.on_volumes())
          .define_list("AXIS_D", problem.d.constants())
          .define_list("AXIS_H", problem.h.constants())
          .define_list("AXIS_W", problem.w.constants())
          .define("PLANES", problem.planes)
          .define("PATCHES", tiling.patches)
          .define("PIXEL_LIST", list.has_value())
          .define("PATCH_WIDTH", tiling.patch_width)
          .define("FILTER_ROWS_INNERMOST", problem.filter_rows_innermost)
          .define("RESULT_ALONG_ROWS", stores.along_rows)
          .define("RESULT_WIDTH", stores.width);
  const EpilogueKernel kernel(program, conv.epilogue(), conv.dtype());

  const cuda::TiledMap filters = map_filters(problem, pipeline);
  const ops::Axes sizes = ops::sizes_of(result), strides = ops::strides_of(result);
  const Parameters parameters{
      static_cast<int32_t>(tiling.tiles),
      static_cast<int32_t>(sizes.n),
      static_cast<int32_t>(sizes.d),
      static_cast<int32_t>(sizes.h),
      static_cast<int32_t>(sizes.w),
      static_cast<int32_t>(ops::sizes_of(problem.source).d),
      Divisor(tiling.across),
      Divisor(tiling.down),
      Divisor(problem.d.walk.count),
      strides.n,
      strides.c,
      strides.d,
      strides.h,
      list ? ops::strides_of(*list).w : strides.w,
      static_cast<int32_t>(list ? ops::sizes_of(*list).w : 0),
      Divisor(tiling.segment_spots),
      Divisor(tiling.period),
      static_cast<int32_t>(filter_share(conv.w, tiling.tiles, device.capabilities()))};
  const Grid grid = pipeline.grid(device.capabilities(), tiling.tiles);
  const ops::Epilogue epilogue = conv.epilogue();
  const Operand saved = epilogue.mirrored ? Operand{} : epilogue.saved;
  return [=, streams = epilogue.streams()](Stream& stream, const Call& call) {
    const auto encode = [&](const Map& map, const Operand& tensor) {
      return std::visit([&](const auto& kind) { return kind.encode(call[tensor]); }, map);
    };
    std::array<cuda::TensorMap, 5> chunk_maps{};  // laid out like ChunkMaps in correlate.cu
    if (tiling.result_map) chunk_maps[0] = tiling.result_map->encode(call[result]);
    if (tiling.result_map && saved) chunk_maps[1] = tiling.result_map->encode(call[saved]);
    for (size_t i = 0; i < streams.size(); ++i)
      chunk_maps.at(2 + i) = encode(tiling.stream_maps[i], streams[i]);
    kernel.in(call)(stream, grid,
                    {filters.encode(call[problem.conv.w]), call[problem.conv.w],
                     encode(tiling.source_map, problem.source), chunk_maps, call[result],
                     static_cast<float>(call.alpha), static_cast<float>(call.beta), parameters});
  };
}

// The same layer with each image as one row, if TMA can then read the source's planes as they lie.
// That takes a 1x1 filter, as it cannot shift them, and a type that wgmma can transpose.
std::optional<ops::Conv> as_planes(const ops::Conv& conv, bool backward) {
  const ops::Epilogue epilogue = conv.epilogue();
  if (!is_16_bit(conv.dtype()) || epilogue.saved || !epilogue.streams().empty())
    return std::nullopt;
  std::optional<ops::Conv> flat = with_flat_images(conv);
  // No tile spans two images, so small ones would leave most of it empty.
  const bool fills_tiles = conv.positions() >= panel_pixels;
  if (!flat || !fills_tiles || !map_tensor(backward ? flat->y : flat->x, pixels_innermost))
    return std::nullopt;
  return flat;
}

// Whether two frames of the last rows fit in 64, and read some of the same frames of the source.
bool suits_halves(const Problem& problem) {
  const ops::Window& frames = problem.conv.frames;
  return (problem.rows - 1) % 64 < 32 && problem.conv.groups == 1 && frames.dilation == 1 &&
         frames.stride <= 2 && frames.taps > tap_gap(frames, problem.backward);
}

Candidates tilings(const Problem& problem, Accelerator& device) {
  Candidates all;
  const ops::Conv& conv = problem.conv;
  // Wider patches are for results whose rows would otherwise be stored in half sectors.
  const int most_parts = conv.result().strides[1] != 1 && is_16_bit(conv.result().dtype) ? 2 : 1;
  std::vector<TileShape> shapes = tile_shapes(32);
  // A layer too small to fill the device is as slow as one block is to load its operands.
  for (int cluster = 2; cluster <= 8; cluster *= 2) {
    for (const int columns : {32, 64})
      shapes.push_back(
          {.row_blocks = 1, .take_turns = true, .columns = columns, .cluster = cluster});
  }
  // Halves have two sets of sums.
  std::erase_if(shapes, [&](const TileShape& shape) {
    return problem.halves && (shape.rows() > 64 || shape.cluster > 1 || shape.columns > 192);
  });
  for (int parts = problem.halves ? 1 : 0; parts <= most_parts; ++parts) {
    for (const TileShape& shape : shapes) {
      const std::optional<Tiling> tiling = tile(problem, shape, parts, device.capabilities());
      if (!tiling) continue;
      const std::string loads = problem.planes ? "planes-"
                                : parts == 0   ? ""
                                               : concat("patch", 8 * parts, "-");
      const Candidate kernel{
          concat("wgmma/", loads, problem.halves ? "halves-" : "", shape.name()),
          estimate(problem, *tiling, device.capabilities()), 0,
          [problem, tiling = *tiling, &device] { return prepare(problem, tiling, device); }};
      const int64_t sums = tiling->period * problem.result_phases() * (problem.halves ? 2 : 1);
      all.push_back(with_joined_totals(kernel, conv.epilogue(), sums, device));
    }
  }
  return all;
}

// Any whole blocks of rows before the halves take a launch of their own.
Candidates tilings_in_halves(Problem problem, Accelerator& device) {
  Problem last = problem;
  last.halves = true;
  last.d = depth_axis(problem.conv.frames, problem.backward, true);
  last.first_row = problem.rows = problem.rows / 64 * 64;
  if (problem.rows == 0) return tilings(last, device);
  if (problem.conv.epilogue().totals) return {};
  const Candidates firsts = tilings(problem, device), lasts = tilings(last, device);
  if (firsts.empty() || lasts.empty()) return {};
  const Candidate &first = choose(firsts), &second = choose(lasts);
  return {{concat(first.name, "+", second.name), first.seconds + second.seconds, 0,
           [first, second] { return in_turn(first.prepare(), second.prepare()); }}};
}

}  // namespace

std::string fusion_refusal(const ops::Conv& conv) {
  const ops::Epilogue epilogue = conv.epilogue();
  const Operand& result = conv.result();
  for (const Operand& stream : epilogue.streams()) {
    if (!map_tensor(stream, channels_innermost))
      return concat("needs ", stream.name, " with aligned channels innermost");
  }
  const Operand& saved = epilogue.saved;
  if (!saved || (epilogue.mirrored && !epilogue.has_mask())) return "";
  if (!epilogue.has_mask()) {
    const bool alike = saved.strides == result.strides && saved.alignment >= result.alignment;
    return alike ? "" : "needs the saved values laid out like the result";
  }
  for (int axis = 0; axis < result.rank(); ++axis) {
    if (axis != 1 && result.strides[axis] != 8 * saved.strides[axis])
      return "needs a mask laid out like the result";
  }
  const int64_t group_rows = result.shape[1] / conv.groups;
  if (result.strides[1] != 1 || group_rows % 16 != 0 || saved.vector_width(1) < 2)
    return "needs a mask of whole 16-bit words, with its channels innermost";
  if (!epilogue.mirrored &&
      (result.vector_width(1) != 8 || !epilogue.activation.result_tells_gradient()))
    return "writes a mask only from aligned 16-bit results that tell the gradient";
  return "";
}

Candidates correlate(ops::Conv conv, Steps& steps, Accelerator& device) {
  const bool backward = conv.pass == ops::ConvPass::backward_data;
  const std::optional<ops::Conv> planes = as_planes(conv, backward);
  if (planes) conv = *planes;
  Operand& source = backward ? conv.y : conv.x;
  if (!planes && !map_tensor(source, channels_innermost))
    source = steps.copy_of(source, ops::channels_last(source));
  const bool reduction_innermost =
      map_tensor(conv.w, backward ? k_innermost : c_innermost).has_value();
  const bool rows_innermost = !reduction_innermost && is_16_bit(conv.dtype()) &&
                              map_tensor(conv.w, backward ? c_innermost : k_innermost);
  if (!reduction_innermost && !rows_innermost) {
    conv.w = steps.copy_of(
        conv.w, conv.filter_order(backward ? Dims{0, 1, 3, 4, 5, 2} : Dims{0, 1, 2, 4, 5, 3}));
  }

  const Problem problem{conv,
                        backward,
                        source,
                        planes.has_value(),
                        rows_innermost,
                        false,
                        depth_axis(conv.frames, backward, false),
                        {conv.rows, backward},
                        {conv.columns, backward},
                        backward ? conv.group_inputs() : conv.group_outputs(),
                        backward ? conv.group_outputs() : conv.group_inputs()};
  Candidates all = tilings(problem, device);
  if (suits_halves(problem)) append(all, tilings_in_halves(problem, device));
  return all;
}

}  // namespace lamina::gpu::hopper
