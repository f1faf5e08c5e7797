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
  int32_t batch, height, width;
  Divisor across, down;
  int64_t result_n, result_c, result_h, result_w;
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

struct Problem {
  ops::Conv conv;
  bool backward;
  Operand source;
  bool planes;  // the source is read as it lies, with its pixels innermost
  bool filter_rows_innermost;
  Axis h, w;
  int64_t rows, reduction;  // of one group

  int64_t result_phases() const { return h.result_phases * w.result_phases; }
  // Between the pixels of one phase of the result.
  bool has_gaps() const { return backward && h.window.stride * w.window.stride > 1; }
  int64_t source_phases() const { return h.source_phases * w.source_phases; }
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
  if (!patches && problem.h.result_phases == 1 && result.strides[2] == result.shape[3]) {
    result.shape[3] *= std::exchange(result.shape[2], 1);
    result.strides[2] = 0;
  }
  return {false, result.vector_width(3)};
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
  const int64_t columns = 64 / size, channels = 128 / size;
  // It finishes the 16 bytes in which the channels end, and knows nothing of groups.
  if (problem.rows % (problem.conv.groups > 1 ? channels : 16 / size) != 0 || problem.has_gaps() ||
      (epilogue.has_mask() && !epilogue.mirrored))
    return std::nullopt;
  const std::optional<Layout> list = pixel_list(problem, parts > 0);
  if (!list && parts == 0) return std::nullopt;
  auto tensor = list ? map_tensor(*list, {0, 1, 2, 3}) : map_tensor(result, channels_innermost);
  if (!tensor) return std::nullopt;
  tensor->round_to_tf32 = false;
  const int64_t width = list ? columns : int64_t{8} * parts;
  return cuda::TiledMap{*tensor, {channels, width, columns / width, 1}};
}

// Loads one chunk of the stores from a tensor of the result's shape.
std::optional<Map> map_stream(const Problem& problem, const Operand& stream, int parts) {
  cuda::MappedTensor tensor = map_tensor(stream, channels_innermost).value();
  tensor.round_to_tf32 = false;
  const auto columns = static_cast<int>(64 / size_of(stream.dtype));
  const auto walk = [&](const Axis& axis) {
    const int64_t step = problem.backward ? axis.window.stride : 1;
    return Walk{0, axis.walk.count, step, step - 1};
  };
  const Walk h = walk(problem.h), w = walk(problem.w);
  if (parts == 0) return map_windows(tensor, h, w, 2 * columns, columns);
  if (std::max(h.step, w.step) > 8) return std::nullopt;
  const int width = 8 * parts;
  return cuda::TiledMap{
      tensor, {2 * columns, width * w.step, columns / width * h.step, 1}, {1, w.step, h.step, 1}};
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

  const bool spans_images =
      !tiling.patches && !problem.planes && tiling.down * tiling.across % shape.columns != 0;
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
  if (problem.planes) {
    if (patches || shape.columns % panel_pixels != 0) return std::nullopt;
    tiling.source_map = cuda::TiledMap{source, {panel_pixels, channels, 1, 1}};
    tiling.across = ceil_div(w.count, shape.columns);
  } else if (patches) {
    const bool reused = problem.conv.taps() > problem.result_phases() * problem.source_phases();
    if (!reused || !problem.h.patch_reach || !problem.w.patch_reach) return std::nullopt;
    const int width = 8 * parts;
    const int64_t patch_height = shape.columns / width + *problem.h.patch_reach;
    tiling.patch_width = width + *problem.w.patch_reach;
    const Dims box = {channels, tiling.patch_width * w.step, patch_height * h.step, 1};
    if (std::max(box[1], box[2]) > 256) return std::nullopt;
    tiling.source_map = cuda::TiledMap{source, box, {1, w.step, h.step, 1}};
    tiling.source_lines = static_cast<int>(tiling.patch_width * patch_height);
    tiling.across = ceil_div(w.count, width);
    tiling.down = ceil_div(h.count, shape.columns / width);
  } else if (const auto map = map_windows(source, h, w, channels, shape.columns)) {
    tiling.source_map = *map;
  } else {
    return std::nullopt;
  }

  const int64_t places = ceil_div(problem.conv.batch() * tiling.down * tiling.across,
                                  patches || problem.planes ? 1 : shape.columns);
  const int64_t lefts =
      ceil_div(problem.rows, shape.rows()) * problem.conv.groups * problem.result_phases();
  tiling.tiles = places * lefts * shape.cluster;
  if (shape.cluster > 1 && !clusters_fit(tiling.tiles, shape.cluster, device)) return std::nullopt;
  tiling.pipeline.right_bytes = tiling.source_lines * line_bytes;
  const bool one_left = lefts == 1 && !problem.has_gaps();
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
    if (result.strides[2] * size % 32 != 0) store_penalty = 2;
    if (8 * size * pipeline.shape.parts < 32) store_penalty = 4;
  }
  // It is slower too when several tiles share a pixel's channels: a little if most of the traffic
  // is results that overflow the cache, and much more if the tiles meet within a line.
  const double memory = memory_seconds(device, problem.conv);
  const double writing = memory_seconds(device, result.bytes());
  if (stores.along_rows && problem.rows > pipeline.shape.rows()) {
    if (result.bytes() > device.cache_bytes && 2 * writing > memory)
      store_penalty = shared_pixel_penalty;
    if (problem.rows * size % 128 != 0) store_penalty = shared_line_penalty;
  }
  const ops::Epilogue epilogue = problem.conv.epilogue();
  const double outputs = saves_values(epilogue) ? 2 : 1;
  const bool shared = problem.rows > pipeline.shape.rows() || problem.result_phases() > 1;
  // Three blocks of rows measure slower than their work explains.
  const double slowness = pipeline.shape.row_blocks == 3 ? three_blocks_slowness : 1;
  return slowness *
         pipeline.seconds(
             device,
             {.tiles = tiling.tiles,
              .channel_chunks =
                  ceil_div(problem.all_slices(), pipeline.slices) / pipeline.shape.cluster,
              .taps = static_cast<double>(problem.conv.taps()) /
                      static_cast<double>(problem.result_phases()),
              .patches = problem.source_phases(),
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
          .define("GROUP_ROWS", problem.rows)
          .define("GROUP_SOURCES", problem.reduction)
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

  const int line_bytes = pipeline.slices * slice_bytes;
  const int64_t channels = line_bytes / size_of(conv.dtype());
  const bool k_first = problem.filter_rows_innermost != problem.backward;
  cuda::TiledMap filters{map_tensor(conv.w, k_first ? k_innermost : c_innermost).value(),
                         {64, channels, 1, 1}};
  if (!problem.filter_rows_innermost) {
    filters.tensor.swizzle_bytes = line_bytes;
    filters.box = {channels, pipeline.shape.rows_per_load(), 1, 1};
  }
  const Parameters parameters{
      static_cast<int32_t>(tiling.tiles),
      static_cast<int32_t>(result.shape[0]),
      static_cast<int32_t>(result.shape[2]),
      static_cast<int32_t>(result.shape[3]),
      Divisor(tiling.across),
      Divisor(tiling.down),
      result.strides[0],
      result.strides[1],
      result.strides[2],
      list ? list->strides[1] : result.strides[3],
      static_cast<int32_t>(list ? list->shape[1] : 0),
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
  for (const int axis : {0, 2, 3}) {
    if (result.strides[axis] != 8 * saved.strides[axis])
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
    source = steps.copy_of(source, {0, 2, 3, 1});
  const bool reduction_innermost =
      map_tensor(conv.w, backward ? k_innermost : c_innermost).has_value();
  const bool rows_innermost = !reduction_innermost && is_16_bit(conv.dtype()) &&
                              map_tensor(conv.w, backward ? c_innermost : k_innermost);
  if (!reduction_innermost && !rows_innermost) {
    conv.w = steps.copy_of(conv.w, backward ? Dims{0, 1, 3, 4, 5, 2} : Dims{0, 1, 2, 4, 5, 3});
  }

  const Problem problem{conv,
                        backward,
                        source,
                        planes.has_value(),
                        rows_innermost,
                        {conv.rows, backward},
                        {conv.columns, backward},
                        backward ? conv.group_inputs() : conv.group_outputs(),
                        backward ? conv.group_outputs() : conv.group_inputs()};
  Candidates all;
  // Wider patches are for results whose rows would otherwise be stored in half sectors.
  const int most_parts = conv.result().strides[1] != 1 && is_16_bit(conv.result().dtype) ? 2 : 1;
  std::vector<TileShape> shapes = tile_shapes(32);
  // A layer too small to fill the device is as slow as one block is to load its operands.
  for (int cluster = 2; cluster <= 8; cluster *= 2) {
    for (const int columns : {32, 64})
      shapes.push_back(
          {.row_blocks = 1, .take_turns = true, .columns = columns, .cluster = cluster});
  }
  for (int parts = 0; parts <= most_parts; ++parts) {
    for (const TileShape& shape : shapes) {
      const std::optional<Tiling> tiling = tile(problem, shape, parts, device.capabilities());
      if (!tiling) continue;
      const std::string loads = planes       ? "planes-"
                                : parts == 0 ? ""
                                             : concat("patch", 8 * parts, "-");
      const Candidate kernel{
          concat("wgmma/", loads, shape.name()), estimate(problem, *tiling, device.capabilities()),
          0, [problem, tiling = *tiling, &device] { return prepare(problem, tiling, device); }};
      all.push_back(with_joined_totals(kernel, conv.epilogue(),
                                       tiling->period * problem.result_phases(), device));
    }
  }
  return all;
}

}  // namespace lamina::gpu::hopper
