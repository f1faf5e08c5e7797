"""The Fourier transforms' passes. The gradient of each is a fused pass too."""

from typing import Any

from torch import Tensor

from lamina import _core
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


class _RealTransform(_Shift):
    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        *options, backward = ctx.parameters[:6]
        return (real_transform(grad, *options, not backward),)


class _Filter(Rules):
    """Of a filter whose flag makes it its own adjoint."""

    linear_in: tuple[int, ...] = (0, 1)

    @staticmethod
    def passes() -> tuple[Any, Any]:
        """The filter, and the gradient of its second tensor."""
        return filter2, filter2_backward_filter

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        (x, h, _), needed = arguments, ctx.needs_input_grad
        ctx.save_for_backward(x if needed[1] else None, h if needed[0] else None)
        ctx.shapes = x.shape, h.shape

    @classmethod
    def backward(cls, ctx: Any, dy: Tensor) -> Gradients:
        (x, h), (conjugate,), (x_shape, h_shape) = ctx.saved_tensors, ctx.parameters, ctx.shapes
        forward, backward_filter = cls.passes()
        return (
            None if h is None else sum_to(forward(dy, h, not conjugate), x_shape),
            None if x is None else backward_filter(x, dy, h_shape, conjugate),
        )

    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, int]:
        return operator(*batching.aligned(size, dims, *arguments[:2]), *arguments[2:]), 0


class _FilterBackward(Rules):
    linear_in = (0, 1)
    of = _Filter

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(*arguments[:2])

    @classmethod
    def backward(cls, ctx: Any, grad: Tensor) -> Gradients:
        (x, dy), (_, conjugate), needed = ctx.saved_tensors, ctx.parameters, ctx.needs_input_grad
        forward, _ = cls.of.passes()
        return (
            sum_to(forward(dy, grad, not conjugate), x.shape) if needed[0] else None,
            forward(x.expand(dy.shape), grad, conjugate) if needed[1] else None,
        )

    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, int]:
        (x, dy), (h_shape, conjugate) = batching.aligned(size, dims, *arguments[:2]), arguments[2:]
        padded = (size, *[1] * (dy.dim() - 1 - len(h_shape)), *h_shape)
        return operator(x, dy, padded, conjugate).view(size, *h_shape), 0


class _RealFilter(_Filter):
    @staticmethod
    def passes() -> tuple[Any, Any]:
        return rfilter2, rfilter2_backward_filter


class _RealFilterBackward(_FilterBackward):
    of = _RealFilter


class _Convolution(_Filter):
    @staticmethod
    def passes() -> tuple[Any, Any]:
        return fft_conv1d, fft_conv1d_backward_filter


class _ConvolutionBackward(_FilterBackward):
    of = _Convolution


def _centered(x: Tensor, inverse: bool) -> Tensor:
    return transform(x, (-2, -1), inverse, _core.NORM_ORTHO, True)


def _for_coils(x: Tensor, maps: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    x_shape, mask_shape = fft.with_coil_axis(x.shape, maps.shape, mask.shape)
    return x.reshape(x_shape), mask.reshape(mask_shape).to(x.real.dtype)


class _SenseNormal(Rules):
    """Only the derivatives for x and the mask's tangent are single passes."""

    linear_in = (0, 2)

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        x, maps, mask = arguments
        ctx.save_for_backward(x if any(ctx.needs_input_grad[1:3]) else None, maps, mask)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Gradients:
        (x, maps, given), needed = ctx.saved_tensors, ctx.needs_input_grad
        dx, dmaps, dmask = sense_normal(dy, maps, given) if needed[0] else None, None, None
        if x is not None:
            x, mask = _for_coils(x, maps, given)
            dy = dy.reshape(x.shape)
            of_x, of_dy = _centered(maps * x, False), _centered(maps * dy, False)
        if needed[1]:
            terms = x.conj() * _centered(mask * of_dy, True) + dy.conj() * _centered(
                mask * of_x, True
            )
            dmaps = sum_to(terms, maps.shape)
        if needed[2]:
            dmask = sum_to((of_x.conj() * of_dy).real, mask.shape).reshape(given.shape)
        return dx, dmaps, dmask

    @classmethod
    def tangent(cls, operator: Any, arguments: list[Any], place: int, tangent: Tensor) -> Any:
        if place in cls.linear_in:
            return super().tangent(operator, arguments, place, tangent)
        (x, mask), maps = _for_coils(*arguments), arguments[1]

        def term(outer: Tensor, inner: Tensor) -> Tensor:
            return outer.conj() * _centered(mask * _centered(inner * x, False), True)

        return (term(tangent, maps) + term(maps, tangent)).sum(-3).reshape(arguments[0].shape)


class _Project(_Filter):
    linear_in = (1,)

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(*arguments[:2])

    @classmethod
    def tangent(cls, operator: Any, arguments: list[Any], place: int, tangent: Tensor) -> Any:
        change = super().tangent(operator, arguments[:2], place, tangent)
        return -change if any(arguments[2:]) else change

    @classmethod
    def backward(cls, ctx: Any, dy: Tensor) -> Gradients:
        (x, modulus), needed = ctx.saved_tensors, ctx.needs_input_grad
        dx, dmodulus = project_modulus2_backward(dy, x, modulus, needed[1], *ctx.parameters)
        return (
            sum_to(dx, x.shape) if needed[0] else None,
            sum_to(dmodulus, modulus.shape) if needed[1] else None,
        )


class _ProjectBackward(Rules):
    results = "(Tensor, Tensor)"

    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, Any]:
        for_modulus = arguments[3]
        gradients = operator(*batching.aligned(size, dims, *arguments[:3]), *arguments[3:])
        return gradients, (0, 0 if for_modulus else None)


shift = define("fftshift", fft.shift, _Shift)
transform = define("fft", fft.transform, _Transform)
filter2 = define("filter2", fft.filter2, _Filter)
filter2_backward_filter = define(
    "filter2_backward_filter", fft.filter2_backward_filter, _FilterBackward
)
real_transform = define("rfft", fft.real_transform, _RealTransform)
rfilter2 = define("rfilter2", fft.rfilter2, _RealFilter)
rfilter2_backward_filter = define(
    "rfilter2_backward_filter", fft.rfilter2_backward_filter, _RealFilterBackward
)
fft_conv1d = define("fft_conv1d", fft.fft_conv1d, _Convolution)
fft_conv1d_backward_filter = define(
    "fft_conv1d_backward_filter", fft.fft_conv1d_backward_filter, _ConvolutionBackward
)
sense_normal = define("sense_normal", fft.sense_normal, _SenseNormal)
project_modulus2 = define("project_modulus2", fft.project_modulus2, _Project)
project_modulus2_backward = define(
    "project_modulus2_backward", fft.project_modulus2_backward, _ProjectBackward
)
