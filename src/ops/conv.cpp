#include "ops/conv.hpp"

namespace lamina::ops {
namespace {

struct Geometry {
  Window rows;
  Window columns;
  Dims output_shape;
  std::array<int64_t, 2> filter_tile;
};

Geometry check_geometry(const lamina_conv_desc& desc, const Operand& x, const Operand& w) {
  require_images(x);
  require_type_of(w, x);
  require(w.rank() == 4 || w.rank() == 6, w.name,
          ": expected the shape (k, c / groups, r, s) or (p, q, k, c / groups, r, s), got ",
          w.shape);
  require(!w.empty(), w.name, ": must not be empty, got the shape ", w.shape);
  require_in_range("groups", desc.groups, 1);

  const int k_axis = w.rank() - 4;
  const int64_t filters = w.shape[k_axis];
  require(filters % desc.groups == 0, "groups: ", desc.groups, " does not divide the ", filters,
          " filters of ", w.name);
  require(x.shape[1] % desc.groups == 0, "groups: ", desc.groups, " does not divide the ",
          x.shape[1], " channels of ", x.name);
  require(w.shape[k_axis + 1] == x.shape[1] / desc.groups, w.name, ": the shape ", w.shape,
          " takes ", w.shape[k_axis + 1], " channels per group, but ", x.name, " has ",
          x.shape[1] / desc.groups);

  const auto window = [&](int axis) {
    return slide_window({.input = x.shape[2 + axis],
                         .output = 0,
                         .taps = w.shape[k_axis + 2 + axis],
                         .stride = desc.stride[axis],
                         .dilation = desc.dilation[axis],
                         .pad = desc.pad_before[axis]},
                        desc.pad_after[axis], w.name);
  };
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
  return {rows, columns, {x.shape[0], filters, rows.output, columns.output}, tile};
}

Operand with_position_axes(Operand w) {
  if (w.rank() == 4) {
    static_cast<Layout&>(w) =
        w.broadcast_to({1, 1, w.shape[0], w.shape[1], w.shape[2], w.shape[3]});
  }
  return w;
}

Operand broadcast_bias(Operand bias, const Operand& result) {
  if (!bias) return bias;
  require_type_of(bias, result);
  const Dims per_channel{result.shape[1]};
  const Dims per_position{result.shape[1], result.shape[2], result.shape[3]};
  require(bias.shape == per_channel || bias.shape == per_position, "bias: expected the shape ",
          per_channel, " or ", per_position, ", got ", bias.shape);
  if (bias.rank() == 1) {
    bias.shape = {bias.shape[0], 1, 1};
    bias.strides = {bias.strides[0], 0, 0};
  }
  static_cast<Layout&>(bias) = bias.broadcast_to(result.shape);
  return bias;
}

}  // namespace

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
  std::string key = concat("conv_", passes.at(static_cast<size_t>(pass)), " ");
  key += allow_tf32 && dtype() == DType::float32 ? "tf32" : concat(dtype());
  key += concat(" x=", view(x), " w=", view(w), " y=", view(y), " stride=", rows.stride, "x",
                columns.stride, " pad=", rows.pad, "x", columns.pad, " dilation=", rows.dilation,
                "x", columns.dilation);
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
  require_images(y);
  require_in_range("activation", desc.activation, LAMINA_ACTIVATION_NONE, LAMINA_ACTIVATION_RELU);
  require(pass == ConvPass::backward_filter || std::ranges::max(desc.filter_tile) <= 1,
          "filter_tile: only backward_filter takes tiles");
  return {.pass = pass,
          .x = x,
          .w = with_position_axes(w),
          .y = y,
          .bias = broadcast_bias(bias, pass == ConvPass::forward ? y : x),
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
