"""What the formulas share: their types, and the axis of a batch that may be missing."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

Table = Sequence[Any]
Ints = tuple[int, ...]


def past_batch(axis: int, input: Tensor, rank: int | None) -> int:
    return axis + 1 if axis >= 0 and rank is not None and input.dim() == rank + 1 else axis


def as_rows(input: Tensor) -> Tensor:
    return input[None] if input.dim() == 1 else input
