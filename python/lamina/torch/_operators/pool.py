"""Pooling's passes."""

from typing import Any

import torch
from torch import Tensor

from lamina._passes import pool
from lamina._passes.layout import is_channels_last
from lamina.torch._operators import batching, linear
from lamina.torch._operators.registry import Rules, define


class _OverImages(Rules):
    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, int]:
        tensors = sum(isinstance(one, Tensor) for one in arguments)
        return batching.over_images(operator, size, dims, arguments, tensors, 3)


class _Forward(_OverImages):
    """Meant for inference, but a transform or an export can hide that a gradient will be wanted."""

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(arguments[0])

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor]:
        (x,), window = ctx.saved_tensors, ctx.parameters
        _, indices = forward_with_indices(x.detach(), True, *window)
        channels_last = is_channels_last(x.shape, x.stride())
        return (
            backward(dy, indices, pool.pooled_size(x.shape, window[0]), channels_last, *window),
        )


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
        (indices,), (shape, strides), window = ctx.saved_tensors, ctx.input, ctx.parameters[1:]
        size = pool.pooled_size(shape, window[0])
        return (backward(dy, indices, size, is_channels_last(shape, strides), *window),)


forward = define("max_pool", pool.forward, _Forward)
forward_with_indices = define(
    "max_pool_with_indices", pool.forward_with_indices, _ForwardWithIndices
)
forward_all_ties = define("max_pool_all_ties", pool.forward, _AllTies)
backward = define("max_pool_backward", pool.backward, _OverImages)
backward_by_value = define("max_pool_backward_by_value", pool.backward_by_value, _OverImages)
average = linear.define_pair("avg_pool", pool.average, pool.average_backward)
adaptive = linear.define_pair("adaptive_avg_pool", pool.adaptive, pool.adaptive_backward)


def maximum(x: Tensor, ties: str, *window: Any) -> Tensor:
    if ties != "first" and pool.is_all(ties):
        return forward_all_ties(x, *window)
    if getattr(x, "requires_grad", False) and torch.is_grad_enabled():
        return forward_with_indices(x, True, *window)[0]
    return forward(x, *window)
