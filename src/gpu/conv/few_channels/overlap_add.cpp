// forward and backward_data with few channels in the result, under a filter of any shape. One 1 x 1
// layer multiplies each source pixel by every tap, so that the taps fill a tile's rows and no
// product meets padding. A second kernel adds up the products that fall on each result.
#include <numeric>

#include "gpu/conv/cost.hpp"
#include "gpu/conv/families.hpp"
#include "gpu/conv/layer_constants.hpp"
#include "gpu/lib/epilogue.hpp"
#include "gpu/lib/streaming.hpp"

namespace lamina::gpu {
namespace {

constexpr int64_t most_targets = 32;
// With fewer targets than this, the products may take modest_bytes, or else twice what the layer's
// images do. Otherwise the whole workspace is within one copy of the operands.
constexpr int64_t few_targets = 8;
constexpr int64_t modest_bytes = int64_t{256} << 20;
constexpr double load_cycles = 80;  // for each tap of one work-item, with several loads in flight

bool is_backward(const ops::Conv& conv) { return conv.pass == ops::ConvPass::backward_data; }

int64_t tap_step(const ops::Conv& conv, const ops::Window& window) {
  return is_backward(conv) ? window.stride / std::gcd(window.stride, window.dilation) : 1;
}

Executor prepare_sums(const ops::Conv& conv, const Operand& products, Accelerator& device) {
  const Operand& result = conv.result();
  const bool wide = need_wide_indices({products, result});
  const int group_size = streaming_group_size(device);
  Program program(device, "gpu/conv/few_channels/overlap_add.cl", "conv_overlap_add", group_size);
  define_layer(program, conv)
      .compute_as(conv.dtype())
      .wide_indices(wide)
      .define("T", result.dtype)
      .define("BACKWARD", is_backward(conv))
      .define("CHANNELS_FASTEST", products.strides[1] == 1);
  for (const auto& [axis, window] :
       {std::pair("D", conv.frames), {"H", conv.rows}, {"W", conv.columns}}) {
    program.define(concat("PAD_", axis), window.pad)
        .define(concat("TAP_STEP_", axis), tap_step(conv, window));
  }
  const EpilogueKernel kernel(program, conv.epilogue(), conv.dtype());

  const ops::Axes to = ops::sizes_of(result), from = ops::sizes_of(products);
  Arguments arguments(conv.dtype(), wide);
  arguments.index(result.count()).divisor(to.w).divisor(to.h).divisor(to.d);
  arguments.integer(from.d).integer(from.h).integer(from.w);
  add_strides(arguments, products);
  add_strides(arguments, result);
  const Grid grid{ceil_div(result.count(), group_size), group_size};
  return [=](Stream& stream, const Call& call) {
    arguments.launch(kernel.in(call), stream, grid, {call[products], call[result]}, call.alpha,
                     call.beta);
  };
}

Candidate sums(const ops::Conv& conv, const Operand& products, Accelerator& device) {
  double taps = 1;
  for (const ops::Window& window : conv.windows())
    taps *= static_cast<double>(ceil_div(window.taps, tap_step(conv, window)));
  const double streaming = streaming_seconds(device, products.bytes() + conv.result().bytes());
  return {"sums", 1.3 * streaming + taps * load_cycles / cycles_per_second, 0,
          [=, &device] { return prepare_sums(conv, products, device); }};
}

// A 1 x 1 filter whose rows are the groups, the taps, and then the channels of the result.
Operand rows_of_taps(const ops::Conv& conv, int64_t targets, int64_t sources, Steps& steps) {
  const ops::ConvFilterStrides w = conv.filter_strides();
  const auto [target, source] = is_backward(conv) ? std::pair(w.c, w.k) : std::pair(w.k, w.c);
  const Operand taps = viewed_as(
      conv.w, {conv.groups, conv.frames.taps, conv.rows.taps, conv.columns.taps, targets, sources},
      {conv.group_outputs() * w.k, w.t, w.r, w.s, target, source});
  const int64_t rows = taps.count() / sources;
  const Operand copy = steps.temporary(conv.dtype(), {rows, sources});
  Dims strides = Layout::packed(conv.dtype(), taps.shape).strides;
  for (int axis = 0; axis + 1 < strides.size(); ++axis)
    strides[axis] = strides[axis] / sources * copy.strides[0];
  steps.then(steps.copy_step(taps, viewed_as(copy, taps.shape, strides)));
  return viewed_as(copy, conv.filter_dims(1, {rows, sources, 1, 1, 1}),
                   conv.filter_dims(0, {copy.strides[0], 1, 0, 0, 0}));
}

}  // namespace

Candidates overlap_add_candidates(const ops::Conv& conv, Accelerator& device) {
  if (conv.pass == ops::ConvPass::backward_filter || conv.local() || conv.taps() == 1) return {};
  const Operand& source = is_backward(conv) ? conv.y : conv.x;
  const int64_t targets = conv.result().shape[1] / conv.groups;
  const int64_t sources = source.shape[1] / conv.groups;
  const DType accumulator = accumulator_of(conv.dtype());
  const int64_t rows = conv.w.count() / sources;
  const int64_t pixels = source.count() / source.shape[1];
  const int64_t room = std::max(modest_bytes, 2 * (conv.x.bytes() + conv.y.bytes()));
  if (targets > most_targets || sources == 1 || rows > ops::max_extent ||
      rows > room / size_of(accumulator) / pixels)
    return {};

  // Neighbouring results then read neighbouring products.
  const bool channels_innermost = targets * tap_step(conv, conv.columns) >= 8;
  Steps steps = steps_for(conv, device);
  const ops::Axes size = ops::sizes_of(source);
  const Dims shape = ops::dims_like(source, {size.n, rows, size.d, size.h, size.w});
  const Operand filter = rows_of_taps(conv, targets, sources, steps);
  const ops::Conv multiply{
      .pass = ops::ConvPass::forward,
      .x = source,
      .w = filter,
      .y = steps.temporary(accumulator, shape,
                           channels_innermost ? ops::channels_last(source) : Dims{}),
      .bias = {},
      .frames = ops::pointwise(size.d),
      .rows = ops::pointwise(size.h),
      .columns = ops::pointwise(size.w),
      .groups = conv.groups,
      .relu = false,
      .allow_tf32 = conv.allow_tf32};
  Candidates kernels;
  for (const ConvFamily family : {fma_candidates, mma_candidates, wgmma_candidates})
    append(kernels, family(multiply, device));
  Candidates all =
      steps.ending_with("overlap_add+", {choose(kernels)}, sums(conv, multiply.y, device));
  const int64_t one_copy = conv.x.bytes() + conv.w.bytes() + conv.y.bytes();
  std::erase_if(all, [&](const Candidate& one) {
    return targets >= few_targets && one.workspace_bytes > one_copy;
  });
  return all;
}

}  // namespace lamina::gpu
