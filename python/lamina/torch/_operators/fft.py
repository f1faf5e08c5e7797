"""The Fourier transforms' passes. The gradient of each is a fused pass too."""

from typing import Any

from torch import Tensor

from lamina._passes import fft
from lamina.torch._operators import batching
from lamina.torch._operators.reduce import sum_to
from lamina.torch._operators.registry import define
from lamina.torch._operators.rules import Gradients, Rules


class _Shift(Rules):
    linear_in = (0,)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        dim, inverse = ctx.parameters[:2]
        return (shift(grad, dim, not inverse),)

    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, int]:
        x, dim, *others = arguments
        return operator(batching.in_front(x, dims[0], size), batching.past_front(dim), *others), 0


class _Transform(_Shift):
    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        dim, inverse, norm, centered = ctx.parameters[:4]
        return (transform(grad, dim, not inverse, fft.ADJOINT_NORMS[norm], centered),)


class _Filter(Rules):
    linear_in: tuple[int, ...] = (0, 1)

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        (x, h, _), needed = arguments, ctx.needs_input_grad
        ctx.save_for_backward(x if needed[1] else None, h if needed[0] else None)
        ctx.shapes = x.shape, h.shape

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Gradients:
        (x, h), (conjugate,), (x_shape, h_shape) = ctx.saved_tensors, ctx.parameters, ctx.shapes
        return (
            None if h is None else sum_to(filter2(dy, h, not conjugate), x_shape),
            None if x is None else filter2_backward_filter(x, dy, h_shape, conjugate),
        )

    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, int]:
        return operator(*batching.aligned(size, dims, *arguments[:2]), *arguments[2:]), 0


class _FilterBackward(Rules):
    linear_in = (0, 1)

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(*arguments[:2])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        (x, dy), (_, conjugate), needed = ctx.saved_tensors, ctx.parameters, ctx.needs_input_grad
        return (
            sum_to(filter2(dy, grad, not conjugate), x.shape) if needed[0] else None,
            filter2(x.expand(dy.shape), grad, conjugate) if needed[1] else None,
        )

    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, int]:
        (x, dy), (h_shape, conjugate) = batching.aligned(size, dims, *arguments[:2]), arguments[2:]
        padded = (size, *[1] * (dy.dim() - 1 - len(h_shape)), *h_shape)
        return operator(x, dy, padded, conjugate).view(size, *h_shape), 0


class _Project(_Filter):
    linear_in = (1,)

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(*arguments)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Gradients:
        (x, modulus), needed = ctx.saved_tensors, ctx.needs_input_grad
        dx, dmodulus = project_modulus2_backward(dy, x, modulus, needed[1])
        return (
            sum_to(dx, x.shape) if needed[0] else None,
            sum_to(dmodulus, modulus.shape) if needed[1] else None,
        )


class _ProjectBackward(Rules):
    results = "(Tensor, Tensor)"

    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, Any]:
        *tensors, for_modulus = arguments
        gradients = operator(*batching.aligned(size, dims, *tensors), for_modulus)
        return gradients, (0, 0 if for_modulus else None)


shift = define("fftshift", fft.shift, _Shift)
transform = define("fft", fft.transform, _Transform)
filter2 = define("filter2", fft.filter2, _Filter)
filter2_backward_filter = define(
    "filter2_backward_filter", fft.filter2_backward_filter, _FilterBackward
)
project_modulus2 = define("project_modulus2", fft.project_modulus2, _Project)
project_modulus2_backward = define(
    "project_modulus2_backward", fft.project_modulus2_backward, _ProjectBackward
)
