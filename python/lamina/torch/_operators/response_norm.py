"""The passes of response and contrast normalisation within each channel."""

from typing import Any

from torch import Tensor

from lamina._passes import response_norm
from lamina.torch._operators import batching
from lamina.torch._operators.registry import Rules, define


class _Backward(Rules):
    vmap = staticmethod(batching.over_batch)


class _Forward(_Backward):
    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(arguments[0])

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor]:
        return (backward(dy, *ctx.saved_tensors, *ctx.parameters),)


class _Given(_Backward):
    results = "(Tensor, Tensor)"

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(arguments[1], *output)
        ctx.mark_non_differentiable(output[1])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor]:
        return (given_backward(dy, *ctx.saved_tensors, *ctx.parameters),)


forward = define("response_norm", response_norm.forward, _Forward)
backward = define("response_norm_backward", response_norm.backward, _Backward)
given = define("response_norm_given", response_norm.forward_given, _Given)
given_backward = define(
    "response_norm_given_backward", response_norm.backward_from_output, _Backward
)
