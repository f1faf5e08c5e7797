"""Sums, norms and dot products."""

import math
from typing import Any

import torch
from torch import Tensor

from lamina._passes import reduce
from lamina._passes.layout import Shape, broadcast_axes
from lamina.torch._operators import batching
from lamina.torch._operators.registry import define
from lamina.torch._operators.rules import Gradients, Rules


def sum_to(grad: Tensor, shape: Shape) -> Tensor:
    """The gradient of an operand that was broadcast from shape."""
    axes = broadcast_axes(shape, grad.shape)
    return sum(grad, axes, False).view(shape) if axes else grad


def _spread(result: Tensor, axes: Shape, shape: Shape) -> Tensor:
    """A reduction's result, repeated along the axes that it reduced."""
    reduced = [axis % len(shape) for axis in axes]
    kept = [1 if axis in reduced else size for axis, size in enumerate(shape)]
    return result.reshape(kept).expand(shape)


class _Sum(Rules):
    linear_in: tuple[int, ...] = (0,)

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.shape = arguments[0].shape

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor]:
        return (_spread(grad, ctx.parameters[0], ctx.shape),)

    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, int]:
        x, axes, *others = arguments
        return operator(batching.in_front(x, dims[0], size), batching.past_front(axes), *others), 0


class _Norm(_Sum):
    linear_in = ()

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(arguments[0], output)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor]:
        (x, y), (axes, _, p) = ctx.saved_tensors, ctx.parameters
        grad, y = _spread(grad, axes, x.shape), _spread(y, axes, x.shape)
        if p == 0 or x.numel() == 0:
            return (torch.zeros_like(x),)
        modulus = x.abs()
        if math.isinf(p):  # equal extremes share the gradient
            extreme = modulus == (modulus.amax if p > 0 else modulus.amin)(axes, keepdim=True)
            share = extreme.to(grad.dtype) / extreme.sum(axes, keepdim=True)
        else:
            share = ((modulus / y) ** (p - 1)).masked_fill((modulus == 0) | (y == 0), 0)
        return (x.sgn() * (grad * share),)


class _Dot(Rules):
    linear_in = (0, 1)

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(*arguments[:2])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        (a, b), (axes, _, conjugate) = ctx.saved_tensors, ctx.parameters
        grad, gradients = _spread(grad, axes, torch.broadcast_shapes(a.shape, b.shape)), []
        factors = (
            ((grad.conj(), b), (grad, a)) if conjugate else ((grad, b.conj()), (grad, a.conj()))
        )
        for operand, (first, second), needed in zip(
            (a, b), factors, ctx.needs_input_grad, strict=False
        ):
            gradients.append(sum_to(first * second, operand.shape) if needed else None)
        return tuple(gradients)

    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, int]:
        a, b, axes, *others = arguments
        return operator(*batching.aligned(size, dims, a, b), batching.past_front(axes), *others), 0


sum = define("sum", reduce.sum, _Sum)
norm = define("norm", reduce.norm, _Norm)
dot = define("dot", reduce.dot, _Dot)
