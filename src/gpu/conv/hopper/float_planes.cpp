#include "core/error.hpp"
#include "gpu/conv/cost.hpp"
#include "gpu/conv/hopper/pipeline.hpp"
#include "gpu/conv/hopper/tasks.hpp"
#include "gpu/lib/divisor.hpp"
#include "gpu/lib/epilogue.hpp"

namespace lamina::gpu::hopper {
namespace {

constexpr int slices = 4;
constexpr int chunk_channels = 32;
constexpr int box_pixels = 32;
constexpr int stretch_pixels = 64;

// Laid out like the struct in float_planes.cu.
struct Parameters {
  int32_t tiles;
  int32_t batch, pixels;
  Divisor stretches;
  int64_t result_n, result_c;
};

struct Problem {
  ops::Conv conv;
  Operand source;
  cuda::MappedTensor filters;  // with the reduction innermost

  int64_t reduction() const { return source.shape[1]; }
  int64_t columns() const { return conv.result().shape[1]; }
  int64_t stretches() const { return ceil_div(conv.positions(), stretch_pixels); }
  int64_t tiles(const TileShape& shape) const {
    return ceil_div(conv.batch() * stretches() * stretch_pixels, shape.rows()) *
           ceil_div(columns(), shape.columns);
  }
};

Executor prepare(const Problem& problem, const Pipeline& pipeline, Accelerator& device) {
  const ops::Conv& conv = problem.conv;
  const Operand& result = conv.result();
  const Program program =
      pipeline.program(device, "gpu/conv/hopper/float_planes.cu", "conv_float_planes")
          .wide_indices(result.reach().highest > ops::max_extent)
          .define("SCALABLE", conv.scalable())
          .define("REDUCTION", problem.reduction())
          .define("COLUMNS", problem.columns());
  const EpilogueKernel kernel(program, conv.epilogue(), conv.dtype());

  const cuda::TiledMap source{map_tensor(problem.source, pixels_innermost).value(),
                              {box_pixels, chunk_channels, 1, 1}};
  const cuda::TiledMap filters{problem.filters, {chunk_channels, pipeline.shape.columns, 1, 1}};
  cuda::TiledMap results{map_tensor(result, pixels_innermost).value(), {box_pixels, 16, 1, 1}};
  results.tensor.round_to_tf32 = false;
  const int64_t tiles = problem.tiles(pipeline.shape);
  const Parameters parameters{static_cast<int32_t>(tiles),
                              static_cast<int32_t>(conv.batch()),
                              static_cast<int32_t>(conv.positions()),
                              Divisor(problem.stretches()),
                              result.strides[0],
                              result.strides[1]};
  const Grid grid = pipeline.grid(device.capabilities(), tiles);
  return [=](Stream& stream, const Call& call) {
    kernel.in(call)(stream, grid,
                    {source.encode(call[problem.source]), filters.encode(call[problem.conv.w]),
                     results.encode(call[result]), call[result], static_cast<float>(call.alpha),
                     static_cast<float>(call.beta), parameters});
  };
}

}  // namespace

Candidates float_planes(const ops::Conv& layer, Accelerator& device) {
  std::optional<ops::Conv> conv = with_flat_images(layer);
  // A store finishes the 16 bytes in which a plane ends.
  if (!conv || conv->pass == ops::ConvPass::backward_filter || conv->dtype() != DType::float32 ||
      conv->groups > 1 || !conv->epilogue().is_simple() || conv->positions() % 4 != 0 ||
      !map_tensor(conv->x, pixels_innermost) || !map_tensor(conv->y, pixels_innermost))
    return {};
  const bool backward = conv->pass == ops::ConvPass::backward_data;
  const Dims reduction_innermost = backward ? k_innermost : c_innermost;
  Steps steps = steps_for(*conv, device);
  if (!map_tensor(conv->w, reduction_innermost))
    conv->w = steps.copy_of(conv->w, backward ? Dims{0, 1, 3, 4, 5, 2} : Dims{0, 1, 2, 4, 5, 3});
  const Problem problem{*conv, backward ? conv->y : conv->x,
                        map_tensor(conv->w, reduction_innermost).value()};

  const Capabilities& limits = device.capabilities();
  Candidates all;
  for (const TileShape& shape : tile_shapes(32)) {
    Pipeline pipeline{DType::float32, shape, slices, slices, shape.columns * 128};
    pipeline.sent_results = 1;
    // A warpgroup waits for each step's products, so the other must be at work meanwhile.
    if (shape.row_blocks > 1 || shape.take_turns || problem.tiles(shape) > ops::max_extent ||
        !pipeline.fit(limits, 0))
      continue;
    const double seconds =
        pipeline.seconds(limits, {.tiles = problem.tiles(shape),
                                  .channel_chunks = ceil_div(problem.reduction(), chunk_channels),
                                  .taps = 1,
                                  .patches = 1,
                                  // Measured: waiting for each step outweighs the loads.
                                  .right_cycles = 450 + 2.5 * shape.columns,
                                  .store_cycles_per_column = 10,
                                  .memory_seconds = memory_seconds(limits, *conv)});
    all.push_back({concat("wgmma/float-planes-", shape.name()), seconds, 0,
                   [=, &device] { return prepare(problem, pipeline, device); }});
  }
  return steps.ending_with("", shortlist(all, *conv));
}

}  // namespace lamina::gpu::hopper
