"""Passes whose gradient is a second pass, over grad_output and the saved input."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from lamina._passes.call import Call
from lamina.torch._operators import batching
from lamina.torch._operators.registry import define
from lamina.torch._operators.rules import Rules


class OverBatch(Rules):
    """For tensors that all start with one axis of independent items."""

    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, int]:
        item_rank = arguments[0].dim() - (1 if dims[0] is None else 2)
        tensors = sum(isinstance(one, Tensor) for one in arguments)
        return batching.over_images(operator, size, dims, arguments, tensors, item_rank)


class Backward(OverBatch):
    linear_in = (0,)


def define_pair(
    name: str,
    forward_pass: Callable[..., Call],
    backward_pass: Callable[..., Call],
    backward_rules: type[Rules] = Backward,
) -> Callable[..., Tensor]:
    class Forward(OverBatch):
        @staticmethod
        def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
            ctx.save_for_backward(arguments[0])

        @staticmethod
        def backward(ctx: Any, dy: Tensor) -> tuple[Tensor]:
            return (backward(dy, *ctx.saved_tensors, *ctx.parameters),)

    backward = define(f"{name}_backward", backward_pass, backward_rules)
    return define(name, forward_pass, Forward)
