"""Layers that only move values."""

import torch
from torch import Tensor
from torch.nn import functional as stock

from lamina.torch import functional
from lamina.torch._t7.formulas.axes import Ints, past_batch


def contiguous(input: Tensor) -> Tensor:
    return input.contiguous()


def cast(input: Tensor, dtype: torch.dtype) -> Tensor:
    return input.to(dtype)


def collapse(input: Tensor, rank: int) -> Tensor:
    return input.flatten(1 if input.dim() > rank else 0)


def convert(input: Tensor, source: str, target: str) -> Tensor:
    """Between layouts with a letter for each axis, of which b is the batch. bf flattens."""
    if input.dim() < len(source):
        return convert(input.unsqueeze(source.index("b")), source, target).squeeze(
            target.index("b")
        )
    if sorted(source) == sorted(target):
        return input.permute([source.index(letter) for letter in target])
    rows = input.transpose(0, source.index("b"))
    return rows.reshape(len(rows), -1)


def narrow(input: Tensor, axis: int, start: int, length: int) -> Tensor:
    """start counts from 1. A negative length counts back from the end."""
    size = input.shape[axis]
    if length < 0:
        length += size - start + 2
    return (
        input.narrow(axis, 0, size - length) if start < 0 else input.narrow(axis, start - 1, length)
    )


def select(input: Tensor, axis: int, index: int) -> Tensor:
    return input.select(axis, index)


def replicate(input: Tensor, count: int, axis: int, rank: int | None) -> Tensor:
    axis += rank is not None and input.dim() > rank
    return input.unsqueeze(axis).expand(*input.shape[:axis], count, *input.shape[axis:])


def squeeze(input: Tensor, axis: int | None, rank: int | None) -> Tensor:
    """Torch7 has no tensors without axes."""
    if axis is not None:
        return torch.atleast_1d(input.squeeze(past_batch(axis, input, rank)))
    output = torch.atleast_1d(input.squeeze())
    return output[None] if past_batch(0, input, rank) and len(input) == 1 else output


def unsqueeze(input: Tensor, axis: int, rank: int | None) -> Tensor:
    return input.unsqueeze(axis if rank is None else axis + input.dim() - rank)


def insert_padding(
    input: Tensor, axis: int, count: int, rank: int | None, value: float, inset: int
) -> Tensor:
    """A positive count goes `inset` places before the end, and a negative one after the start."""
    axis += rank is not None and input.dim() != rank
    shape = list(input.shape)
    cut = shape[axis] - inset if count > 0 else inset
    shape[axis] = abs(count)
    before, after = input.tensor_split([cut], axis)
    return torch.cat([before, input.new_full(shape, value), after], axis)


def pad_axes(input: Tensor, sides: Ints, axes: Ints, value: float) -> Tensor:
    return stock.pad(input.movedim(axes, (-2, -1)), sides, value=value).movedim((-2, -1), axes)


def upsample(input: Tensor, factor: int | None, size: Ints | None, linear: bool) -> Tensor:
    axes = input.dim() - 2
    sizes = size[-axes:] if size else [each * (factor or 1) for each in input.shape[2:]]
    if not linear:
        return functional.interpolate(input, sizes)
    mode = "bilinear" if axes == 2 else "trilinear"
    return functional.interpolate(input, sizes, mode=mode, align_corners=True)
