"""Folding vmap's axis into an axis that the pass already has. Axes count from the end."""

from typing import Any

import torch
from torch import Tensor


def in_front(tensor: Tensor, dim: int | None, size: int) -> Tensor:
    """The mapped axis first; a tensor without one is repeated."""
    return tensor.expand(size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)


def fold(tensor: Tensor, dim: int | None, size: int, axis: int) -> Tensor:
    """Merges the mapped axis into another, as its outer part."""
    return in_front(tensor, dim, size).movedim(0, axis - 1).flatten(axis - 1, axis)


def unfold(tensor: Tensor, size: int, axis: int) -> tuple[Tensor, int]:
    """Splits the mapped axis off again, and says where it is."""
    return tensor.unflatten(axis, (size, tensor.shape[axis] // size)), tensor.dim() + axis


def over_images(
    operator: Any, size: int, dims: Any, arguments: tuple[Any, ...], tensors: int, image_rank: int
) -> tuple[Any, int]:
    """Runs a pass whose leading tensors are images, with the mapped axis as part of their batch."""
    images = [in_front(arguments[i], dims[i], size) for i in range(tensors)]
    batch = images[0].shape[:-image_rank]
    result = operator(*[one.flatten(0, len(batch) - 1) for one in images], *arguments[tensors:])
    if isinstance(result, torch.Tensor):
        return result.unflatten(0, batch), 0
    return tuple(one.unflatten(0, batch) for one in result), 0


def aligned(size: int, dims: Any, *tensors: Tensor | None) -> list[Any]:
    """Operands that broadcast, each with the mapped axis first and then equally many axes."""
    fronted = [
        one if one is None else in_front(one, dim, size)
        for one, dim in zip(tensors, dims, strict=False)
    ]
    rank = max(one.dim() for one in fronted if one is not None)
    return [
        one if one is None else one[(slice(None), *[None] * (rank - one.dim()))] for one in fronted
    ]


def past_front(axes: Any) -> list[int]:
    """The same axes once the mapped one is first."""
    return [axis + 1 if axis >= 0 else axis for axis in axes]
