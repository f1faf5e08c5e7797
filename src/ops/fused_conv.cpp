#include "ops/fused_conv.hpp"

#include "core/loop_nest.hpp"
#include "core/steps.hpp"

namespace lamina::ops {
namespace {

// Turns tensors (..., channels), which share their leading axes, into (n, channels, h, w).
void view_as_images(std::vector<Operand*> tensors) {
  std::erase_if(tensors, [](const Operand* tensor) { return !*tensor; });
  std::vector<Layout> leading;
  for (const Operand* tensor : tensors) {
    leading.push_back({tensor->dtype,
                       {tensor->shape.begin(), tensor->shape.end() - 1},
                       {tensor->strides.begin(), tensor->strides.end() - 1}});
  }
  const bool empty = leading[0].empty();
  if (!empty) leading = simplify_loops(leading);
  const int rank = empty ? 0 : leading[0].rank();
  if (rank > 3) {
    fail(LAMINA_UNSUPPORTED, tensors[0]->name, ": the leading axes of the tensors must merge into ",
         "three, but their strides leave ", rank);
  }
  for (size_t i = 0; i < tensors.size(); ++i) {
    Operand& tensor = *tensors[i];
    const int last = tensor.rank() - 1;
    Dims shape{empty ? 0 : 1, tensor.shape[last], 1, 1};
    Dims strides{0, tensor.strides[last], 0, 0};
    for (int axis = 0; axis < rank; ++axis) {
      const int place = std::array{0, 2, 3}.at(3 - rank + axis);
      shape[place] = leading[i].shape[axis];
      strides[place] = leading[i].strides[axis];
    }
    tensor = viewed_as(tensor, shape, strides);
  }
}

Conv with_epilogue(Conv conv, Epilogue epilogue) {
  epilogue.shift = along_channels(epilogue.shift, conv.result());
  conv.fused = epilogue;
  return conv;
}

}  // namespace

Conv describe_fused(ConvPass pass, const lamina_fused_conv_desc& desc, const Operand& x,
                    const Operand& w, const Operand& y, Epilogue epilogue) {
  lamina_conv_desc layer = LAMINA_CONV_DESC_INIT;
  std::ranges::copy(desc.stride, layer.stride);
  std::ranges::copy(desc.pad_before, layer.pad_before);
  std::ranges::copy(desc.pad_after, layer.pad_after);
  std::ranges::copy(desc.dilation, layer.dilation);
  layer.groups = desc.groups;
  layer.allow_tf32 = desc.allow_tf32;
  layer.constant_filter = desc.constant_filter;
  layer.allow_winograd = desc.allow_winograd;
  layer.depth_stride = desc.depth_stride;
  layer.depth_pad_before = desc.depth_pad_before;
  layer.depth_pad_after = desc.depth_pad_after;
  layer.depth_dilation = desc.depth_dilation;
  const Conv conv = describe_conv(pass, layer, x, w, {}, y);
  epilogue.activation = describe_activation(desc.activation, desc.activation_parameter);
  return with_epilogue(conv, describe_epilogue(epilogue, conv.result(), 1));
}

Conv describe_fused(ConvPass pass, const lamina_linear_desc& desc, Operand x, const Operand& w,
                    Operand y, Epilogue epilogue) {
  require_floating(x);
  require(x.rank() > 0, x.name, ": expected the shape (..., c), got ", x.shape);
  const bool fuses = pass != ConvPass::backward_filter;
  if (fuses || w.dtype != accumulator_of(x.dtype)) require_type_of(w, x);
  require_rank(w, 2, "(k, c)");
  require(!w.empty(), w.name, ": must not be empty, got the shape ", w.shape);
  const int last = x.rank() - 1;
  require(w.shape[1] == x.shape[last], w.name, ": the shape ", w.shape, " takes ", w.shape[1],
          " channels, but ", x.name, " has ", x.shape[last]);
  Dims output_shape = x.shape;
  output_shape[last] = w.shape[0];
  require_type_of(y, x);
  require_shape(y, output_shape);

  if (fuses) {
    epilogue.activation = describe_activation(desc.activation, desc.activation_parameter);
    epilogue = describe_epilogue(epilogue, pass == ConvPass::forward ? y : x, last);
  }
  view_as_images({&x, &y, &epilogue.residual, &epilogue.saved, &epilogue.norm.x});
  lamina_conv_desc layer = LAMINA_CONV_DESC_INIT;
  layer.allow_tf32 = desc.allow_tf32;
  layer.constant_filter = desc.constant_filter;
  Operand filters =
      viewed_as(w, {w.shape[0], w.shape[1], 1, 1}, {w.strides[0], w.strides[1], 0, 0});
  filters.dtype = x.dtype;  // as a convolution's must be
  Conv conv = describe_conv(pass, layer, x, filters, {}, y);
  conv.w.dtype = w.dtype;
  return fuses ? with_epilogue(conv, epilogue) : conv;
}

}  // namespace lamina::ops
