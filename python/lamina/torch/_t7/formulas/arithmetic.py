"""Arithmetic, activations and noise."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as stock

from lamina.torch import functional
from lamina.torch._t7.formulas.axes import Table, past_batch


def unary(input: Tensor, operation: str) -> Tensor:
    return getattr(torch, operation)(input)


def with_constant(input: Tensor, operation: str, constant: Tensor | float) -> Tensor:
    return getattr(torch, operation)(input, constant)


def _per_sample(values: Tensor, input: Tensor) -> Tensor:
    if values.numel() == 1:
        return values.reshape(())
    return values.reshape(input.shape if values.numel() == input.numel() else input.shape[1:])


def _broadcast(values: Tensor, input: Tensor) -> Tensor:
    expands = values.dim() == input.dim() and values.numel() != input.numel()
    return values.expand_as(input) if expands else _per_sample(values, input)


def add_bias(input: Tensor, bias: Tensor, broadcasts: bool) -> Tensor:
    return input + (_broadcast if broadcasts else _per_sample)(bias, input)


def scale(input: Tensor, weight: Tensor) -> Tensor:
    return input * _broadcast(weight, input)


def constant(input: Tensor, value: Tensor, rank: int | None) -> Tensor:
    return (
        value.expand(len(input), *value.shape) if rank is not None and input.dim() > rank else value
    )


def reduce(input: Tensor, operation: str, axis: int, rank: int | None, keep_axis: bool) -> Tensor:
    axis = past_batch(axis, input, rank)
    return getattr(torch, operation)(input, axis, keepdim=keep_axis or input.dim() == 1)


def scale_gradient(input: Tensor, factor: float) -> Tensor:
    value = input.detach()
    return value + factor * (input - value).nan_to_num(0) if input.requires_grad else input


def euclidean(input: Tensor, weight: Tensor, scales: Tensor | None) -> Tensor:
    differences = input[..., None] - weight
    return torch.linalg.vector_norm(differences if scales is None else differences * scales, dim=-2)


def cosine(input: Tensor, weight: Tensor) -> Tensor:
    def unit(vectors: Tensor) -> Tensor:
        return vectors / (torch.linalg.vector_norm(vectors, dim=-1, keepdim=True) + 1e-12)

    return functional.linear(unit(input), unit(weight))


def gram_matrix(input: Tensor, normalize: bool) -> Tensor:
    rows = input.flatten(-2)
    return rows @ rows.mT / (math.prod(input.shape[-3:]) if normalize else 1)


def lookup(input: Tensor, weight: Tensor, max_norm: float | None, p: float) -> Tensor:
    return stock.embedding(input.long() - 1, weight, max_norm=max_norm, norm_type=p)


def one_hot(input: Tensor, classes: int, zero: Tensor) -> Tensor:
    """`zero` is a buffer, so that the result has the model's type."""
    return stock.one_hot(input.long() - 1, classes) + zero


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """The last nn takes three axes for a batch. Earlier ones took them for an image."""
    is_one_sample = input.dim() == 1 or (
        input.dim() == 3 and len(weight) not in (1, input.shape[1])
    )
    return stock.prelu(input[None], weight)[0] if is_one_sample else stock.prelu(input, weight)


def concatenated_relu(input: Tensor, rank: int) -> Tensor:
    return functional.relu(torch.cat([input, -input], past_batch(0, input, rank)))


def softmax_of_planes(input: Tensor, log: bool, over_all: bool, rank: int = 3) -> Tensor:
    """cuDNN's: over a sample's channels, or over all of its elements."""
    axis = 1 if input.dim() in (2, rank + 1) else 0
    normalise = functional.log_softmax if log else functional.softmax
    return normalise(input.flatten(axis) if over_all else input, axis).view_as(input)


def drop_planes(input: Tensor, p: float, axes: int, always: bool, training: bool) -> Tensor:
    if not (training or always):
        return input * (1 - p)
    return input * input.new_empty(*input.shape[:-axes], *[1] * axes).bernoulli_(1 - p)


def white_noise(input: Tensor, mean: float, deviation: float, training: bool) -> Tensor:
    return input + mean + torch.randn_like(input) * deviation if training else input + mean


def noise_planes(input: Tensor, planes: int | None, factor: float) -> Tensor:
    """The first version, which has no number of planes, draws uniform numbers."""
    if planes is None:
        return torch.rand_like(input)
    return input.new_empty(len(input), planes, *input.shape[2:]).normal_() * factor


def fill_with_noise(input: Tensor, planes: int, factor: float) -> Tensor:
    kept, replaced = input.tensor_split([input.shape[1] - planes], 1)
    return torch.cat([kept, torch.rand_like(replaced) * factor], 1)


def shake(input: Table, training: bool) -> Tensor:
    a, b = input
    if not training:
        return a + b
    return 2 * torch.lerp(a, b, a.new_empty(len(a), *[1] * (a.dim() - 1)).uniform_())


def auxiliary_outputs(input: Table, index: int, training: bool) -> Any:
    return input if training else input[index]
