"""Lamina does no arithmetic on integers. A function that takes them in PyTorch hands them to it."""

from typing import Any

import torch
from torch import Tensor

_INTEGERS = frozenset((torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64))


def holds_integers(input: Any) -> bool:
    return isinstance(input, Tensor) and input.dtype in _INTEGERS
