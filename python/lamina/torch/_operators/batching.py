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
