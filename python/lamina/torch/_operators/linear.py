"""Passes that resize images linearly. Each of a pair is the other's gradient."""

import math
from collections.abc import Callable
from typing import Any

from torch import Tensor

from lamina._passes.call import Call
from lamina._passes.layout import is_channels_last
from lamina.torch._operators import batching
from lamina.torch._operators.registry import define
from lamina.torch._operators.rules import Rules


def define_pair(
    name: str,
    forward_pass: Callable[..., Call],
    backward_pass: Callable[..., Call],
    averages: bool = False,
) -> Callable[..., Tensor]:
    """backward_pass takes the input's size and whether it is channels-last, then the parameters.

    The first parameter has a number for each spatial axis. averages says that a result of one pixel
    is the mean of the image.
    """

    class Backward(Rules):
        linear_in = (0,)

        @staticmethod
        def backward(ctx: Any, grad: Tensor) -> tuple[Tensor]:
            return (forward(grad, *ctx.parameters[2:]),)

        @staticmethod
        def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, int]:
            image_rank = len(arguments[1]) + 1
            return batching.over_images(operator, size, dims, arguments, 1, image_rank)

    class Forward(Backward):
        @staticmethod
        def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
            ctx.input = arguments[0].shape, arguments[0].stride()

        @staticmethod
        def backward(ctx: Any, grad: Tensor) -> tuple[Tensor]:
            (shape, strides), parameters = ctx.input, ctx.parameters
            axes = len(parameters[0])
            if averages and grad.is_cpu and all(one == 1 for one in parameters[0]):
                return ((grad / math.prod(shape[-axes:])).expand(shape),)  # a view, as in PyTorch
            channels_last = is_channels_last(shape, strides, max(axes, 2) + 2)
            return (backward(grad, shape[-axes:], channels_last, *parameters),)

    forward = define(name, forward_pass, Forward)
    backward = define(f"{name}_backward", backward_pass, Backward)
    return forward
