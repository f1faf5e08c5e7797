"""Max and average pooling.

A window is (kernel_size, stride, padding, dilation, ceil_mode). With pairs it moves over an image,
with triples over a volume, and with single numbers across the channels. A sequence is an image of
one row. An output_size that is not empty overrides ceil_mode. With lowest, a maximum starts from
that value and skips NaN.
"""

import math
from collections.abc import Sequence
from typing import Any

from lamina import _core
from lamina._passes.arguments import per_axis, require_integers, require_real, span
from lamina._passes.call import Call
from lamina._passes.layout import Layout

Ints = Sequence[int]


def _per_axis(value: Any, axes: int, name: str, height: int = 1) -> Ints:
    """height is the value for the one row of a sequence."""
    values = per_axis(value, axes, name)
    return (height, *values) if axes == 1 else values


def window(
    kernel_size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool, axes: int = 2
) -> tuple[Ints, Ints, Ints, Ints, bool]:
    """PyTorch's arguments, in the form that the passes take."""
    kernel_size = _per_axis(kernel_size, axes, "kernel_size")
    unset = stride is None or (isinstance(stride, (tuple, list)) and not stride)
    return (
        kernel_size,
        kernel_size if unset else _per_axis(stride, axes, "stride"),
        _per_axis(padding, axes, "padding", 0),
        _per_axis(dilation, axes, "dilation"),
        ceil_mode,
    )


def channel_window(kernel_size: int, stride: int | None) -> tuple[Ints, Ints, Ints, Ints, bool]:
    taps = per_axis(kernel_size, 1, "kernel_size")
    return taps, taps if stride is None else per_axis(stride, 1, "stride"), (0,), (1,), False


def explicit_size(output_size: Any, ceil_mode: bool) -> Ints:
    if output_size is None:
        return ()
    if ceil_mode:
        raise ValueError("ceil_mode: cannot be set with output_size, which takes its place")
    return per_axis(output_size, 2, "output_size")


def is_all(ties: str) -> bool:
    if ties not in ("first", "all"):
        raise ValueError(f"ties: expected 'first' or 'all', got {ties!r}")
    return ties == "all"


def average_window(
    kernel_size: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
    output_size: Any = None,
    axes: int = 2,
) -> tuple[Any, ...]:
    """PyTorch's arguments, in the form that `average` takes."""
    if divisor_override == 0:
        raise ValueError("divisor_override: must not be 0")
    slide = window(kernel_size, stride, padding, 1, ceil_mode, axes)[:3]
    size = explicit_size(output_size, ceil_mode)
    return *slide, ceil_mode, count_include_pad, divisor_override or 0, size


def adaptive_size(input: Any, output_size: Any, axes: int = 2) -> Ints:
    """None stands for the input's size."""
    size = _per_axis(output_size, axes, "output_size")
    image = (1, 1, 1, *getattr(input, "shape", ()))  # the pass refuses a bad input
    return tuple(
        [image[axis] if size[axis] is None else size[axis] for axis in range(-len(size), 0)]
    )


def image_axes(size: Ints) -> int:
    """The spatial axes of the tensors, given any of a window's sizes."""
    return max(len(size), 2)


def pooled_size(shape: Ints, kernel_size: Ints) -> Ints:
    """The part of a shape that the window moves along."""
    return shape[-3:-2] if len(kernel_size) == 1 else shape[-len(kernel_size) :]


def require_sequences(name: str, shape: Ints) -> None:
    if len(shape) not in (2, 3):
        raise ValueError(
            f"{name}: expected the shape (n, c, length) or (c, length), got {tuple(shape)}"
        )


def _with_size(images: Layout, name: str, size: Ints, channels_last: bool) -> Layout:
    shape = images.shape
    shape = (*shape[:-3], *size, *shape[-2:]) if len(size) == 1 else (*shape[: -len(size)], *size)
    return images.images(name, shape, channels_last, image_axes(size))


def _fields(
    kernel_size: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool, size: Ints
) -> dict[str, Any]:
    require_integers("kernel_size", kernel_size, 1)
    require_integers("stride", stride, 1)
    require_integers("dilation", dilation, 1)
    require_integers("output_size", size, 1)
    for pad, taps in zip(padding, kernel_size, strict=True):
        require_integers("padding", [pad], 0, taps // 2)
    rounding = _core.ROUND_CEIL if ceil_mode else _core.ROUND_FLOOR
    slide = dict(
        window=kernel_size, stride=stride, pad_before=padding, pad_after=padding, dilation=dilation
    )
    return {
        **{name: values[-2:] for name, values in slide.items()},
        **{f"depth_{name}": values[0] for name, values in slide.items() if len(values) == 3},
        "rounding": _core.ROUND_EXPLICIT if size else rounding,
        "axes": _core.POOL_CHANNELS if len(kernel_size) == 1 else _core.POOL_IMAGE,
    }


def _maximum_fields(lowest: float | None) -> dict[str, Any]:
    if lowest is None:
        return {}
    return {"mode": _core.POOL_MAX_OF_NUMBERS, "lowest": require_real("lowest", lowest)}


def _output_size(size: int, taps: int, stride: int, pad: int, dilation: int, ceil: bool) -> int:
    count = (size + 2 * pad - span(taps, dilation) + (stride - 1 if ceil else 0)) // stride + 1
    if ceil and (count - 1) * stride >= size + pad:
        count -= 1
    if count < 1:
        raise ValueError(
            f"kernel_size: a window that spans {span(taps, dilation)} does not fit input, "
            f"padded to {size + 2 * pad}"
        )
    return count


def _forward(input: Layout, size: Ints, fields: dict[str, Any]) -> Call:
    axes = image_axes(size)
    x, y = input.as_nchw(axes), _with_size(input, "output", size, input.is_channels_last(axes))
    return Call(_core.pool_forward, fields, dict(x=x, y=y.as_nchw(axes), indices=None), (y,))


def _backward(
    grad_output: Layout,
    indices: Layout | None,
    size: Ints,
    channels_last: bool,
    fields: dict[str, Any],
) -> Call:
    axes = image_axes(size)
    dy, dx = grad_output.as_nchw(axes), _with_size(grad_output, "grad_input", size, channels_last)
    operands = dict(dy=dy, indices=indices and indices.as_nchw(axes), dx=dx.as_nchw(axes))
    return Call(_core.pool_backward, fields, operands, (dx,))


def forward(
    input: Layout,
    kernel_size: Ints,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    ceil_mode: bool,
    output_size: Ints = (),
    lowest: float | None = None,
) -> Call:
    fields = _fields(kernel_size, stride, padding, dilation, ceil_mode, output_size)
    fields |= _maximum_fields(lowest)
    size = pooled_size(input.as_nchw(image_axes(kernel_size)).shape, kernel_size)
    axes = zip(size, kernel_size, stride, padding, dilation, strict=True)
    return _forward(input, output_size or [_output_size(*axis, ceil_mode) for axis in axes], fields)


def forward_with_indices(
    input: Layout,
    compact: bool,
    kernel_size: Ints,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    ceil_mode: bool,
    output_size: Ints = (),
    lowest: float | None = None,
) -> Call:
    """Compact indices are faster, but number a window's pixels and serve only the backward pass."""
    call = forward(input, kernel_size, stride, padding, dilation, ceil_mode, output_size, lowest)
    (y,) = call.outputs
    fits_byte = compact and math.prod(kernel_size) <= 255
    indices = y._replace(name="indices", dtype="uint8" if fits_byte else "int64")
    operands = {**call.operands, "indices": indices.as_nchw(image_axes(kernel_size))}
    return call._replace(operands=operands, outputs=(y, indices))


def backward(
    grad_output: Layout,
    indices: Layout,
    input_size: Ints,
    channels_last: bool,
    kernel_size: Ints,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    ceil_mode: bool,
    output_size: Ints = (),
    lowest: float | None = None,
) -> Call:
    fields = _fields(kernel_size, stride, padding, dilation, ceil_mode, output_size)
    fields |= _maximum_fields(lowest)
    return _backward(grad_output, indices, input_size, channels_last, fields)


def backward_by_value(
    grad_output: Layout,
    input: Layout,
    output: Layout,
    all_ties: bool,
    kernel_size: Ints,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    ceil_mode: bool,
    output_size: Ints = (),
    lowest: float | None = None,
) -> Call:
    """The gradient goes to the first pixel that equals a window's output, or to all that do."""
    fields = _fields(kernel_size, stride, padding, dilation, ceil_mode, output_size)
    fields |= _maximum_fields(lowest) | {"ties": _core.TIES_ALL if all_ties else _core.TIES_FIRST}
    axes = image_axes(kernel_size)
    dx = input.images("grad_input", input.shape, input.is_channels_last(axes), axes)
    tensors = dict(x=input, y=output, dy=grad_output, dx=dx)
    operands = {name: one.as_nchw(axes) for name, one in tensors.items()}
    return Call(_core.pool_backward_by_value, fields, operands, (dx,))


def _average_fields(count_include_pad: bool, divisor: int) -> dict[str, Any]:
    require_integers("divisor_override", [divisor], 1 - 2**31, 2**31 - 1)
    mode = _core.POOL_AVERAGE if count_include_pad else _core.POOL_AVERAGE_UNPADDED
    return {"mode": mode, "divisor": divisor}


def average(
    input: Layout,
    kernel_size: Ints,
    stride: Ints,
    padding: Ints,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor: int,
    output_size: Ints,
) -> Call:
    call = forward(
        input, kernel_size, stride, padding, (1,) * len(kernel_size), ceil_mode, output_size
    )
    return call._replace(fields=call.fields | _average_fields(count_include_pad, divisor))


def average_backward(
    grad_output: Layout,
    input_size: Ints,
    channels_last: bool,
    kernel_size: Ints,
    stride: Ints,
    padding: Ints,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor: int,
    output_size: Ints,
) -> Call:
    fields = _fields(kernel_size, stride, padding, (1,) * len(kernel_size), ceil_mode, output_size)
    fields |= _average_fields(count_include_pad, divisor)
    return _backward(grad_output, None, input_size, channels_last, fields)


_ADAPTIVE = {"mode": _core.POOL_AVERAGE, "rounding": _core.ROUND_ADAPTIVE}


def adaptive(input: Layout, output_size: Ints) -> Call:
    require_integers("output_size", output_size, 1)
    return _forward(input, output_size, _ADAPTIVE)


def adaptive_backward(
    grad_output: Layout, input_size: Ints, channels_last: bool, output_size: Ints
) -> Call:
    return _backward(grad_output, None, input_size, channels_last, _ADAPTIVE)
