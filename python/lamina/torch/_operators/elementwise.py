"""The element-wise passes."""

from typing import Any

import torch
from torch import Tensor

from lamina._passes import elementwise
from lamina.torch._launch import Pass
from lamina.torch._operators import batching
from lamina.torch._operators.registry import Rules, define, needs_dispatcher


class _Relu(Rules):
    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(output)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor]:
        return (relu_backward(dy, *ctx.saved_tensors),)

    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *tensors: Any) -> tuple[Any, int]:
        return operator(*[batching.in_front(t, dims[i], size) for i, t in enumerate(tensors)]), 0


class _ReluBackward(_Relu):
    """It masks its first input, so it is its own derivative."""

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(arguments[1])


relu = define("relu", elementwise.relu, _Relu)
relu_backward = define("relu_backward", elementwise.relu_backward, _ReluBackward)

_launch_relu_in_place = Pass(elementwise.relu_in_place).launch


class LaminaReluInPlace(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        _launch_relu_in_place((x,))
        ctx.mark_dirty(x)
        ctx.save_for_backward(x)
        return x

    backward = staticmethod(_Relu.backward)


def relu_in_place(x: Tensor) -> Tensor:
    # copy_ is what tracers understand, and it refuses a forbidden write before making it.
    if needs_dispatcher((x,)) or not _may_overwrite(x):
        result = relu(x)
        return x.copy_(result)
    if x.requires_grad and torch.is_grad_enabled():
        return LaminaReluInPlace.apply(x)
    _launch_relu_in_place((x,))
    torch.autograd.graph.increment_version(x)
    return x


def _may_overwrite(x: Tensor) -> bool:
    if not isinstance(x, Tensor):
        return False
    if x.requires_grad:
        return not x.is_leaf and x._base is None
    return not x.is_inference() or torch.is_inference_mode_enabled()
