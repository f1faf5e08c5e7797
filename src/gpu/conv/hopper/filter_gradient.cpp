#include <numeric>
#include <variant>

#include "core/error.hpp"
#include "gpu/conv/cost.hpp"
#include "gpu/conv/hopper/pipeline.hpp"
#include "gpu/conv/hopper/tasks.hpp"
#include "gpu/conv/product/product.hpp"
#include "gpu/lib/divisor.hpp"

namespace lamina::gpu::hopper {
namespace {

constexpr int slices = 4;
const Dims channels_innermost = {1, 3, 2, 0};
const Dims batch_innermost = {0, 3, 2, 1};

// Laid out like the struct in filter_gradient.cu.
struct Parameters {
  int32_t tiles;
  int32_t chunks, split_chunks;
  int32_t pad_h, pad_w;
  Divisor low_digit, middle_digit;
  int64_t result_split, result_k, result_c, result_r, result_s;
};

// dy as a (k, pixel) matrix, if its pixels are evenly spaced.
std::optional<cuda::MappedTensor> map_pixel_list(const Layout& dy) {
  Layout list{dy.dtype, {dy.shape[1], 1, 1, 1}, {dy.strides[1], 0, 0, 0}, dy.alignment};
  for (const int axis : {3, 2, 0}) {
    if (dy.shape[axis] == 1) continue;
    if (list.shape[1] == 1) list.strides[1] = dy.strides[axis];
    if (dy.strides[axis] != list.strides[1] * list.shape[1]) return std::nullopt;
    list.shape[1] *= dy.shape[axis];
  }
  return map_tensor(list, {0, 1, 2, 3});
}

struct Problem {
  Product product;
  bool batch_first;
  int unit_channels;
  int chunk_depth;
  std::variant<cuda::TiledMap, cuda::Im2colMap> x_map;

  const ops::Conv& conv() const { return product.conv; }
  int64_t batch_chunks() const { return ceil_div(conv().batch(), chunk_depth); }
  int64_t chunks() const {
    return batch_first ? conv().positions() * batch_chunks() : ceil_div(product.depth, chunk_depth);
  }
  int64_t units() const { return conv().taps() * ceil_div(conv().group_inputs(), unit_channels); }
};

struct Tiling {
  Pipeline pipeline;
  int64_t split_chunks;
  int64_t splits;
  int64_t tiles;
  bool partial_sums;
  double seconds;

  int64_t workspace_bytes(const Problem& problem) const {
    return partial_sums ? splits * problem.product.results() * 4 : 0;
  }
};

std::optional<Tiling> tile(const Problem& problem, const TileShape& shape,
                           const Capabilities& device) {
  const ops::Conv& conv = problem.conv();
  Pipeline pipeline{conv.dtype(), shape, slices, slices, shape.columns * slices * slice_bytes};
  if (!pipeline.fit(device, 0)) return std::nullopt;
  const int tile_units = shape.columns / problem.unit_channels;
  const int64_t whole_tiles = conv.groups * ceil_div(conv.group_outputs(), shape.rows()) *
                              ceil_div(problem.units(), tile_units);

  std::optional<Tiling> best;
  for (int turns = 0; turns <= 4; ++turns) {
    const int64_t wanted =
        std::max<int64_t>(1, int64_t{turns} * device.compute_units / whole_tiles);
    const int64_t split_chunks = ceil_div(problem.chunks(), wanted);
    const int64_t splits = ceil_div(problem.chunks(), split_chunks);
    // The second kernel also puts right a filter whose channels are not innermost.
    const bool partial_sums = splits > 1 || conv.w.strides[3] != 1;
    Tiling tiling{pipeline, split_chunks, splits, splits * whole_tiles, partial_sums, 0};
    const double products = pipeline.seconds(
        device,
        {.tiles = tiling.tiles,
         .chunks = split_chunks,
         .taps = 1,
         .right_lines = problem.batch_first ? shape.columns : tile_units * problem.chunk_depth,
         .store_cycles_per_column = partial_sums ? 14.0 : 8.0});
    tiling.seconds =
        overlapped(products, memory_seconds(device, conv)) +
        (partial_sums ? launch_seconds + memory_seconds(device, tiling.workspace_bytes(problem))
                      : 0);
    if (!best || tiling.seconds < best->seconds) best = tiling;
  }
  return best;
}

Executor prepare(const Problem& problem, const Tiling& tiling, Accelerator& device) {
  const ops::Conv& conv = problem.conv();
  const Layout sums = tiling.partial_sums
                          ? Layout::packed(DType::float32, conv.w.shape, {0, 1, 2, 4, 5, 3})
                          : Layout(conv.w);
  const auto kernel =
      tiling.pipeline.program(device, "gpu/conv/hopper/filter_gradient.cu", "conv_filter_gradient")
          .define("RESULT", sums.dtype)
          .define("RESULT_WIDTH", sums.vector_width(3))
          .define("PARTIAL_SUMS", tiling.partial_sums)
          .define("BATCH_INNERMOST", problem.batch_first)
          .define("UNIT_CHANNELS", problem.unit_channels)
          .define("GROUPS", conv.groups)
          .define("GROUP_INPUTS", conv.group_inputs())
          .define("GROUP_OUTPUTS", conv.group_outputs())
          .define("FILTER_H", conv.rows.taps)
          .define("FILTER_W", conv.columns.taps)
          .define("STRIDE_H", conv.rows.stride)
          .define("STRIDE_W", conv.columns.stride)
          .define("DILATION_H", conv.rows.dilation)
          .define("DILATION_W", conv.columns.dilation)
          .compile();

  const cuda::TiledMap dy_map =
      problem.batch_first
          ? cuda::TiledMap{map_tensor(conv.y, batch_innermost).value(),
                           {problem.chunk_depth, 1, 1, tiling.pipeline.shape.rows()}}
          : cuda::TiledMap{map_pixel_list(conv.y).value(), {64, problem.chunk_depth, 1, 1}};
  const Parameters parameters{
      static_cast<int32_t>(tiling.tiles),
      static_cast<int32_t>(problem.chunks()),
      static_cast<int32_t>(tiling.split_chunks),
      static_cast<int32_t>(conv.rows.pad),
      static_cast<int32_t>(conv.columns.pad),
      Divisor(problem.batch_first ? problem.batch_chunks() : conv.columns.output),
      Divisor(problem.batch_first ? conv.columns.output : conv.rows.output),
      sums.count(),
      sums.strides[2],
      sums.strides[3],
      sums.strides[4],
      sums.strides[5]};
  const Grid grid = tiling.pipeline.grid(device.capabilities(), tiling.tiles);
  Executor multiply = [=, x_map = problem.x_map, partial_sums = tiling.partial_sums](
                          Stream& stream, const Call& call) {
    const auto encode = [&](const auto& map) { return map.encode(call[conv.x]); };
    (*kernel)(stream, grid,
              {dy_map.encode(call[conv.y]), std::visit(encode, x_map),
               partial_sums ? call.workspace : call[conv.w], static_cast<float>(call.alpha),
               static_cast<float>(call.beta), parameters});
  };
  return tiling.partial_sums
             ? in_turn(multiply, problem.product.sum_splits(device, tiling.splits, true))
             : multiply;
}

std::optional<Problem> describe(const ops::Conv& conv, bool batch_first) {
  const int size = static_cast<int>(size_of(conv.dtype()));
  const int chunk_depth = slices * slice_bytes / size;
  // Narrow units waste fewer columns, and wide ones need fewer loads.
  const int64_t channels = conv.group_inputs();
  const int unit = channels <= 16                                             ? 16
                   : round_up(channels, 32) * 5 <= round_up(channels, 64) * 4 ? 32
                                                                              : 64;
  cuda::MappedTensor x =
      map_tensor(conv.x, batch_first ? batch_innermost : channels_innermost).value();
  if (batch_first)
    return Problem{Product(conv), true, unit, chunk_depth,
                   cuda::TiledMap{x, {chunk_depth, 1, 1, unit}}};

  x.swizzle_bytes = unit * size;
  const auto walk = [](const ops::Window& window) {
    return Walk{-window.pad, window.output, window.stride, window.span() - 1};
  };
  const auto map = map_windows(x, walk(conv.rows), walk(conv.columns), unit, chunk_depth);
  if (!map) return std::nullopt;
  return Problem{Product(conv), false, unit, chunk_depth, *map};
}

}  // namespace

Candidates filter_gradient(ops::Conv conv, Steps& steps, Accelerator& device) {
  const bool batch_first =
      !is_16_bit(conv.dtype()) || (conv.x.strides[0] == 1 && conv.y.strides[0] == 1);
  const Dims order = batch_first ? Dims{1, 2, 3, 0} : Dims{0, 2, 3, 1};
  if (!map_tensor(conv.x, batch_first ? batch_innermost : channels_innermost))
    conv.x = steps.copy_of(conv.x, order);
  if (!(batch_first ? map_tensor(conv.y, batch_innermost) : map_pixel_list(conv.y)))
    conv.y = steps.copy_of(conv.y, order);

  const std::optional<Problem> problem = describe(conv, batch_first);
  if (!problem) return {};
  Candidates all;
  for (const TileShape& shape : tile_shapes(problem->unit_channels)) {
    const std::optional<Tiling> tiling = tile(*problem, shape, device.capabilities());
    if (!tiling) continue;
    all.push_back({concat("wgmma/", shape.name()), tiling->seconds,
                   tiling->workspace_bytes(*problem),
                   [problem = *problem, tiling = *tiling, &device] {
                     return prepare(problem, tiling, device);
                   }});
  }
  return all;
}

}  // namespace lamina::gpu::hopper
