"""Pooling and resizing."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as stock

from lamina._passes import pool as windows
from lamina._passes.arguments import PerAxis
from lamina._passes.resize import CENTERED, parameters
from lamina.torch._autocast import widened_on_cpu, widened_on_cuda
from lamina.torch._fx import one_node
from lamina.torch._operators import elementwise, pool, resize
from lamina.torch._stand_in import stands_in_for, without
from lamina.torch._tensors import dtype_of, require_tensor


def _as_images(input: Tensor) -> Tensor:
    windows.require_sequences("input", require_tensor("input", input).shape)
    return input.unsqueeze(-2)


def _row_major(output: Tensor) -> Tensor:
    """Some of PyTorch's kernels give no other order. A copy is quicker than a pass between two."""
    if output.is_contiguous():
        return output
    return elementwise.copy(output, dtype_of("output", output), tuple(range(output.dim())))


@stands_in_for(stock.max_pool1d)
def max_pool1d(
    input: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """As `torch.nn.functional.max_pool1d`.

    input is (n, c, length) or (c, length). The result is (n, c, p), with an element for each
    window.
    """
    window = windows.window(kernel_size, stride, padding, dilation, ceil_mode, 1)
    if return_indices:
        output, indices = pool.forward_with_indices(_as_images(input), False, *window)
        return output.squeeze(-2), indices.squeeze(-2)
    output = pool.maximum(_as_images(input), "first", *window).squeeze(-2)
    is_cpu_inference = input.is_cpu and not (input.requires_grad and torch.is_grad_enabled())
    return _row_major(output) if is_cpu_inference else output


@stands_in_for(without(stock.max_pool2d, output_size=None, lowest=None, ties="first"))
def max_pool2d(
    input: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    output_size: PerAxis | None = None,
    lowest: float | None = None,
    ties: str = "first",
) -> Any:
    """As `torch.nn.functional.max_pool2d`. output_size sets the number of windows.

    input is (n, c, h, w) or (c, h, w). The result is (n, c, p, q), with an element for each window.
    With lowest, a maximum starts from that value and skips NaN. With ties="all", every pixel that
    equals a maximum gets its whole gradient. cuda-convnet2 does both.
    """
    window: tuple[Any, ...] = windows.window(kernel_size, stride, padding, dilation, ceil_mode)
    if output_size is not None or lowest is not None:
        window += (windows.explicit_size(output_size, ceil_mode), lowest)
    if not return_indices:
        return pool.maximum(input, ties, *window)
    if windows.is_all(ties):
        raise ValueError("ties: cannot be 'all' with return_indices, which names one winner")
    return pool.forward_with_indices(input, False, *window)


@stands_in_for(stock.max_pool3d)
def max_pool3d(
    input: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """As `torch.nn.functional.max_pool3d`.

    input is (n, c, d, h, w) or (c, d, h, w). The result is (n, c, z, p, q), with an element for
    each window.
    """
    window = windows.window(kernel_size, stride, padding, dilation, ceil_mode, 3)
    if return_indices:
        return pool.forward_with_indices(input, False, *window)
    return pool.maximum(widened_on_cpu(input), "first", *window)


@one_node
def channel_max_pool(
    input: Tensor,
    kernel_size: int,
    stride: int | None = None,
    *,
    lowest: float | None = None,
    ties: str = "first",
) -> Tensor:
    """The maximum of each window of kernel_size channels, which is also the default stride.

    input is (n, c, h, w) or (c, h, w). In the result, c becomes (c - kernel_size) // stride + 1.
    lowest and ties are as in `max_pool2d`.

    Raises:
        ValueError: kernel_size is over c, or it or the stride is under 1.
        TypeError: input is not of a real floating-point type.
    """
    return pool.maximum(input, ties, *windows.channel_window(kernel_size, stride), (), lowest)


@stands_in_for(stock.avg_pool1d)
def avg_pool1d(
    input: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """As `torch.nn.functional.avg_pool1d`.

    input is (n, c, length) or (c, length). The result is (n, c, p), with an element for each
    window.
    """
    options = kernel_size, stride, padding, ceil_mode, count_include_pad, None
    return pool.average(_as_images(input), *windows.average_window(*options, axes=1)).squeeze(-2)


@stands_in_for(without(stock.avg_pool2d, output_size=None))
def avg_pool2d(
    input: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    output_size: PerAxis | None = None,
) -> Tensor:
    """As `torch.nn.functional.avg_pool2d`. output_size sets the number of windows.

    input is (n, c, h, w) or (c, h, w). The result is (n, c, p, q), with an element for each window.
    """
    options = kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    return pool.average(input, *windows.average_window(*options, output_size))


@stands_in_for(stock.avg_pool3d)
def avg_pool3d(
    input: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """As `torch.nn.functional.avg_pool3d`.

    input is (n, c, d, h, w) or (c, d, h, w). The result is (n, c, z, p, q), with an element for
    each window.
    """
    options = kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    window = windows.average_window(*options, axes=3)
    return _row_major(pool.average(widened_on_cpu(input), *window))


@stands_in_for(stock.adaptive_avg_pool1d)
def adaptive_avg_pool1d(input: Tensor, output_size: Any) -> Tensor:
    """As `torch.nn.functional.adaptive_avg_pool1d`.

    input is (n, c, length) or (c, length). The result is (n, c, p), and ends in output_size.
    """
    images = _as_images(input)
    return pool.adaptive(images, windows.adaptive_size(images, output_size, 1)).squeeze(-2)


@stands_in_for(stock.adaptive_avg_pool2d)
def adaptive_avg_pool2d(input: Tensor, output_size: Any) -> Tensor:
    """As `torch.nn.functional.adaptive_avg_pool2d`.

    input is (n, c, h, w) or (c, h, w). The result is (n, c, p, q), and ends in output_size.
    """
    return pool.adaptive(input, windows.adaptive_size(input, output_size))


@stands_in_for(stock.adaptive_avg_pool3d)
def adaptive_avg_pool3d(input: Tensor, output_size: Any) -> Tensor:
    """As `torch.nn.functional.adaptive_avg_pool3d`.

    input is (n, c, d, h, w) or (c, d, h, w). The result is (n, c, z, p, q), and ends in
    output_size.
    """
    size = windows.adaptive_size(input, output_size, 3)
    return _row_major(pool.adaptive(widened_on_cpu(input), size))


def _stock_interpolate(*arguments: Any, **options: Any) -> Any:
    mode = arguments[3] if len(arguments) > 3 else options.get("mode")
    return NotImplemented if mode == CENTERED else stock.interpolate(*arguments, **options)


@stands_in_for(_stock_interpolate)
def interpolate(
    input: Tensor,
    size: PerAxis | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """As `torch.nn.functional.interpolate`.

    input is (n, c) and then one to three axes, which are resized. The further mode
    bilinear-centered is cuda-convnet2's, and may have both size and scale_factor.
    """
    options = size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
    shape = require_tensor("input", input).shape
    return resize.forward(widened_on_cuda(input), *parameters(shape, *options))
