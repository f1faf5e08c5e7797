"""Max pooling and its gradient."""

from lamina._array import run
from lamina._functions import ArrayLike, Result
from lamina._passes import pool
from lamina._passes.arguments import PerAxis, require_shape
from lamina._passes.call import Call
from lamina._passes.layout import Layout, Shape


def max_pool2d(
    input: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Result:
    """The maximum of each window and, if asked, row * width + column of each winner."""
    window = pool.window(kernel_size, stride, padding, dilation, ceil_mode)
    if return_indices:
        return run(pool.forward_with_indices, {"input": input}, False, *window)
    return run(pool.forward, {"input": input}, *window)


def max_pool2d_backward(
    grad_output: ArrayLike,
    indices: ArrayLike,
    input_shape: Shape,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
) -> Result:
    """The gradient of the input, from the indices that max_pool2d returned."""
    shape = require_shape("input_shape", input_shape)
    window = pool.window(kernel_size, stride, padding, dilation, ceil_mode)

    def describe(dy: Layout, winners: Layout) -> Call:
        if len(shape) != dy.rank or shape[:-2] != dy.shape[:-2]:
            raise ValueError(f"input_shape: {shape} does not go with a grad_output of {dy.shape}")
        return pool.backward(dy, winners, shape[-2:], winners.channels_last, *window)

    return run(describe, {"grad_output": grad_output, "indices": indices})
