"""Copies, and the activations that have operators of their own."""

from typing import Any

from torch import Tensor

from lamina import _core
from lamina._passes import elementwise
from lamina._passes.layout import axis_order
from lamina.torch._operators import arithmetic, batching
from lamina.torch._operators.registry import define
from lamina.torch._operators.rules import Gradients, Rules
from lamina.torch._private import is_forward_mode
from lamina.torch._tensors import dtype_of


class _Elementwise(Rules):
    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, int]:
        tensors = [one for one in arguments if isinstance(one, Tensor)]
        return operator(*batching.aligned(size, dims, *tensors), *arguments[len(tensors) :]), 0


class _FromOutput(_Elementwise):
    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(output)


class FromInputs(_Elementwise):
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


class _Elu(FromInputs):
    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Gradients:
        return (elu_backward(dy, *ctx.saved_tensors, *ctx.parameters, False),)


class _EluBackward(FromInputs):
    linear_in = (0,)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        (dy, saved), (alpha, from_output) = ctx.saved_tensors, ctx.parameters
        scaled = elu_backward(grad, saved, alpha, from_output)
        return scaled, (grad if from_output else scaled) * dy * (saved < 0)


class _Tanh(_FromOutput):
    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Gradients:
        return (tanh_backward(dy, *ctx.saved_tensors),)


class _TanhBackward(FromInputs):
    linear_in = (0,)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        dy, y = ctx.saved_tensors
        return tanh_backward(grad, y), -2 * grad * dy * y


class _Abs(FromInputs):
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
