"""Activations that overwrite their input.

Each saves what PyTorch's does, or an equivalent, since a checkpoint may run one and then the other.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from lamina import _core
from lamina._passes import elementwise as passes
from lamina._passes.arguments import require_real
from lamina.torch._launch import Pass
from lamina.torch._operators import activation, elementwise
from lamina.torch._operators.registry import needs_dispatcher
from lamina.torch._operators.rules import Gradients
from lamina.torch._private import is_intercepted, is_profiling, is_view, profiled_as
from lamina.torch._tensors import require_memory, require_tensor, why_unreadable

_pass = Pass(passes.in_place)

Gradient = Callable[[Tensor, Tensor], Tensor]  # from the output's, and a saved tensor


def _gradient_from_output(name: str, parameter: float) -> Gradient | None:
    if activation.has_two_slopes(name, parameter):
        return lambda dy, y: activation.backward(dy, y, name, parameter)
    if name == "elu" and parameter >= 0:
        return lambda dy, y: elementwise.elu_backward(dy, y, parameter, True)
    return elementwise.tanh_backward if name == "tanh" else None


def _gradient_from_input(name: str, parameter: float) -> Gradient:
    if name == "abs":
        return elementwise.abs_backward
    return lambda dy, x: activation.backward(dy, x, name, parameter)


def _overwrite(x: Tensor, name: str, parameter: float) -> None:
    arguments = x, _core.ABS if name == "abs" else passes.ACTIVATIONS[name], parameter
    if not is_profiling():
        _pass.launch(arguments)
        return
    with profiled_as("lamina::activation_", (x,)):
        _pass.launch(arguments)


class LaminaInPlace(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, saved: Tensor | None, gradient: Gradient, name: str, parameter: float
    ) -> Tensor:
        _overwrite(x, name, parameter)
        ctx.mark_dirty(x)
        ctx.save_for_backward(x if saved is None else saved)
        ctx.gradient = gradient
        return x

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Gradients:
        return ctx.gradient(dy, *ctx.saved_tensors), None, None, None, None


def _may_overwrite(x: Tensor) -> bool:
    if x.requires_grad:
        return not x.is_leaf and not is_view(x)
    return not x.is_inference() or torch.is_inference_mode_enabled()


def activate(x: Tensor, name: str, parameter: float = 0.0) -> Tensor:
    """name may also be "abs"."""
    if not require_tensor("input", x).is_floating_point():
        raise TypeError(f"input: expected a real floating-point type, got {x.dtype}")
    if needs_dispatcher((x,)) or not _may_overwrite(x):
        if type(x) is Tensor and not is_intercepted() and not why_unreadable(x):
            require_memory("input", x)  # PyTorch's would crash
        if parameter < 0:  # for which PyTorch's has no gradient
            return x.copy_(activation.forward(x.clone(), name, parameter))
        raise ValueError("input: is traced, a view or a leaf, which only PyTorch can overwrite")
    if not x.requires_grad or not torch.is_grad_enabled():
        _overwrite(x, name, parameter)
        torch.autograd.graph.increment_version(x)
        return x
    if gradient := _gradient_from_output(name, require_real("alpha", parameter)):
        return LaminaInPlace.apply(x, None, gradient, name, parameter)
    return LaminaInPlace.apply(x, x.clone(), _gradient_from_input(name, parameter), name, parameter)
