"""The two copies that video models make before each convolution: padding, and joining frames.

PyTorch's kernels for them run at about half the speed of memory on channels-last volumes. These run
below autograd, whose formulas stay PyTorch's, and give None for what is better left to it.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from lamina._passes import elementwise
from lamina._passes.layout import is_channels_last
from lamina.torch._launch import Pass
from lamina.torch._stand_in import REAL

_FEWEST_ELEMENTS = 1 << 22  # of a volume that repays the further launches
_copy_into = Pass(elementwise.copy_into)


def _is_large_volume(tensor: Tensor) -> bool:
    return tensor.dim() == 5 and tensor.numel() >= _FEWEST_ELEMENTS and tensor.dtype in REAL


def _is_channels_last(volume: Tensor) -> bool:
    return is_channels_last(volume.shape, volume.stride(), 5)


def pad(input: Tensor, margins: Sequence[int], value: float = 0) -> Tensor | None:
    """Only the margins are filled. They come in pairs, from the last axis."""
    if not _is_large_volume(input) or len(margins) not in (2, 4, 6):
        return None
    if min(margins) < 0 or max(margins) == 0:
        return None
    axes = [*zip((4, 3, 2), margins[::2], margins[1::2], strict=False)]
    shape = [*input.shape]
    for axis, before, after in axes:
        shape[axis] += before + after
    layout = torch.channels_last_3d if _is_channels_last(input) else torch.contiguous_format
    inner = padded = torch.empty(
        shape, dtype=input.dtype, device=input.device, memory_format=layout
    )
    for axis, before, after in reversed(axes):
        first, inner, last = inner.split_with_sizes([before, input.shape[axis], after], axis)
        first.fill_(value)
        last.fill_(value)
    _copy_into.launch((input, inner))
    return padded


def cat(parts: Sequence[Tensor], dim: int = 0) -> Tensor | None:
    """Of frames in both layouts, where the result is planar and so needs transposing copies."""
    if dim != 2 or not all(map(_is_large_volume, parts)):
        return None
    kinds = {(one.dtype, one.device, one.shape[:2], one.shape[3:]) for one in parts}
    if len(kinds) != 1 or len({*map(_is_channels_last, parts)}) == 1:
        return None
    frames, (n, c, _, h, w) = [one.shape[2] for one in parts], parts[0].shape
    joined = parts[0].new_empty((n, c, sum(frames), h, w))
    for part, place in zip(parts, joined.split_with_sizes(frames, 2), strict=True):
        _copy_into.launch((part, place))
    return joined
