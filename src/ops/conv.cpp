#include "ops/conv.hpp"

namespace lamina::ops {
namespace {

struct Geometry {
  Window frames;
  Window rows;
  Window columns;
  Dims output_shape;
  std::array<int64_t, 2> filter_tile;
};

Window slide_along_depth(const lamina_conv_desc& desc, const Operand& x, const Operand& w) {
  require_in_range("depth_stride", desc.depth_stride, 0);
  require_in_range("depth_pad_before", desc.depth_pad_before, -max_extent);
  require_in_range("depth_pad_after", desc.depth_pad_after, -max_extent);
  require_in_range("depth_dilation", desc.depth_dilation, 0);
  return slide_window({.input = x.shape[2],
                       .output = 0,
                       .taps = w.shape[2],
                       .stride = std::max<int64_t>(desc.depth_stride, 1),
                       .dilation = std::max<int64_t>(desc.depth_dilation, 1),
                       .pad = desc.depth_pad_before},
                      desc.depth_pad_after, w.name);
}

Geometry check_geometry(const lamina_conv_desc& desc, const Operand& x, const Operand& w) {
  require_images_or_volumes(x);
  require_type_of(w, x);
  if (is_volume(x)) {
    require_rank(w, 5, "(k, c / groups, t, r, s)");
  } else if (w.rank() != 6) {
    require_rank(w, 4, "(k, c / groups, r, s) or (p, q, k, c / groups, r, s)");
  }
  require(!w.empty(), w.name, ": must not be empty, got the shape ", w.shape);
  require_in_range("groups", desc.groups, 1);

  const int k_axis = w.rank() - x.rank();
  const int64_t filters = w.shape[k_axis];
  require(filters % desc.groups == 0, "groups: ", desc.groups, " does not divide the ", filters,
          " filters of ", w.name);
  require(x.shape[1] % desc.groups == 0, "groups: ", desc.groups, " does not divide the ",
          x.shape[1], " channels of ", x.name);
  require(w.shape[k_axis + 1] == x.shape[1] / desc.groups, w.name, ": the shape ", w.shape,
          " takes ", w.shape[k_axis + 1], " channels per group, but ", x.name, " has ",
          x.shape[1] / desc.groups);

  const auto window = [&](int axis) {
    return slide_window({.input = x.shape[x.rank() - 2 + axis],
                         .output = 0,
                         .taps = w.shape[w.rank() - 2 + axis],
                         .stride = desc.stride[axis],
                         .dilation = desc.dilation[axis],
                         .pad = desc.pad_before[axis]},
                        desc.pad_after[axis], w.name);
  };
  const Window frames = is_volume(x) ? slide_along_depth(desc, x, w) : pointwise(1);
  const Window rows = window(0);
  const Window columns = window(1);
  std::array<int64_t, 2> tile{};
  for (const int axis : {0, 1}) {
    require_in_range("filter_tile", desc.filter_tile[axis], 0, k_axis == 0 ? 1 : max_extent);
    tile[axis] =
        std::clamp<int64_t>(desc.filter_tile[axis], 1, (axis == 0 ? rows : columns).output);
  }
  const Dims tiles{ceil_div(rows.output, tile[0]), ceil_div(columns.output, tile[1])};
  require(k_axis == 0 || (w.shape[0] == tiles[0] && w.shape[1] == tiles[1]), w.name, ": the shape ",
          w.shape, " must start with the ",
          tile[0] * tile[1] > 1 ? "number of tiles" : "output size", ", ", tiles);
  // One tile makes an ordinary convolution.
  if (tiles == Dims{1, 1}) tile = {1, 1};
  return {frames, rows, columns,
          dims_like(x, {x.shape[0], filters, frames.output, rows.output, columns.output}), tile};
}

Operand with_position_axes(Operand w) {
  if (w.rank() == 6) return w;
  Dims shape{1, 1};
  for (const int64_t size : w.shape) shape.push_back(size);
  static_cast<Layout&>(w) = w.broadcast_to(shape);
  return w;
}

Operand broadcast_bias(Operand bias, const Operand& result) {
  if (!bias) return bias;
  require_type_of(bias, result);
  const Dims per_channel{result.shape[1]};
  if (is_volume(result)) require_shape(bias, per_channel);
  const Dims per_position{result.shape[1], result.shape[2], result.shape[3]};
  require(bias.shape == per_channel || bias.shape == per_position, "bias: expected the shape ",
          per_channel, " or ", per_position, ", got ", bias.shape);
  if (bias.rank() == 1) return along_channels(bias, result);
  static_cast<Layout&>(bias) = bias.broadcast_to(result.shape);
  return bias;
}

// Takes the outer axis into the inner one and drops it, unless their strides forbid that.
bool merge_axes(Operand& tensor, int outer, int inner) {
  Layout merged{tensor.dtype, {}, {}, tensor.alignment};
  const int64_t outer_size = tensor.shape[outer], inner_size = tensor.shape[inner];
  if (outer_size * inner_size > max_extent) return false;
  if (outer_size > 1 && inner_size > 1 &&
      tensor.strides[outer] != inner_size * tensor.strides[inner])
    return false;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (axis == std::max(outer, inner)) continue;
    const bool joins = axis == std::min(outer, inner);
    merged.shape.push_back(joins ? outer_size * inner_size : tensor.shape[axis]);
    merged.strides.push_back(tensor.strides[!joins ? axis : inner_size > 1 ? inner : outer]);
  }
  static_cast<Layout&>(tensor) = merged;
  return true;
}

// The filter has one tap along the axis that goes.
std::optional<Conv> with_axes_merged(Conv conv, int outer, int inner) {
  std::vector<Operand*> tensors = {&conv.x, &conv.y, &conv.bias};
  if (std::optional<Epilogue>& fused = conv.fused)
    tensors.insert(tensors.end(), {&fused->shift, &fused->residual, &fused->saved, &fused->norm.x});
  for (Operand* tensor : tensors) {
    if (*tensor && !merge_axes(*tensor, outer, inner)) return std::nullopt;
  }
  merge_axes(conv.w, inner + 1, inner + 2);
  if (inner == 3) conv.rows = pointwise(conv.x.shape[2]);
  if (inner == 4) {
    conv.rows = conv.frames;
    conv.columns = pointwise(conv.x.shape[3]);
  }
  conv.frames = pointwise(1);
  return conv;
}

}  // namespace

Dims Conv::filter_dims(int64_t position, const Axes& others) const {
  Dims dims{position, position};
  for (const int64_t value : dims_like(x, others)) dims.push_back(value);
  return dims;
}

Dims Conv::filter_order(const Dims& order) const {
  constexpr int r_axis = 4;
  if (!on_volumes()) return order;
  Dims longer;
  for (const int64_t axis : order) {
    if (axis == r_axis) longer.push_back(r_axis);
    longer.push_back(axis >= r_axis ? axis + 1 : axis);
  }
  return longer;
}

std::optional<Conv> Conv::on_images() const {
  if (!on_volumes()) return std::nullopt;
  std::optional<Conv> flat;
  if (ops::is_pointwise(rows) && ops::is_pointwise(columns)) flat = with_axes_merged(*this, 3, 4);
  if (flat || !ops::is_pointwise(frames)) return flat;
  if (!epilogue().by_image()) flat = with_axes_merged(*this, 0, 2);
  return flat || !ops::is_pointwise(rows) ? flat : with_axes_merged(*this, 2, 3);
}

std::optional<Conv> Conv::with_batch_as_rows() const {
  const bool on_sequences = !on_volumes() && !local() && rows.input == 1 && ops::is_pointwise(rows);
  if (!on_sequences || batch() == 1 || !epilogue().is_simple() || has_bias_per_position())
    return std::nullopt;
  Conv conv = *this;
  conv.rows = pointwise(batch());
  for (Operand* images : {&conv.x, &conv.y})
    static_cast<Layout&>(*images) = images->permuted({2, 1, 0, 3});
  return conv;
}

double Conv::flops() const {
  return 2.0 * static_cast<double>(y.count()) * static_cast<double>(group_inputs() * taps());
}

std::vector<Operand> Conv::operands() const {
  std::vector<Operand> all = epilogue().operands();
  all.insert(all.end(), {x, w, y});
  return all;
}

std::string Conv::tuning_key() const {
  constexpr std::array passes = {"forward", "backward_data", "backward_filter"};
  const auto joined = [](const Dims& values, const char* separator) {
    std::string text;
    for (const int64_t value : values) text += concat(text.empty() ? "" : separator, value);
    return text;
  };
  const auto view = [&](const Operand& operand) {
    return concat(joined(operand.shape, "x"), "/", joined(operand.strides, ","), "/",
                  operand.alignment);
  };
  const auto each = [&](int64_t Window::*field) {
    return concat(on_volumes() ? concat(frames.*field, "x") : "", rows.*field, "x", columns.*field);
  };
  std::string key = concat("conv_", passes.at(static_cast<size_t>(pass)), " ");
  key += allow_tf32 && dtype() == DType::float32 ? "tf32" : concat(dtype());
  key += concat(" x=", view(x), " w=", view(w), " y=", view(y), " stride=", each(&Window::stride),
                " pad=", each(&Window::pad), " dilation=", each(&Window::dilation));
  if (tiled()) key += concat(" tile=", filter_tile[0], "x", filter_tile[1]);
  return key + epilogue().tuning_key();
}

Dims conv_output_shape(const lamina_conv_desc& desc, const Operand& x, const Operand& w) {
  return check_geometry(desc, x, w).output_shape;
}

Conv describe_conv(ConvPass pass, const lamina_conv_desc& desc, const Operand& x, const Operand& w,
                   const Operand& bias, const Operand& y) {
  const Geometry geometry = check_geometry(desc, x, w);
  require_type_of(y, x);
  require_shape(y, geometry.output_shape);
  require_images_or_volumes(y);
  require_in_range("activation", desc.activation, LAMINA_ACTIVATION_NONE, LAMINA_ACTIVATION_RELU);
  require(pass == ConvPass::backward_filter || std::ranges::max(desc.filter_tile) <= 1,
          "filter_tile: only backward_filter takes tiles");
  return {.pass = pass,
          .x = x,
          .w = with_position_axes(w),
          .y = y,
          .bias = broadcast_bias(bias, pass == ConvPass::forward ? y : x),
          .frames = geometry.frames,
          .rows = geometry.rows,
          .columns = geometry.columns,
          .groups = desc.groups,
          .relu = pass == ConvPass::forward && desc.activation == LAMINA_ACTIVATION_RELU,
          .allow_tf32 = desc.allow_tf32 != 0,
          .filter_tile = geometry.filter_tile,
          .constant_filter = pass != ConvPass::backward_filter && desc.constant_filter != 0,
          .allow_winograd = desc.allow_winograd != 0};
}

}  // namespace lamina::ops
