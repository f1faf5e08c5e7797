"""Any activation, by its name and parameter."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from lamina._passes import elementwise
from lamina.torch._operators.elementwise import FromInputs
from lamina.torch._operators.registry import define
from lamina.torch._operators.rules import Gradients, widened


def _sigmoid_curvature(x: Tensor, _: float) -> Tensor:
    return -x.sigmoid() * (-x).sigmoid() * (x / 2).tanh()


def _gelu_tanh_curvature(x: Tensor, _: float) -> Tensor:
    linear, cubic = math.sqrt(2 / math.pi), math.sqrt(2 / math.pi) * 0.044715
    tanh, slope = (linear * x + cubic * x**3).tanh(), linear + 3 * cubic * x**2
    return (1 - tanh**2) * (slope + x * (3 * cubic * x - tanh * slope**2))


# The second derivatives that are not zero.
_CURVATURES: dict[str, Callable[[Tensor, float], Tensor]] = {
    "elu": lambda x, alpha: alpha * x.clamp_max(0).exp() * (x < 0),
    "tanh": lambda x, _: -2 * x.tanh() * (1 - x.tanh() ** 2),
    "sigmoid": _sigmoid_curvature,
    "silu": lambda x, _: x.sigmoid() * (-x).sigmoid() * (2 - x * (x / 2).tanh()),
    "gelu": lambda x, _: (-x * x / 2).exp() * (2 - x * x) / math.sqrt(2 * math.pi),
    "gelu_tanh": _gelu_tanh_curvature,
    "hardswish": lambda x, _: (x.abs() < 3).to(x.dtype) / 3,
}


def has_two_slopes(name: str, parameter: float) -> bool:
    """Then the gradient is the same whether it is taken from the input, the output or a mask."""
    return name in ("relu", "relu6") or (name == "leaky_relu" and parameter >= 0)


class _Forward(FromInputs):
    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Gradients:
        return (backward(dy, *ctx.saved_tensors, *ctx.parameters),)


class _Backward(FromInputs):
    linear_in = (0,)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        (dy, x), (name, parameter) = ctx.saved_tensors, ctx.parameters
        for_dy = backward(grad, x, name, parameter)
        if name not in _CURVATURES:
            return for_dy, torch.zeros_like(x)
        return for_dy, _CURVATURES[name](widened(x)[0], parameter) * grad * dy


forward = define("activation", elementwise.activation, _Forward)
backward = define("activation_backward", elementwise.activation_backward, _Backward)
