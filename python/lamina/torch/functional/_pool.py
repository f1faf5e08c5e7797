"""Pooling and resizing."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.nn import functional as stock

from lamina._passes import pool as windows
from lamina._passes.arguments import PerAxis
from lamina._passes.resize import CENTERED, parameters
from lamina.torch._autocast import widened_on_cuda
from lamina.torch._fx import one_node
from lamina.torch._operators import pool, resize
from lamina.torch._stand_in import stands_in_for, without
from lamina.torch._tensors import require_tensor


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

    lowest and ties are as in max_pool2d.
    """
    return pool.maximum(input, ties, *windows.channel_window(kernel_size, stride), (), lowest)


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
    """As `torch.nn.functional.avg_pool2d`. output_size sets the number of windows."""
    options = kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    return pool.average(input, *windows.average_window(*options, output_size))


@stands_in_for(stock.adaptive_avg_pool2d)
def adaptive_avg_pool2d(input: Tensor, output_size: Any) -> Tensor:
    """As `torch.nn.functional.adaptive_avg_pool2d`."""
    return pool.adaptive(input, windows.adaptive_size(input, output_size))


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

    The further mode bilinear-centered is cuda-convnet2's, and may have both size and scale_factor.
    """
    options = size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
    shape = require_tensor("input", input).shape
    return resize.forward(widened_on_cuda(input), *parameters(shape, *options))
