"""The passes of response and contrast normalisation within each channel."""

from typing import Any

from torch import Tensor

from lamina._passes import response_norm
from lamina.torch._operators.from_input import OverBatch, define_pair
from lamina.torch._operators.registry import define


class _Given(OverBatch):
    results = "(Tensor, Tensor)"

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(arguments[1], *output)
        ctx.mark_non_differentiable(output[1])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor]:
        return (given_backward(dy, *ctx.saved_tensors, *ctx.parameters),)


forward = define_pair("response_norm", response_norm.forward, response_norm.backward)
given = define("response_norm_given", response_norm.forward_given, _Given)
given_backward = define(
    "response_norm_given_backward", response_norm.backward_from_output, OverBatch
)
