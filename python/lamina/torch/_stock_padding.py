"""The padding that video models make before each convolution.

PyTorch fills the whole result, and then copies the volume into it an element at a time. This runs
below autograd, whose formula stays PyTorch's.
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


def pad(input: Tensor, margins: Sequence[int], value: float = 0) -> Tensor | None:
    """The margins come in pairs, from the last axis. None leaves the call to PyTorch."""
    if input.dim() != 5 or input.numel() < _FEWEST_ELEMENTS or input.dtype not in REAL:
        return None
    if len(margins) not in (2, 4, 6) or min(margins) < 0 or max(margins) == 0:
        return None
    axes = [*zip((4, 3, 2), margins[::2], margins[1::2], strict=False)]
    shape = [*input.shape]
    for axis, before, after in axes:
        shape[axis] += before + after
    channels_last = is_channels_last(input.shape, input.stride(), 5)
    layout = torch.channels_last_3d if channels_last else torch.contiguous_format
    inner = padded = torch.empty(
        shape, dtype=input.dtype, device=input.device, memory_format=layout
    )
    for axis, before, after in reversed(axes):
        first, inner, last = inner.split_with_sizes([before, input.shape[axis], after], axis)
        first.fill_(value)
        last.fill_(value)
    _copy_into.launch((input, inner))
    return padded
