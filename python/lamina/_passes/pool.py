"""Max pooling. A window is (kernel_size, stride, padding, dilation, ceil_mode), with pairs."""

from collections.abc import Sequence
from typing import Any

from lamina import _core
from lamina._passes.arguments import per_axis, require_integers, span
from lamina._passes.call import Call
from lamina._passes.layout import Layout

Ints = Sequence[int]


def window(
    kernel_size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> tuple[Ints, Ints, Ints, Ints, bool]:
    """PyTorch's arguments, in the form that the passes take."""
    kernel_size = per_axis(kernel_size, 2, "kernel_size")
    unset = stride is None or (isinstance(stride, (tuple, list)) and not stride)
    return (
        kernel_size,
        kernel_size if unset else per_axis(stride, 2, "stride"),
        per_axis(padding, 2, "padding"),
        per_axis(dilation, 2, "dilation"),
        ceil_mode,
    )


def _fields(
    kernel_size: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool
) -> dict[str, Any]:
    require_integers("kernel_size", kernel_size, 1)
    require_integers("stride", stride, 1)
    require_integers("dilation", dilation, 1)
    for pad, taps in zip(padding, kernel_size, strict=True):
        require_integers("padding", [pad], 0, taps // 2)
    return {
        "window": kernel_size,
        "stride": stride,
        "pad_before": padding,
        "pad_after": padding,
        "dilation": dilation,
        "rounding": _core.ROUND_CEIL if ceil_mode else _core.ROUND_FLOOR,
    }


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


def forward(
    input: Layout, kernel_size: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool
) -> Call:
    fields = _fields(kernel_size, stride, padding, dilation, ceil_mode)
    x = input.as_nchw(2)
    axes = zip(x.shape[2:], kernel_size, stride, padding, dilation, strict=True)
    size = [_output_size(*axis, ceil_mode) for axis in axes]
    y = input.images("output", (*input.shape[:-2], *size), input.channels_last)
    return Call(_core.pool_forward, fields, dict(x=x, y=y.as_nchw(2), indices=None), (y,))


def forward_with_indices(
    input: Layout,
    compact: bool,
    kernel_size: Ints,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    ceil_mode: bool,
) -> Call:
    """Compact indices are faster, but number a window's pixels and serve only the backward pass."""
    call = forward(input, kernel_size, stride, padding, dilation, ceil_mode)
    (y,) = call.outputs
    fits_byte = compact and kernel_size[0] * kernel_size[1] <= 255
    indices = y._replace(name="indices", dtype="uint8" if fits_byte else "int64")
    operands = {**call.operands, "indices": indices.as_nchw(2)}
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
) -> Call:
    fields = _fields(kernel_size, stride, padding, dilation, ceil_mode)
    dy = grad_output.as_nchw(2)
    dx = dy.images("grad_input", (*grad_output.shape[:-2], *input_size), channels_last)
    operands = dict(dy=dy, indices=indices.as_nchw(2), dx=dx.as_nchw(2))
    return Call(_core.pool_backward, fields, operands, (dx,))
