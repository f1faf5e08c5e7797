"""The activations' passes."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from lamina import _core
from lamina._passes import elementwise
from lamina._passes.arguments import require_real
from lamina._passes.layout import axis_order
from lamina.torch._launch import Pass
from lamina.torch._operators import arithmetic, batching
from lamina.torch._operators.registry import define, needs_dispatcher
from lamina.torch._operators.rules import Gradients, Rules
from lamina.torch._private import is_forward_mode, is_profiling, is_view, profiled_as
from lamina.torch._tensors import dtype_of, require_tensor


class _Elementwise(Rules):
    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, int]:
        tensors = [one for one in arguments if isinstance(one, Tensor)]
        return operator(*batching.aligned(size, dims, *tensors), *arguments[len(tensors) :]), 0


class _FromOutput(_Elementwise):
    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(output)


class _FromInputs(_Elementwise):
    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(*arguments[: len(arguments) - len(ctx.parameters)])


class _Relu(_FromOutput):
    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Gradients:
        return (relu_backward(dy, *ctx.saved_tensors),)


class _ReluBackward(_Relu):
    """It masks its first input, so it is its own derivative."""

    linear_in = (0,)

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(arguments[1])


class _Elu(_FromInputs):
    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Gradients:
        return (elu_backward(dy, *ctx.saved_tensors, *ctx.parameters, False),)


class _EluBackward(_FromInputs):
    linear_in = (0,)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        (dy, saved), (alpha, from_output) = ctx.saved_tensors, ctx.parameters
        scaled = elu_backward(grad, saved, alpha, from_output)
        return scaled, (grad if from_output else scaled) * dy * (saved <= 0)


class _Tanh(_FromOutput):
    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Gradients:
        return (tanh_backward(dy, *ctx.saved_tensors),)


class _TanhBackward(_FromInputs):
    linear_in = (0,)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        dy, y = ctx.saved_tensors
        return tanh_backward(grad, y), -2 * grad * dy * y


class _Abs(_FromInputs):
    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Gradients:
        (x,) = ctx.saved_tensors
        if not x.is_complex():
            return (abs_backward(dy, x),)
        if is_forward_mode():
            return (dy * x.sgn(),)
        direction = arithmetic.apply(_core.SIGN, dict(x=x))
        return (arithmetic.apply(_core.MULTIPLY, dict(x=direction, dy=dy)),)


class _AbsBackward(_ReluBackward):
    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        return (abs_backward(grad, *ctx.saved_tensors),)


class _Copy(Rules):
    linear_in = (0,)

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        x = arguments[0]
        ctx.input = dtype_of("input", x), axis_order(x.shape, x.stride())

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Gradients:
        dtype, order = ctx.input
        if dtype_of("dy", dy) == dtype and dy.permute(order).is_contiguous():
            return (dy,)
        return (copy(dy if "complex" in dtype else dy.real, dtype, order),)

    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, int]:
        x, dtype, order = arguments
        order = order and [0, *batching.past_front(order)]
        return operator(batching.in_front(x, dims[0], size), dtype, order), 0


copy = define("copy", elementwise.copy_in_order, _Copy)
relu = define("relu", elementwise.relu, _Relu)
relu_backward = define("relu_backward", elementwise.relu_backward, _ReluBackward)
elu = define("elu", elementwise.elu, _Elu)
elu_backward = define("elu_backward", elementwise.elu_backward, _EluBackward)
tanh = define("tanh", elementwise.tanh, _Tanh)
tanh_backward = define("tanh_backward", elementwise.tanh_backward, _TanhBackward)
abs = define("abs", elementwise.abs, _Abs)
abs_backward = define("abs_backward", elementwise.abs_backward, _AbsBackward)

_in_place = Pass(elementwise.in_place)

_GRADIENTS_FROM_OUTPUT: dict[int, Callable[[Tensor, Tensor, float], Tensor]] = {
    _core.RELU: lambda dy, y, _: relu_backward(dy, y),
    _core.ELU: lambda dy, y, alpha: elu_backward(dy, y, alpha, True),
    _core.TANH: lambda dy, y, _: tanh_backward(dy, y),
}
# Those whose gradient needs the input get a copy of it.
_OUT_OF_PLACE: dict[int, Callable[[Tensor, float], Tensor]] = {
    _core.RELU: lambda x, _: relu(x),
    _core.ELU: lambda x, alpha: elu(x.clone(), alpha),
    _core.TANH: lambda x, _: tanh(x),
    _core.ABS: lambda x, _: abs(x.clone()),
}


def _overwrite(x: Tensor, function: int, alpha: float) -> None:
    if not is_profiling():
        _in_place.launch((x, function, alpha))
        return
    with profiled_as("lamina::activation_", (x,)):
        _in_place.launch((x, function, alpha))


class LaminaInPlace(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, function: int, alpha: float) -> Tensor:
        _overwrite(x, function, alpha)
        ctx.mark_dirty(x)
        ctx.save_for_backward(x)
        ctx.function, ctx.alpha = function, alpha
        return x

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Gradients:
        (y,) = ctx.saved_tensors
        return _GRADIENTS_FROM_OUTPUT[ctx.function](dy, y, ctx.alpha), None, None


def in_place(x: Tensor, function: int, alpha: float = 0.0) -> Tensor:
    if not require_tensor("input", x).is_floating_point():
        raise TypeError(f"input: expected a real floating-point type, got {x.dtype}")
    recording = x.requires_grad and torch.is_grad_enabled()
    loses_input = recording and (function == _core.ABS or require_real("alpha", alpha) < 0)
    # copy_ is what tracers understand, and it refuses a forbidden write before making it.
    if needs_dispatcher((x,)) or loses_input or not _may_overwrite(x):
        return x.copy_(_OUT_OF_PLACE[function](x, alpha))
    if recording:
        return LaminaInPlace.apply(x, function, alpha)
    _overwrite(x, function, alpha)
    torch.autograd.graph.increment_version(x)
    return x


def _may_overwrite(x: Tensor) -> bool:
    if x.requires_grad:
        return not x.is_leaf and not is_view(x)
    return not x.is_inference() or torch.is_inference_mode_enabled()
