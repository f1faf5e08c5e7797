"""Pooling's passes."""

import math
from typing import Any

import torch
from torch import Tensor

from lamina._passes import pool
from lamina._passes.layout import is_channels_last
from lamina.torch._operators import batching, linear
from lamina.torch._operators.registry import define
from lamina.torch._operators.rules import Gradients, Rules


class _OverImages(Rules):
    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, int]:
        tensors = sum(isinstance(one, Tensor) for one in arguments)
        axes = pool.image_axes(next(one for one in arguments if isinstance(one, (list, tuple))))
        return batching.over_images(operator, size, dims, arguments, tensors, axes + 1)


def _to_winners(dy: Tensor, indices: Tensor, shape: Any, strides: Any, window: Any) -> Tensor:
    """The gradient of an input that has this shape and these strides."""
    channels_last = is_channels_last(shape, strides, pool.image_axes(window[0]) + 2)
    return backward(dy, indices, pool.pooled_size(shape, window[0]), channels_last, *window)


class _Forward(_OverImages):
    """Meant for inference, but a transform or an export can hide that a gradient will be wanted."""

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(arguments[0])

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor]:
        (x,), window = ctx.saved_tensors, ctx.parameters
        _, indices = forward_with_indices(x.detach(), True, *window)
        return (_to_winners(dy, indices, x.shape, x.stride(), window),)


class _AllTies(_Forward):
    """The output is computed again, so that the next layer may overwrite it."""

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor]:
        x, window = ctx.saved_tensors[0].detach(), ctx.parameters
        return (backward_by_value(dy, x, forward(x, *window), True, *window),)


class _ForwardWithIndices(_Forward):
    results = "(Tensor, Tensor)"

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(output[1])
        ctx.set_materialize_grads(False)  # or the indices would get a gradient of zeros
        ctx.input = arguments[0].shape, arguments[0].stride()

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor]:
        (indices,), (shape, strides) = ctx.saved_tensors, ctx.input
        return (_to_winners(dy, indices, shape, strides, ctx.parameters[1:]),)


def _winners(indices: Tensor, size: Any, window: Any) -> tuple[Tensor, Tensor]:
    """Each window's winner, as its place among the pooled pixels, and whether there is one."""
    if indices.dtype != torch.uint8:
        return indices, indices >= 0
    kernel_size, stride, padding, dilation = window[:4]
    taps, places = indices.long(), torch.zeros_like(indices, dtype=torch.int64)
    for axis, dim in enumerate((-3,) if len(size) == 1 else range(-len(size), 0)):
        tap = taps // math.prod(kernel_size[axis + 1 :]) % kernel_size[axis]
        windows = torch.arange(indices.shape[dim], device=indices.device).view(
            -1, *[1] * (-dim - 1)
        )
        places = places * size[axis] + windows * stride[axis] - padding[axis] + tap * dilation[axis]
    return places, indices != 255


class _Backward(_OverImages):
    linear_in = (0,)

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(arguments[1])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        (indices,), (size, _, *window) = ctx.saved_tensors, ctx.parameters
        places, found = _winners(indices, size, window)
        places = places.where(found, 0)
        if len(size) == 1:
            return (grad.gather(-3, places).where(found, 0),)
        # Batched gradients lack flatten.
        pixels = grad.reshape(*grad.shape[: -len(size)], math.prod(size))
        return (pixels.gather(-1, places.flatten(-len(size))).view_as(places).where(found, 0),)


forward = define("max_pool", pool.forward, _Forward)
forward_with_indices = define(
    "max_pool_with_indices", pool.forward_with_indices, _ForwardWithIndices
)
forward_all_ties = define("max_pool_all_ties", pool.forward, _AllTies)
backward = define("max_pool_backward", pool.backward, _Backward)
backward_by_value = define("max_pool_backward_by_value", pool.backward_by_value, _OverImages)
average = linear.define_pair("avg_pool", pool.average, pool.average_backward)
adaptive = linear.define_pair(
    "adaptive_avg_pool", pool.adaptive, pool.adaptive_backward, averages=True
)


def maximum(x: Tensor, ties: str, *window: Any) -> Tensor:
    if ties != "first" and pool.is_all(ties):
        return forward_all_ties(x, *window)
    if getattr(x, "requires_grad", False) and torch.is_grad_enabled():
        return forward_with_indices(x, True, *window)[0]
    return forward(x, *window)
