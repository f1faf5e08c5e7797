"""The sum that makes the gradient of a bias."""

from typing import Any

from torch import Tensor

from lamina._passes import reduce
from lamina.torch._operators import batching
from lamina.torch._operators.registry import Rules, define


class _Sum(Rules):
    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.shape = arguments[0].shape

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor]:
        summed = [axis % len(ctx.shape) for axis in ctx.parameters[0]]
        kept = [1 if axis in summed else size for axis, size in enumerate(ctx.shape)]
        return (grad.reshape(kept).expand(ctx.shape),)

    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, int]:
        x, axes, keepdims = arguments
        axes = [axis + 1 if axis >= 0 else axis for axis in axes]
        return operator(batching.in_front(x, dims[0], size), axes, keepdims), 0


sum = define("sum", reduce.sum, _Sum)
