#include "ops/conv_products.hpp"

namespace lamina::ops {
namespace {

// The products may take this, or else twice what the layer's images do.
constexpr int64_t modest_bytes = int64_t{256} << 20;

Operand rows_of_taps(const Conv& conv, int64_t targets, int64_t sources, Steps& steps) {
  const ConvFilterStrides w = conv.filter_strides();
  const auto [target, source] =
      conv.pass == ConvPass::backward_data ? std::pair(w.c, w.k) : std::pair(w.k, w.c);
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

std::optional<Conv> products_with_each_tap(const Conv& conv, bool channels_innermost,
                                           Steps& steps) {
  if (conv.pass == ConvPass::backward_filter || conv.local() || conv.taps() == 1)
    return std::nullopt;
  const Operand& source = conv.pass == ConvPass::backward_data ? conv.y : conv.x;
  const int64_t targets = conv.result().shape[1] / conv.groups;
  const int64_t sources = source.shape[1] / conv.groups;
  const DType accumulator = accumulator_of(conv.dtype());
  const int64_t rows = conv.w.count() / sources;
  const int64_t pixels = source.count() / source.shape[1];
  const int64_t room = std::max(modest_bytes, 2 * (conv.x.bytes() + conv.y.bytes()));
  if (sources == 1 || rows > max_extent || rows > room / size_of(accumulator) / pixels)
    return std::nullopt;

  const Axes size = sizes_of(source);
  const Dims shape = dims_like(source, {size.n, rows, size.d, size.h, size.w});
  const Operand filter = rows_of_taps(conv, targets, sources, steps);
  return Conv{
      .pass = ConvPass::forward,
      .x = source,
      .w = filter,
      .y = steps.temporary(accumulator, shape, channels_innermost ? channels_last(source) : Dims{}),
      .bias = {},
      .frames = pointwise(size.d),
      .rows = pointwise(size.h),
      .columns = pointwise(size.w),
      .groups = conv.groups,
      .relu = false,
      .allow_tf32 = conv.allow_tf32};
}

}  // namespace lamina::ops
