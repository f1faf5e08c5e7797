"""Our transforms in the place of PyTorch's own, for `enable()` and the compiler's back end.

`lamina.torch.fft` widens 16-bit input and returns row-major results. A program that was written for
PyTorch may depend on neither, so these refuse the first and arrange their results as PyTorch does.
"""

from typing import Any

import torch
from torch import Tensor

from lamina._passes import fft as passes
from lamina._passes.layout import axis_order
from lamina.torch import fft
from lamina.torch._stand_in import without_hand_over

TRANSFORMS = tuple(
    name for name in fft.__all__ if hasattr(torch.fft, name) and not name.endswith("shift")
)
SHIFTS = ("fftshift", "ifftshift")
TYPES = (torch.float32, torch.float64, torch.complex64, torch.complex128)


def default_dim(name: str) -> Any:
    return {"t": -1, "2": (-2, -1), "n": None}[name[-1]]


def transform(name: str, input: Tensor, lengths: Any = None, *options: Any) -> Tensor:
    """The options are dim and norm. PyTorch puts the transformed axes innermost in memory."""
    if input.dtype not in TYPES or input.numel() == 0:
        raise TypeError("input: has a type of 16 bits or of integers, or is empty")
    defaults: list[Any] = [default_dim(name), None]
    dim, norm = [*options, *defaults[len(options) :]]
    axes, _ = passes.axes_and_shape(input.shape, lengths, dim, "n" if name[-1] == "t" else "s")
    if not axes:
        raise ValueError("dim: is empty")
    innermost = axes[-1:] if "r" in name else ()
    order = sorted(
        axis_order(input.shape, input.stride()), key=lambda axis: (axis in axes, axis in innermost)
    )
    ours = without_hand_over(name)
    if order == sorted(order):
        return ours(input, lengths, dim, norm)
    moved = [order.index(axis) for axis in axes]
    result = ours(input.permute(order), lengths, moved[0] if name[-1] == "t" else moved, norm)
    return result.permute([order.index(axis) for axis in range(input.dim())])


def shift(name: str, input: Tensor, dim: Any = None) -> Tensor:
    if input.dtype not in TYPES or not input.is_contiguous() or input.dim() == 0 or dim == []:
        raise ValueError("input: gives the result a type or a layout of PyTorch's own")
    return without_hand_over(name)(input, dim)
