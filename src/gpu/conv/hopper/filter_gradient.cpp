#include <variant>

#include "core/error.hpp"
#include "gpu/conv/cost.hpp"
#include "gpu/conv/hopper/pipeline.hpp"
#include "gpu/conv/hopper/tasks.hpp"
#include "gpu/conv/layer_constants.hpp"
#include "gpu/conv/product/product.hpp"
#include "gpu/lib/divisor.hpp"

namespace lamina::gpu::hopper {
namespace {

// As in filter_gradient.cu.
enum class Chunks { pixels, patch, images };

const Dims batch_innermost = {0, 3, 2, 1};

// bench/survey/fit.py fits these to an H100's times.
constexpr double turned_line_cycles = 5.4;
constexpr double image_line_cycles = 2.6;
constexpr double ragged_image_line_cycles = 6;  // pixels start inside a line of the cache
constexpr double patch_line_cycles = 2;
constexpr double pixel_line_cycles = 2;
constexpr double narrow_line_cycles = 4;  // short im2col loads are slow
constexpr double column_cycles = 8;
constexpr double partial_column_cycles = 20;
constexpr double sharing_penalty = 0.02;  // tiles that read the same pixels drift apart
constexpr double summing_launches = 1;
constexpr double summing_passes = 1;

// Laid out like the struct in filter_gradient.cu.
struct Parameters {
  int32_t tiles;
  Divisor splits;
  int32_t chunks;
  int32_t pad_d, pad_h, pad_w;
  Divisor low_digit, middle_digit, high_digit;
  int64_t result_split, result_k, result_c, result_t, result_r, result_s;
};

std::optional<cuda::MappedTensor> map_pixel_list(const Layout& dy) {
  const std::optional<Layout> list = as_pixel_list(dy);
  return list ? map_tensor(*list, channels_innermost) : std::nullopt;
}

// One way to cut up the reduction and the columns.
struct Loads {
  Chunks kind;
  int unit;
  int chunk_length;
  int64_t chunks;
  int64_t low_digit, middle_digit, high_digit;
  int64_t column_tiles;
  int64_t x_lines;  // of a stage
  int line_bytes;
  int64_t patch_width;
  cuda::TiledMap dy_map;
  std::variant<cuda::TiledMap, cuda::Im2colMap> x_map;
  int frames = 1;  // of dy, in a chunk
};

// Narrow units waste fewer columns, and wide ones need fewer loads.
int unit_channels(const ops::Conv& conv, Chunks kind) {
  const int64_t channels = conv.group_inputs();
  if (kind != Chunks::images && !is_16_bit(conv.dtype())) return 32;
  if (channels <= 16) return 16;
  return round_up(channels, 32) * 5 <= round_up(channels, 64) * 4 ? 32 : 64;
}

int64_t packed_column_tiles(const ops::Conv& conv, int unit, const TileShape& shape) {
  return ceil_div(conv.taps() * round_up(conv.group_inputs(), unit), shape.columns);
}

cuda::MappedTensor map_units(const ops::Conv& conv, int unit) {
  cuda::MappedTensor x = map_tensor(conv.x, channels_innermost).value();
  x.swizzle_bytes = static_cast<int>(size_of(conv.dtype())) * unit;
  return x;
}

std::optional<Loads> by_pixels(const ops::Conv& conv, const TileShape& shape) {
  const auto size = static_cast<int>(size_of(conv.dtype()));
  const int reduction = 128 / size;
  const int unit = unit_channels(conv, Chunks::pixels);
  const auto walk = [](const ops::Window& window) {
    return Walk{-window.pad, window.output, window.stride, window.span() - 1};
  };
  const auto x_map = map_windows(map_units(conv, unit), walk(conv.frames), walk(conv.rows),
                                 walk(conv.columns), unit, reduction);
  if (!x_map) return std::nullopt;
  return Loads{.kind = Chunks::pixels,
               .unit = unit,
               .chunk_length = reduction,
               .chunks = ceil_div(conv.batch() * conv.positions(), reduction),
               .low_digit = conv.columns.output,
               .middle_digit = conv.rows.output,
               .high_digit = conv.frames.output,
               .column_tiles = packed_column_tiles(conv, unit, shape),
               .x_lines = int64_t{shape.columns / unit} * reduction,
               .line_bytes = size * unit,
               .patch_width = 0,
               .dy_map = {map_pixel_list(conv.y).value(), {128 / size, reduction, 1, 1}},
               .x_map = *x_map};
}

// Patches must tile the output exactly: past its edge, dy's zeros would meet real values of x.
std::optional<Loads> by_patches(const ops::Conv& conv, const TileShape& shape, int unit,
                                int frames) {
  const auto& [d, h, w] = conv.windows();
  const int tile_taps = shape.columns / shape.parts / unit;
  int height = shape.rows() > 128 ? 8 : 16;
  while (height > 0 && h.output % height != 0) height -= 2;
  if (shape.columns == unit || height < 4 || w.output % 8 != 0 || d.output % frames != 0)
    return std::nullopt;
  if (frames > 1 && (conv.y.shape[1] > 32 || conv.groups > 1 || shape.rows() > 64 ||
                     d.dilation > 1 || d.stride >= d.taps))
    return std::nullopt;
  if (std::max(h.stride, w.stride) > 8 || (w.stride > 1 && w.dilation > 1)) return std::nullopt;

  const bool down = w.taps == 1;
  const int64_t patch_width = 8 + (down ? 0 : (tile_taps - 1) * w.dilation);
  const int64_t patch_height =
      (height - 1) * h.stride + 1 + ((down ? tile_taps : shape.parts) - 1) * h.dilation;
  if (std::max(patch_width * w.stride, patch_height) > 256) return std::nullopt;
  const int64_t lines_of_taps = (d.taps + (frames - 1) * d.stride) *
                                (down ? 1 : h.taps / shape.parts) * std::min(w.stride, w.taps) *
                                ceil_div(conv.group_inputs(), unit);
  cuda::TiledMap dy{map_tensor(conv.y, channels_innermost).value(),
                    {64 / frames, 8, height, frames}};
  dy.tensor.swizzle_bytes /= frames;
  return Loads{.kind = Chunks::patch,
               .unit = unit,
               .chunk_length = 8 * height,
               .chunks = conv.batch() * conv.positions() / 8 / height / frames,
               .low_digit = w.output / 8,
               .middle_digit = h.output / height,
               .high_digit = d.output / frames,
               .column_tiles =
                   lines_of_taps * ceil_div(down ? h.taps : ceil_div(w.taps, w.stride), tile_taps),
               .x_lines = patch_width * patch_height,
               .line_bytes = 2 * unit,
               .patch_width = patch_width,
               .dy_map = dy,
               .x_map = cuda::TiledMap{map_units(conv, unit),
                                       {unit, patch_width * w.stride, patch_height},
                                       {1, w.stride}},
               .frames = frames};
}

std::optional<Loads> by_images(const ops::Conv& conv, const TileShape& shape) {
  const int reduction = static_cast<int>(128 / size_of(conv.dtype()));
  const int unit = unit_channels(conv, Chunks::images);
  const int64_t batch_chunks = ceil_div(conv.batch(), reduction);
  const auto box = [&](int64_t channels) {
    return conv.on_volumes() ? Dims{reduction, 1, 1, 1, channels} : Dims{reduction, 1, 1, channels};
  };
  return Loads{.kind = Chunks::images,
               .unit = unit,
               .chunk_length = reduction,
               .chunks = conv.positions() * batch_chunks,
               .low_digit = batch_chunks,
               .middle_digit = conv.columns.output,
               .high_digit = conv.rows.output,
               .column_tiles = packed_column_tiles(conv, unit, shape),
               .x_lines = shape.columns,
               .line_bytes = 128,
               .patch_width = 0,
               .dy_map = {map_tensor(conv.y, batch_innermost).value(), box(shape.rows_per_load())},
               .x_map = cuda::TiledMap{map_tensor(conv.x, batch_innermost).value(), box(unit)}};
}

struct Tiling {
  Pipeline pipeline;
  Loads loads;
  int64_t splits;
  int64_t tiles;
  int64_t partial_bytes;  // 0 when the result is written directly
  double seconds;
};

std::optional<Tiling> tile(const ops::Conv& conv, const Loads& loads, const TileShape& shape,
                           const Capabilities& device) {
  const int slices = static_cast<int>(loads.chunk_length * size_of(conv.dtype()) / slice_bytes);
  Pipeline pipeline{conv.dtype(), shape, slices, slices,
                    static_cast<int>(loads.x_lines * loads.line_bytes)};
  pipeline.turns_right = loads.kind != Chunks::images && !is_16_bit(conv.dtype());
  // The rows' fragments take 16 registers for each block.
  if (pipeline.turns_right && shape.row_blocks * (shape.columns / 2 + 16) > 192)
    return std::nullopt;
  if (!pipeline.fit(device, 0)) return std::nullopt;
  const int64_t whole_tiles =
      conv.groups * ceil_div(conv.group_outputs(), shape.rows()) * loads.column_tiles;
  const bool is_ragged =
      loads.kind == Chunks::images && conv.x.strides[3] % loads.chunk_length != 0;
  const double line_cycles = pipeline.turns_right           ? turned_line_cycles
                             : is_ragged                    ? ragged_image_line_cycles
                             : loads.kind == Chunks::images ? image_line_cycles
                             : loads.kind == Chunks::patch  ? patch_line_cycles
                             : loads.line_bytes == 128      ? pixel_line_cycles
                                                            : narrow_line_cycles;
  const double memory =
      memory_seconds(device, conv) * (whole_tiles > conv.groups ? 1 + sharing_penalty : 1);

  std::optional<Tiling> best;
  for (int turns = 0; turns <= 4; ++turns) {
    const int64_t wanted =
        std::max<int64_t>(1, int64_t{turns} * device.compute_units / whole_tiles);
    const int64_t split_chunks = ceil_div(loads.chunks, wanted);
    const int64_t splits = ceil_div(loads.chunks, split_chunks);
    const int64_t partials = splits * loads.frames;
    const bool partial = partials > 1;
    Tiling tiling{
        pipeline, loads, splits, splits * whole_tiles, partial ? partials * conv.w.count() * 4 : 0,
        0};
    tiling.seconds = pipeline.seconds(
        device, {.tiles = tiling.tiles,
                 .channel_chunks = split_chunks,
                 .taps = 1,
                 .patches = 1,
                 .right_cycles = line_cycles * static_cast<double>(loads.x_lines),
                 .store_cycles_per_column = partial ? partial_column_cycles : column_cycles,
                 .memory_seconds = memory});
    if (partial)
      tiling.seconds += summing_launches * launch_seconds +
                        summing_passes * memory_seconds(device, tiling.partial_bytes);
    if (!best || tiling.seconds < best->seconds) best = tiling;
  }
  return best;
}

Executor prepare(const ops::Conv& conv, const Tiling& tiling, Accelerator& device) {
  const Loads& loads = tiling.loads;
  const bool partial = tiling.partial_bytes > 0;
  const Layout sums =
      partial ? Layout::packed(DType::float32, conv.w.shape, conv.filter_order({0, 1, 2, 4, 5, 3}))
              : Layout(conv.w);
  Program program =
      tiling.pipeline.program(device, "gpu/conv/hopper/filter_gradient.cu", "conv_filter_gradient");
  const auto kernel =
      define_layer(program, conv)
          .wide_indices(sums.reach().highest - sums.reach().lowest > ops::max_extent)
          .define("RESULT", sums.dtype)
          .define("RESULT_WIDTH", sums.vector_width(3))
          .define("PARTIAL_SUMS", partial)
          .define("SCALABLE", !partial)
          .define("CHUNKS", static_cast<int>(loads.kind))
          .define("UNIT_CHANNELS", loads.unit)
          .define("TWO_FRAMES", loads.frames == 2)
          .define("COLUMN_TILES", loads.column_tiles)
          .define("PATCH_WIDTH", loads.patch_width)
          .compile();

  const Parameters parameters{static_cast<int32_t>(tiling.tiles),
                              Divisor(tiling.splits),
                              static_cast<int32_t>(loads.chunks),
                              static_cast<int32_t>(conv.frames.pad),
                              static_cast<int32_t>(conv.rows.pad),
                              static_cast<int32_t>(conv.columns.pad),
                              Divisor(loads.low_digit),
                              Divisor(loads.middle_digit),
                              Divisor(loads.high_digit),
                              sums.count(),
                              sums.strides[2],
                              sums.strides[3],
                              sums.strides[4],
                              sums.strides[sums.rank() - 2],
                              sums.strides[sums.rank() - 1]};
  const Grid grid = tiling.pipeline.grid(device.capabilities(), tiling.tiles);
  Executor multiply = [=](Stream& stream, const Call& call) {
    const auto encode = [&](const auto& map) { return map.encode(call[conv.x]); };
    (*kernel)(stream, grid,
              {loads.dy_map.encode(call[conv.y]), std::visit(encode, loads.x_map),
               partial ? call.workspace : call[conv.w], static_cast<float>(call.alpha),
               static_cast<float>(call.beta), parameters});
  };
  return partial ? in_turn(multiply, Product(conv).sum_splits(device, tiling.splits * loads.frames))
                 : multiply;
}

// A 1 x 1 layer does not care which pixels are in which image. So planar tensors already have their
// "batch" innermost, if the pixels of a plane are called that.
void swap_planes_and_batch(ops::Conv& conv) {
  const auto swapped = [](const Operand& images) {
    return viewed_as(images,
                     {images.shape[2] * images.shape[3], images.shape[1], images.shape[0], 1},
                     {1, images.strides[1], images.strides[0], 0});
  };
  for (const Operand* images : {&conv.x, &conv.y}) {
    const bool planar = images->strides[3] == 1 &&
                        (images->shape[2] == 1 || images->strides[2] == images->shape[3]);
    if (!planar || !map_tensor(swapped(*images), batch_innermost)) return;
  }
  conv.rows = {conv.batch(), conv.batch(), 1, 1, 1, 0};
  conv.columns = {1, 1, 1, 1, 1, 0};
  conv.x = swapped(conv.x);
  conv.y = swapped(conv.y);
}

// Tiles with every tap that reads one patch, if their sums fit in registers.
std::vector<TileShape> shapes_with_all_rows(const ops::Conv& conv, int unit) {
  const int64_t columns = conv.rows.taps * ceil_div(conv.columns.taps, conv.columns.stride) * unit;
  if (conv.rows.taps == 1 || conv.columns.taps == 1 || columns > 384) return {};
  TileShape shape{1, true, static_cast<int>(columns), static_cast<int>(conv.rows.taps)};
  std::vector shapes = {shape};
  shape.take_turns = false;
  shapes.push_back(shape);
  return shapes;
}

Candidates tilings(const ops::Conv& conv, bool batch_first, Accelerator& device) {
  Candidates all;
  const auto offer = [&](const std::optional<Loads>& loads, const TileShape& shape) {
    const std::optional<Tiling> tiling =
        loads ? tile(conv, *loads, shape, device.capabilities()) : std::nullopt;
    if (!tiling) return;
    all.push_back(
        {concat("wgmma/",
                tiling->pipeline.turns_right   ? "turned-"
                : loads->kind == Chunks::patch ? "patch8-"
                                               : "",
                shape.parts > 1 ? "rows-" : "", loads->frames > 1 ? "halves-" : "", shape.name()),
         tiling->seconds, tiling->partial_bytes,
         [conv, tiling = *tiling, &device] { return prepare(conv, tiling, device); }});
  };
  const int unit = unit_channels(conv, batch_first ? Chunks::images : Chunks::pixels);
  for (const TileShape& shape : tile_shapes(unit)) {
    offer(batch_first ? by_images(conv, shape) : by_pixels(conv, shape), shape);
    if (!batch_first && is_16_bit(conv.dtype()) && conv.columns.stride == 1 && conv.taps() > 1)
      offer(by_patches(conv, shape, unit, 1), shape);
  }
  if (batch_first || !is_16_bit(conv.dtype()) || !conv.on_volumes()) return all;
  const int narrow_unit = std::min(unit, 32);
  for (const TileShape& shape : shapes_with_all_rows(conv, narrow_unit)) {
    for (const int frames : {1, 2}) offer(by_patches(conv, shape, narrow_unit, frames), shape);
  }
  return all;
}

}  // namespace

Candidates filter_gradient(ops::Conv conv, Steps& steps, Accelerator& device) {
  if (!conv.on_volumes() && conv.is_pointwise()) swap_planes_and_batch(conv);
  if (is_16_bit(conv.dtype()) && (conv.x.strides[0] != 1 || conv.y.strides[0] != 1))
    return filter_gradient_by_pixels(conv, steps, device);
  for (Operand* images : {&conv.x, &conv.y}) {
    if (!map_tensor(*images, batch_innermost))
      *images = steps.copy_of(*images, ops::batch_last(*images));
  }
  return tilings(conv, true, device);
}

Candidates filter_gradient_by_pixels(ops::Conv conv, Steps& steps, Accelerator& device) {
  if (!map_tensor(conv.x, channels_innermost))
    conv.x = steps.copy_of(conv.x, ops::channels_last(conv.x));
  if (!map_pixel_list(conv.y)) conv.y = steps.copy_of(conv.y, ops::channels_last(conv.y));
  return tilings(conv, false, device);
}

}  // namespace lamina::gpu::hopper
