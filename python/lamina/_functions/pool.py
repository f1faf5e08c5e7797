"""Pooling and its gradients.

output_size sets the number of windows in place of rounding; those that pass the edge are cut.
With lowest, a maximum starts from that value and skips NaN, as in Torch7 and cuda-convnet2.
"""

from collections.abc import Callable
from typing import Any

from lamina._array import run
from lamina._functions import ArrayLike, Result
from lamina._passes import pool
from lamina._passes.arguments import PerAxis, require_shape
from lamina._passes.call import Call
from lamina._passes.layout import Layout, Shape


def gradient(
    backward: Callable[..., Call],
    inputs: dict[str, Any],
    input_shape: Shape,
    size: slice,
    *window: Any,
) -> Result:
    """Runs the backward pass of a layer that changes one part, size, of its input's shape."""
    shape = require_shape("input_shape", input_shape)

    def describe(dy: Layout, *indices: Layout) -> Call:
        if len(shape) == dy.rank:
            channels_last = (dy, *indices)[-1].is_channels_last(len(shape[size]))
            call = backward(dy, *indices, shape[size], channels_last, *window)
            if call.outputs[0].shape == shape:
                return call
        raise ValueError(f"input_shape: {shape} does not go with a grad_output of {dy.shape}")

    return run(describe, inputs)


_IMAGE, _VOLUME, _CHANNELS = slice(-2, None), slice(-3, None), slice(-3, -2)


def _on_sequences(on_images: Callable[..., Call]) -> Callable[..., Call]:
    """The pass, for arrays that lack an axis of rows."""

    def as_image(value: Any) -> Any:
        if not isinstance(value, Layout):
            return value
        pool.require_sequences(value.name, value.shape)
        return value.with_axis(value.rank - 1)

    def describe(*arguments: Any) -> Call:
        call = on_images(*map(as_image, arguments))
        outputs = [one.viewed_as((*one.shape[:-2], one.shape[-1])) for one in call.outputs]
        return call._replace(outputs=tuple(outputs))

    return describe


def _sequence_gradient(
    backward: Callable[..., Call], inputs: dict[str, Any], input_shape: Shape, *window: Any
) -> Result:
    def on_one_row(*arguments: Any) -> Call:
        length, *rest = arguments[len(inputs) :]
        return backward(*arguments[: len(inputs)], (1, *length), *rest)

    return gradient(_on_sequences(on_one_row), inputs, input_shape, slice(-1, None), *window)


def _maximum(input: ArrayLike, return_indices: bool, *window: Any) -> Result:
    if return_indices:
        return run(pool.forward_with_indices, {"input": input}, False, *window)
    return run(pool.forward, {"input": input}, *window)


def max_pool2d(
    input: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    output_size: PerAxis | None = None,
    lowest: float | None = None,
) -> Result:
    """The maximum of each window and, if asked, row * width + column of each winner, or -1.

    input is (n, c, h, w) or (c, h, w). The result is (n, c, p, q), with an element for each window.
    The indices are int64, of the same shape. stride defaults to kernel_size. output_size sets the
    number of windows, in place of ceil_mode. With lowest, a maximum starts from that value and
    skips NaN.

    Raises:
        ValueError: A window does not fit the padded input, or padding is over half of a window.
        TypeError: input is not of a real floating-point type.
    """
    window = pool.window(kernel_size, stride, padding, dilation, ceil_mode)
    size = pool.explicit_size(output_size, ceil_mode)
    return _maximum(input, return_indices, *window, size, lowest)


def max_pool2d_backward(
    grad_output: ArrayLike,
    indices: ArrayLike,
    input_shape: Shape,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    *,
    output_size: PerAxis | None = None,
) -> Result:
    """The gradient of the input, of input_shape, from the indices that `max_pool2d` returned.

    Raises:
        ValueError: Pooling input_shape with these options does not give the shape of grad_output.
        TypeError: grad_output is not of a real floating-point type, or indices of an integer one.
    """
    window = pool.window(kernel_size, stride, padding, dilation, ceil_mode)
    size = pool.explicit_size(output_size, ceil_mode)
    inputs = {"grad_output": grad_output, "indices": indices}
    return gradient(pool.backward, inputs, input_shape, _IMAGE, *window, size)


def max_pool2d_backward_by_value(
    grad_output: ArrayLike,
    input: ArrayLike,
    output: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    *,
    output_size: PerAxis | None = None,
    lowest: float | None = None,
    ties: str = "first",
) -> Result:
    """The gradient, without indices: it goes to the "first" pixel that equals output, or "all".

    output is what `max_pool2d` returned, and grad_output has its shape. The result has the shape of
    input.

    Raises:
        ValueError: The shapes do not agree with the options, or ties is neither "first" nor "all".
        TypeError: An array is not of a real floating-point type, or the types differ.
    """
    window = pool.window(kernel_size, stride, padding, dilation, ceil_mode)
    size = pool.explicit_size(output_size, ceil_mode)
    inputs = {"grad_output": grad_output, "input": input, "output": output}
    return run(pool.backward_by_value, inputs, pool.is_all(ties), *window, size, lowest)


def max_pool1d(
    input: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Result:
    """The maximum of each window and, if asked, the position of each winner.

    input is (n, c, length) or (c, length). The result is (n, c, p), with an element for each
    window. The indices are int64, of the same shape. stride defaults to kernel_size.

    Raises:
        ValueError: A window does not fit the padded input, or padding is over half of a window.
        TypeError: input is not of a real floating-point type.
    """
    window = pool.window(kernel_size, stride, padding, dilation, ceil_mode, 1)
    if return_indices:
        return run(_on_sequences(pool.forward_with_indices), {"input": input}, False, *window)
    return run(_on_sequences(pool.forward), {"input": input}, *window)


def max_pool1d_backward(
    grad_output: ArrayLike,
    indices: ArrayLike,
    input_shape: Shape,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
) -> Result:
    """The gradient of the input, of input_shape, from the indices that `max_pool1d` returned.

    Raises:
        ValueError: Pooling input_shape with these options does not give the shape of grad_output.
        TypeError: grad_output is not of a real floating-point type, or indices of an integer one.
    """
    window = pool.window(kernel_size, stride, padding, dilation, ceil_mode, 1)
    inputs = {"grad_output": grad_output, "indices": indices}
    return _sequence_gradient(pool.backward, inputs, input_shape, *window)


def max_pool3d(
    input: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Result:
    """The maximum of each window and, if asked, each winner's number in its row-major volume.

    input is (n, c, d, h, w) or (c, d, h, w). The result is (n, c, z, p, q), with an element for
    each window. The indices are int64, of the same shape. stride defaults to kernel_size.

    Raises:
        ValueError: A window does not fit the padded input, or padding is over half of a window.
        TypeError: input is not of a real floating-point type.
    """
    window = pool.window(kernel_size, stride, padding, dilation, ceil_mode, 3)
    return _maximum(input, return_indices, *window)


def max_pool3d_backward(
    grad_output: ArrayLike,
    indices: ArrayLike,
    input_shape: Shape,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
) -> Result:
    """The gradient of the input, of input_shape, from the indices that `max_pool3d` returned.

    Raises:
        ValueError: Pooling input_shape with these options does not give the shape of grad_output.
        TypeError: grad_output is not of a real floating-point type, or indices of an integer one.
    """
    window = pool.window(kernel_size, stride, padding, dilation, ceil_mode, 3)
    inputs = {"grad_output": grad_output, "indices": indices}
    return gradient(pool.backward, inputs, input_shape, _VOLUME, *window)


def channel_max_pool(
    input: ArrayLike,
    kernel_size: int,
    stride: int | None = None,
    *,
    return_indices: bool = False,
    lowest: float | None = None,
) -> Result:
    """The maximum of each window of channels and, if asked, the channel of each winner, or -1.

    input is (n, c, h, w) or (c, h, w). In the result, c becomes (c - kernel_size) // stride + 1.
    stride defaults to kernel_size, and lowest is as in `max_pool2d`.

    Raises:
        ValueError: kernel_size is over c, or it or the stride is under 1.
        TypeError: input is not of a real floating-point type.
    """
    return _maximum(input, return_indices, *pool.channel_window(kernel_size, stride), (), lowest)


def channel_max_pool_backward(
    grad_output: ArrayLike,
    indices: ArrayLike,
    input_shape: Shape,
    kernel_size: int,
    stride: int | None = None,
) -> Result:
    """The gradient of the input, of input_shape, from the indices of `channel_max_pool`.

    Raises:
        ValueError: Pooling input_shape with these options does not give the shape of grad_output.
        TypeError: grad_output is not of a real floating-point type, or indices of an integer one.
    """
    window = pool.channel_window(kernel_size, stride)
    inputs = {"grad_output": grad_output, "indices": indices}
    return gradient(pool.backward, inputs, input_shape, _CHANNELS, *window)


def channel_max_pool_backward_by_value(
    grad_output: ArrayLike,
    input: ArrayLike,
    output: ArrayLike,
    kernel_size: int,
    stride: int | None = None,
    *,
    lowest: float | None = None,
    ties: str = "first",
) -> Result:
    """As `max_pool2d_backward_by_value`, for `channel_max_pool`.

    The result has the shape of input.

    Raises:
        ValueError: The shapes do not agree with the options, or ties is neither "first" nor "all".
        TypeError: An array is not of a real floating-point type, or the types differ.
    """
    window = pool.channel_window(kernel_size, stride)
    inputs = {"grad_output": grad_output, "input": input, "output": output}
    return run(pool.backward_by_value, inputs, pool.is_all(ties), *window, (), lowest)


def avg_pool2d(
    input: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    output_size: PerAxis | None = None,
) -> Result:
    """The mean of each window.

    input is (n, c, h, w) or (c, h, w). The result is (n, c, p, q), with an element for each window.
    stride defaults to kernel_size. output_size sets the number of windows, in place of ceil_mode.

    Raises:
        ValueError: A window does not fit the padded input, or padding is over half of a window.
        TypeError: input is not of a real floating-point type.
    """
    window = pool.average_window(
        kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override, output_size
    )
    return run(pool.average, {"input": input}, *window)


def avg_pool2d_backward(
    grad_output: ArrayLike,
    input_shape: Shape,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    output_size: PerAxis | None = None,
) -> Result:
    """The gradient of the input of `avg_pool2d`, of input_shape.

    Raises:
        ValueError: Pooling input_shape with these options does not give the shape of grad_output.
        TypeError: grad_output is not of a real floating-point type.
    """
    window = pool.average_window(
        kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override, output_size
    )
    return gradient(
        pool.average_backward, {"grad_output": grad_output}, input_shape, _IMAGE, *window
    )


def avg_pool1d(
    input: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Result:
    """The mean of each window.

    input is (n, c, length) or (c, length). The result is (n, c, p), with an element for each
    window. stride defaults to kernel_size.

    Raises:
        ValueError: A window does not fit the padded input, or padding is over half of a window.
        TypeError: input is not of a real floating-point type.
    """
    options = kernel_size, stride, padding, ceil_mode, count_include_pad, None
    return run(
        _on_sequences(pool.average), {"input": input}, *pool.average_window(*options, axes=1)
    )


def avg_pool1d_backward(
    grad_output: ArrayLike,
    input_shape: Shape,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Result:
    """The gradient of the input of `avg_pool1d`, of input_shape.

    Raises:
        ValueError: Pooling input_shape with these options does not give the shape of grad_output.
        TypeError: grad_output is not of a real floating-point type.
    """
    options = kernel_size, stride, padding, ceil_mode, count_include_pad, None
    inputs, window = {"grad_output": grad_output}, pool.average_window(*options, axes=1)
    return _sequence_gradient(pool.average_backward, inputs, input_shape, *window)


def avg_pool3d(
    input: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Result:
    """The mean of each window.

    input is (n, c, d, h, w) or (c, d, h, w). The result is (n, c, z, p, q), with an element for
    each window. stride defaults to kernel_size.

    Raises:
        ValueError: A window does not fit the padded input, or padding is over half of a window.
        TypeError: input is not of a real floating-point type.
    """
    options = kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    return run(pool.average, {"input": input}, *pool.average_window(*options, axes=3))


def avg_pool3d_backward(
    grad_output: ArrayLike,
    input_shape: Shape,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Result:
    """The gradient of the input of `avg_pool3d`, of input_shape.

    Raises:
        ValueError: Pooling input_shape with these options does not give the shape of grad_output.
        TypeError: grad_output is not of a real floating-point type.
    """
    options = kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    inputs, window = {"grad_output": grad_output}, pool.average_window(*options, axes=3)
    return gradient(pool.average_backward, inputs, input_shape, _VOLUME, *window)


def _adaptive(input: Layout, output_size: Any, axes: int) -> Call:
    return pool.adaptive(input, pool.adaptive_size(input, output_size, axes))


def adaptive_avg_pool1d(input: ArrayLike, output_size: Any) -> Result:
    """The means of windows that cover the sequence.

    input is (n, c, length) or (c, length). The result is (n, c, p), and ends in output_size.

    Raises:
        ValueError: input has the wrong number of axes, or a size is under 1.
        TypeError: input is not of a real floating-point type.
    """
    return run(_on_sequences(_adaptive), {"input": input}, output_size, 1)


def adaptive_avg_pool1d_backward(grad_output: ArrayLike, input_shape: Shape) -> Result:
    """The gradient of the input of `adaptive_avg_pool1d`, of input_shape.

    Raises:
        ValueError: The batch or the channels of input_shape are not those of grad_output.
        TypeError: grad_output is not of a real floating-point type.
    """
    return _sequence_gradient(pool.adaptive_backward, {"grad_output": grad_output}, input_shape, ())


def adaptive_avg_pool2d(input: ArrayLike, output_size: Any) -> Result:
    """The means of windows that cover the image. A size of None keeps the input's.

    input is (n, c, h, w) or (c, h, w). The result is (n, c, p, q), and ends in output_size.

    Raises:
        ValueError: input has the wrong number of axes, or a size is under 1.
        TypeError: input is not of a real floating-point type.
    """
    return run(_adaptive, {"input": input}, output_size, 2)


def adaptive_avg_pool2d_backward(grad_output: ArrayLike, input_shape: Shape) -> Result:
    """The gradient of the input of `adaptive_avg_pool2d`, of input_shape.

    Raises:
        ValueError: The batch or the channels of input_shape are not those of grad_output.
        TypeError: grad_output is not of a real floating-point type.
    """
    return gradient(pool.adaptive_backward, {"grad_output": grad_output}, input_shape, _IMAGE, ())


def adaptive_avg_pool3d(input: ArrayLike, output_size: Any) -> Result:
    """The means of windows that cover the volume. A size of None keeps the input's.

    input is (n, c, d, h, w) or (c, d, h, w). The result is (n, c, z, p, q), and ends in
    output_size.

    Raises:
        ValueError: input has the wrong number of axes, or a size is under 1.
        TypeError: input is not of a real floating-point type.
    """
    return run(_adaptive, {"input": input}, output_size, 3)


def adaptive_avg_pool3d_backward(grad_output: ArrayLike, input_shape: Shape) -> Result:
    """The gradient of the input of `adaptive_avg_pool3d`, of input_shape.

    Raises:
        ValueError: The batch or the channels of input_shape are not those of grad_output.
        TypeError: grad_output is not of a real floating-point type.
    """
    return gradient(pool.adaptive_backward, {"grad_output": grad_output}, input_shape, _VOLUME, ())
