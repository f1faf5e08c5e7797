"""Pooling and resizing."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import _is_any_autocast_enabled
from torch.fx import Proxy

from lamina._passes import pool as windows
from lamina._passes.arguments import PerAxis
from lamina._passes.resize import parameters
from lamina.torch._fx import as_node
from lamina.torch._launch import require_tensor
from lamina.torch._operators import pool, resize
from lamina.torch.functional._autocast import autocast
from lamina.torch.functional._integers import holds_integers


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
    if isinstance(input, Proxy):
        return as_node(max_pool2d, locals())
    window: tuple[Any, ...] = windows.window(kernel_size, stride, padding, dilation, ceil_mode)
    if output_size is not None or lowest is not None:
        window += (windows.explicit_size(output_size, ceil_mode), lowest)
    elif holds_integers(input) and ties == "first":
        options: Any = kernel_size, stride, padding, dilation, ceil_mode, return_indices
        return torch.nn.functional.max_pool2d(input, *options)
    if not return_indices:
        return pool.maximum(input, ties, *window)
    if windows.is_all(ties):
        raise ValueError("ties: cannot be 'all' with return_indices, which names one winner")
    return pool.forward_with_indices(input, False, *window)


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
    if isinstance(input, Proxy):
        return as_node(channel_max_pool, locals())
    return pool.maximum(input, ties, *windows.channel_window(kernel_size, stride), (), lowest)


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
    if isinstance(input, Proxy):
        return as_node(avg_pool2d, locals())
    options = kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    if holds_integers(input) and output_size is None:
        return torch.nn.functional.avg_pool2d(input, *options)  # type: ignore[arg-type]
    return pool.average(input, *windows.average_window(*options, output_size))


def adaptive_avg_pool2d(input: Tensor, output_size: Any) -> Tensor:
    """As `torch.nn.functional.adaptive_avg_pool2d`."""
    if isinstance(input, Proxy):
        return as_node(adaptive_avg_pool2d, locals())
    return pool.adaptive(input, windows.adaptive_size(input, output_size))


def interpolate(
    input: Tensor,
    size: PerAxis | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """As `torch.nn.functional.interpolate`, for nearest, nearest-exact, linear and bilinear.

    The mode bilinear-centered is cuda-convnet2's, and may have both size and scale_factor.
    """
    if isinstance(input, Proxy):
        return as_node(interpolate, locals())
    options = size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
    if holds_integers(input):
        return torch.nn.functional.interpolate(input, *options)
    shape = require_tensor("input", input).shape
    if _is_any_autocast_enabled() and input.is_cuda:
        input = autocast(input, torch.float32)
    return resize.forward(input, *parameters(shape, *options))
