// The constants and arguments of correlate.cu.
#include "gpu/conv/hopper/correlation.hpp"
#include "gpu/lib/divisor.hpp"
#include "gpu/lib/epilogue.hpp"

namespace lamina::gpu::hopper {
namespace {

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

// A layer of few tiles finds room while the kernel before still runs. It uses that time to bring
// its filters into L2.
int64_t filter_share(const Layout& w, int64_t tiles, const Capabilities& device) {
  const int64_t span = (w.reach().highest + 1) * size_of(w.dtype);
  if (2 * tiles > device.compute_units || span > std::min(2 * w.bytes(), device.cache_bytes / 4))
    return 0;
  return span / tiles / 16 * 16;
}

cuda::TiledMap map_filters(const Correlation& problem, const Pipeline& pipeline) {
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

}  // namespace

Executor prepare(const Correlation& problem, const TiledCorrelation& tiling, Accelerator& device) {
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

}  // namespace lamina::gpu::hopper
