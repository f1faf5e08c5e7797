"""Convolution, transposed convolution and locally connected layers, in one to three dimensions.

stride and dilation hold a number for each spatial axis. padding holds the zeros before each axis,
then those after each.
"""

from collections.abc import Sequence
from typing import Any

from lamina import _core
from lamina._passes.arguments import (
    PerAxis,
    as_pair,
    per_axis,
    require_integers,
    require_shape,
    span,
)
from lamina._passes.call import Call
from lamina._passes.layout import Layout, axis_order

Ints = Sequence[int]
Padding = int | Sequence[PerAxis] | str

# Each plan for a constant filter holds a copy of it, so a filter keeps few.
MOST_PACKINGS = 4


def sides(padding: Any, axes: int) -> tuple[int, ...]:
    """The zeros before each axis, then those after. An axis has a number, or a pair of them."""
    if type(padding) is int:
        return (padding,) * (2 * axes)
    pairs = [per_axis(pad, 2, "padding") for pad in per_axis(padding, axes, "padding")]
    return tuple([pair[side] for side in (0, 1) for pair in pairs])


def geometry(
    axes: int, weight: Any, stride: Any, padding: Any, dilation: Any
) -> tuple[Ints, Ints, Ints]:
    """PyTorch's stride, padding and dilation arguments, in the form that the passes take."""
    stride = per_axis(stride, axes, "stride")
    dilation = per_axis(dilation, axes, "dilation")
    if type(padding) is not str:
        return stride, sides(padding, axes), dilation
    if padding == "valid":
        return stride, (0, 0) * axes, dilation
    if padding != "same":
        raise ValueError(f"padding: expected numbers, 'valid' or 'same', got {padding!r}")
    if any(step != 1 for step in stride):
        raise ValueError(f"padding: 'same' needs a stride of 1, got {stride}")
    require_integers("dilation", dilation, 1)
    taps = (1,) * axes + tuple(getattr(weight, "shape", ()))  # the pass refuses a bad weight
    totals = [span(taps[axis - axes], dilation[axis]) - 1 for axis in range(axes)]
    before = tuple([total // 2 for total in totals])
    return stride, before + tuple([total - total // 2 for total in totals]), dilation


def transposed_padding(padding: Ints, output_padding: Ints) -> tuple[int, ...]:
    """The padding of the convolution that a transposed one is the gradient of."""
    return (*padding, *[pad - extra for pad, extra in zip(padding, output_padding, strict=True)])


def _fields(stride: Ints, padding: Ints, dilation: Ints, groups: int) -> dict[str, Any]:
    axes = len(stride)
    require_integers("stride", stride, 1)
    require_integers("padding", padding[:axes], 0)
    require_integers("padding", padding[axes:], 1 - 2**30)  # a transposed layer may crop there
    require_integers("dilation", dilation, 1)
    require_integers("groups", [groups], 1)
    fields: dict[str, Any] = {"groups": groups}
    for name, values, neutral in (
        ("stride", stride, 1),
        ("pad_before", padding[:axes], 0),
        ("pad_after", padding[axes:], 0),
        ("dilation", dilation, 1),
    ):
        fields[name] = as_pair(values, neutral)
        if axes == 3:
            fields[f"depth_{name}"] = values[0]
    return fields


def _as_filters(weight: Layout, axes: int, local: bool) -> Layout:
    if weight.rank != axes + (4 if local else 2):
        expected = ("p, q, " if local else "") + "k, c / groups, " + ", ".join("trs"[-axes:])
        raise ValueError(f"{weight.name}: expected the shape ({expected}), got {weight.shape}")
    return weight.with_axis(2) if axes == 1 else weight


def _reshaped(images: Layout, name: str, channels: int, size: Ints, channels_last: bool) -> Layout:
    """The images on the other side of the layer, batched if these are."""
    shape = (*images.shape[: -len(size) - 1], channels, *size)
    return images.images(name, shape, channels_last, len(size))


def any_channels_last(images: Layout, weight: Layout, axes: int) -> bool:
    return images.is_channels_last(axes) or weight.is_channels_last(axes)


def forward(
    input: Layout,
    weight: Layout,
    bias: Layout | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    groups: int,
    local: bool,
) -> Call:
    axes = len(stride)
    fields = _fields(stride, padding, dilation, groups)
    x, w = input.as_nchw(axes), _as_filters(weight, axes, local)
    if bias and bias.rank != 1 and not local:
        raise ValueError(f"bias: expected the shape ({w.shape[0]},), got {bias.shape}")
    size = []
    for axis in range(axes):
        padded = padding[axis] + input.shape[axis - axes] + padding[axes + axis]
        window = span(weight.shape[axis - axes], dilation[axis])
        if window > padded:
            raise ValueError(
                f"{weight.name}: a window that spans {window} does not fit {input.name}, "
                f"padded to {padded}"
            )
        size.append((padded - window) // stride[axis] + 1)
    y = _reshaped(input, "output", w.shape[-x.rank], size, any_channels_last(input, weight, axes))
    return Call(_core.conv_forward, fields, dict(x=x, w=w, bias=bias, y=y.as_nchw(axes)), (y,))


def forward_relu(
    input: Layout,
    weight: Layout,
    bias: Layout | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    groups: int,
    local: bool,
) -> Call:
    call = forward(input, weight, bias, stride, padding, dilation, groups, local)
    return call._replace(fields={**call.fields, "activation": _core.ACTIVATION_RELU})


def with_constant_filter(call: Call) -> Call:
    return call._replace(fields={**call.fields, "constant_filter": 1})


def is_relu(activation: str | None) -> bool:
    if activation is not None and activation != "relu":
        raise ValueError(f"activation: expected None or 'relu', got {activation!r}")
    return activation is not None


def backward_data(
    grad_output: Layout,
    weight: Layout,
    input_size: Ints,
    channels_last: bool,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    groups: int,
    local: bool,
) -> Call:
    axes = len(stride)
    fields = _fields(stride, padding, dilation, groups)
    grad_output.require_floating()
    dy, w = grad_output.as_nchw(axes), _as_filters(weight, axes, local)
    dx = _reshaped(
        grad_output, "grad_input", weight.shape[-axes - 1] * groups, input_size, channels_last
    )
    operands = dict(dy=dy, w=w, bias=None, dx=dx.as_nchw(axes))
    return Call(_core.conv_backward_data, fields, operands, (dx,))


def backward_filter(
    input: Layout,
    grad_output: Layout,
    kernel_size: Ints,
    weight_strides: Ints,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    groups: int,
    local: bool,
) -> Call:
    """The gradient takes the memory order of weight_strides, which optimisers and DDP count on."""
    axes = len(stride)
    fields = _fields(stride, padding, dilation, groups)
    x, dy = input.as_nchw(axes), grad_output.as_nchw(axes)
    positions = dy.shape[2:] if local else ()
    shape = (*positions, dy.shape[1], x.shape[1] // groups, *kernel_size)
    dw = Layout.packed("grad_weight", x.dtype, shape, axis_order(shape, weight_strides))
    operands = dict(x=x, dy=dy, dw=_as_filters(dw, axes, local))
    return Call(_core.conv_backward_filter, fields, operands, (dw,))


def tiling(
    weight_shape: Any, tile: Any, stride: Any, padding: Any, dilation: Any
) -> tuple[Ints, ...]:
    """The arguments of the public functions, in the form that `filter_tiles` takes."""
    weight = Layout.packed("weight_shape", "float32", require_shape("weight_shape", weight_shape))
    _as_filters(weight, 2, False)
    return weight.shape, per_axis(tile, 2, "tile"), *geometry(2, weight, stride, padding, dilation)


def filter_tiles(
    grad_output: Layout,
    input: Layout,
    weight_shape: Ints,
    tile: Ints,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    groups: int,
) -> Call:
    """The filter gradient of each tile of output positions."""
    require_integers("tile", tile, 1, 2**29)
    fields = _fields(stride, padding, dilation, groups) | {"filter_tile": tile}
    x, dy = input.as_nchw(2), grad_output.as_nchw(2)
    tiles = [(size + one - 1) // one for size, one in zip(dy.shape[2:], tile, strict=True)]
    dw = Layout.packed("grad_weight", x.dtype, (*tiles, *weight_shape))
    return Call(_core.conv_backward_filter, fields, dict(x=x, dy=dy, dw=dw), (dw,))


def transposed(
    input: Layout,
    weight: Layout,
    bias: Layout | None,
    stride: Ints,
    padding: Ints,
    output_padding: Ints,
    dilation: Ints,
    groups: int,
) -> Call:
    axes = len(stride)
    require_integers("padding", padding, 0)
    require_integers("output_padding", output_padding, 0)
    fields = _fields(stride, transposed_padding(padding, output_padding), dilation, groups)
    input.require_floating()
    dy, w = input.as_nchw(axes), _as_filters(weight, axes, False)
    if bias and bias.rank != 1:
        raise ValueError(f"bias: expected the shape ({w.shape[1] * groups},), got {bias.shape}")
    size = []
    for axis in range(axes):
        if output_padding[axis] >= max(stride[axis], dilation[axis]):
            raise ValueError("output_padding: must be smaller than the stride or the dilation")
        covered = (input.shape[axis - axes] - 1) * stride[axis]
        covered += span(weight.shape[axis - axes], dilation[axis]) + output_padding[axis]
        if covered <= 2 * padding[axis]:
            raise ValueError(f"padding: {padding[axis]} leaves nothing of an output of {covered}")
        size.append(covered - 2 * padding[axis])
    channels_last = any_channels_last(input, weight, axes)
    y = _reshaped(input, "output", w.shape[1] * groups, size, channels_last)
    operands = dict(dy=dy, w=w, bias=bias, dx=y.as_nchw(axes))
    return Call(_core.conv_backward_data, fields, operands, (y,))
