"""Element-wise functions and reductions of real and complex tensors, under NumPy's names."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from lamina import _core
from lamina._passes.arguments import as_tuple, require_number, require_real
from lamina._passes.arithmetic import check_numbers, common_type
from lamina._passes.layout import REAL_OF
from lamina._passes.reduce import axes
from lamina.torch._autocast import widened_on_cuda
from lamina.torch._fx import one_node
from lamina.torch._operators import arithmetic, elementwise, reduce
from lamina.torch._stand_in import INEXACT, stands_in_for
from lamina.torch._tensors import dtype_of, require_tensor

Operand: TypeAlias = Tensor | complex
Dims: TypeAlias = int | Sequence[int] | None


def _number(name: str, value: complex) -> complex:
    if isinstance(value, (int, float, complex)):
        return value
    number = require_number(name, value)
    return number if number.imag else number.real


def _precision(tensors: dict[str, Tensor]) -> str:
    common = common_type({name: dtype_of(name, one) for name, one in tensors.items()})
    return REAL_OF.get(common, common)


def _apply(function: int, tensors: dict[str, Tensor], *scalar: Any) -> Tensor:
    """In PyTorch, a tensor without axes does not widen one that has some."""
    with_axes = {name: one for name, one in tensors.items() if require_tensor(name, one).dim()}
    if 0 < len(with_axes) < len(tensors) and _precision(with_axes) != _precision(tensors):
        name = next(name for name in tensors if name not in with_axes)
        raise TypeError(f"{name}: has no axes, and is wider than the other operands")
    return arithmetic.apply(function, tensors, *scalar)


def _binary(function: int, input: Operand, other: Operand) -> Tensor:
    check_numbers(function, input, other)
    if not isinstance(input, Tensor):
        tensors = {"other": require_tensor("other", other)}
        return _apply(function, tensors, _number("input", input), True)
    if not isinstance(other, Tensor):
        return _apply(function, {"input": input}, _number("other", other))
    return _apply(function, {"input": input, "other": other})


def _add_scaled(input: Operand, other: Operand, factor: complex) -> Tensor:
    if not isinstance(other, Tensor):
        return _binary(_core.ADD, input, factor * _number("other", other))
    tensors = {"input": require_tensor("input", input), "other": other}
    return _apply(_core.ADD_SCALED, tensors, factor)


@one_node
def abs_squared(input: Tensor) -> Tensor:
    """The square of the modulus: a real tensor of the shape of input.

    Raises:
        TypeError: input is neither floating-point nor complex.
    """
    return _apply(_core.ABS_SQUARED, {"input": widened_on_cuda(input)})


@stands_in_for(torch.angle, INEXACT)
def angle(input: Tensor) -> Tensor:
    """As `torch.angle`. The result has the shape of input."""
    result = _apply(_core.ANGLE, {"input": input})
    return result.contiguous() if input.is_complex() else result


@stands_in_for(lambda input: torch.real(input).clone(), INEXACT)
def real(input: Tensor) -> Tensor:
    """A copy of the real part. The result has the shape of input."""
    return _apply(_core.REAL, {"input": input})


def _stock_imag(input: Tensor) -> Tensor:
    return input.imag.clone() if input.is_complex() else torch.zeros_like(input)


@stands_in_for(_stock_imag, INEXACT)
def imag(input: Tensor) -> Tensor:
    """A copy of the imaginary part. The result has the shape of input."""
    return _apply(_core.IMAG, {"input": input})


@stands_in_for(torch.conj_physical, INEXACT)
def conj(input: Tensor) -> Tensor:
    """As `torch.conj_physical`. The result has the shape of input."""
    return _apply(_core.CONJ, {"input": input})


@stands_in_for(torch.sgn, INEXACT)
def sign(input: Tensor) -> Tensor:
    """As `torch.sgn`. The result has the shape of input."""
    result = _apply(_core.SIGN, {"input": input})
    return result if input.is_complex() else result.nan_to_num()


@stands_in_for(torch.add, INEXACT)
def add(input: Operand, other: Operand, *, alpha: complex = 1) -> Tensor:
    """input + alpha * other.

    One of the two may be a number. The result has the shape that they broadcast to.
    """
    if _number("alpha", alpha) == 1:
        return _binary(_core.ADD, input, other)
    return _add_scaled(input, other, _number("alpha", alpha))


@stands_in_for(torch.sub, INEXACT)
def subtract(input: Operand, other: Operand, *, alpha: complex = 1) -> Tensor:
    """input - alpha * other.

    One of the two may be a number. The result has the shape that they broadcast to.
    """
    if _number("alpha", alpha) == 1:
        return _binary(_core.SUBTRACT, input, other)
    return _add_scaled(input, other, -_number("alpha", alpha))


@stands_in_for(torch.mul, INEXACT)
def multiply(input: Operand, other: Operand) -> Tensor:
    """input * other.

    One of the two may be a number. The result has the shape that they broadcast to.
    """
    return _binary(_core.MULTIPLY, input, other)


@stands_in_for(torch.div, INEXACT)
def divide(input: Operand, other: Operand) -> Tensor:
    """input / other.

    One of the two may be a number. The result has the shape that they broadcast to.
    """
    return _binary(_core.DIVIDE, input, other)


def _stock_power(input: Any, other: Any, **options: Any) -> Tensor:
    return torch.pow(input, other, **options)


@stands_in_for(_stock_power, INEXACT)
def power(input: Operand, other: Operand) -> Tensor:
    """The principal value of `input ** other`.

    One of the two may be a number. The result has the shape that they broadcast to.
    """
    return _binary(_core.POWER, widened_on_cuda(input), widened_on_cuda(other))


def _stock_polar(*arguments: Any, **options: Any) -> Any:
    """PyTorch's takes only tensors, and has other names for them."""
    if "other" in options or not all(isinstance(one, Tensor) for one in arguments):
        return NotImplemented
    return torch.polar(*arguments, **options)


@stands_in_for(_stock_polar)
def polar(input: Operand, other: Operand) -> Tensor:
    """input * exp(i * other), of a real modulus and angle.

    One of the two may be a number. The result has the shape that they broadcast to.
    """
    return _binary(_core.POLAR, input, other)


@one_node
def copy(input: Tensor, dtype: torch.dtype | None = None, *, order: Sequence[int] = ()) -> Tensor:
    """A copy of the same shape, in another type or layout.

    order lists the axes from the outermost in memory, so (0, 2, 3, 1) is channels-last.

    Raises:
        ValueError: order does not name each axis once.
        TypeError: A complex input would be copied to a real type.
    """
    dtype = require_tensor("input", input).dtype if dtype is None else dtype
    if not isinstance(dtype, torch.dtype):
        raise TypeError(f"dtype: expected a torch.dtype, got {dtype!r}")
    return elementwise.copy(input, str(dtype).removeprefix("torch."), as_tuple(order))


@stands_in_for(torch.addcmul, INEXACT)
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: complex = 1) -> Tensor:
    """As `torch.addcmul`. The result has the shape that the tensors broadcast to."""
    tensors = {"input": input, "tensor1": tensor1, "tensor2": tensor2}
    return _apply(_core.ADDCMUL, tensors, _number("value", value))


@stands_in_for(torch.addcdiv, INEXACT)
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: complex = 1) -> Tensor:
    """As `torch.addcdiv`. The result has the shape that the tensors broadcast to."""
    tensors = {"input": input, "tensor1": tensor1, "tensor2": tensor2}
    return _apply(_core.ADDCDIV, tensors, _number("value", value))


@stands_in_for(torch.masked_fill, INEXACT | {torch.bool})
def masked_fill(input: Tensor, mask: Tensor, value: complex) -> Tensor:
    """As `torch.masked_fill`. The result has the shape that the tensors broadcast to."""
    dtype = common_type({"input": dtype_of("input", input)})
    number = complex(_number("value", value))
    if dtype_of("mask", mask) != "bool":
        raise TypeError(f"mask: expected bool, got {mask.dtype}")
    if number.imag and not input.is_complex():
        raise ValueError(f"value: {value} cannot be stored in input, of {dtype}")
    parameters = _core.MASKED_FILL, dtype, number.real, number.imag, False
    return arithmetic.operator(input, mask.view(torch.uint8), None, *parameters).contiguous()


def _reduced(input: Tensor, dim: Dims, dtype: torch.dtype | None) -> tuple[Tensor, Sequence[int]]:
    """The input in the type of the sum, and the axes. As in PyTorch, none means all."""
    rank = require_tensor("input", input).dim()
    reduced = axes(dim, rank, "dim") or axes(None, rank)
    if dtype is None:
        return widened_on_cuda(input), reduced
    if not isinstance(dtype, torch.dtype) or dtype not in INEXACT:
        raise TypeError(f"dtype: expected a floating-point or complex torch.dtype, got {dtype!r}")
    return input.to(dtype), reduced


def _stock_sum(input: Tensor, dim: Any = None, keepdim: bool = False, **options: Any) -> Tensor:
    """PyTorch's takes keepdim only beside dim. Both have NumPy's names too."""
    dim, keepdim = options.pop("axis", dim), options.pop("keepdims", keepdim)
    return torch.sum(input, dim, keepdim, **options)


@stands_in_for(_stock_sum, INEXACT)
def sum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    """The sum over one axis, several, or all.

    The result lacks the axes of dim, or with keepdim has them with a size of 1.
    """
    return reduce.sum(*_reduced(input, dim, dtype), keepdim)


@stands_in_for(torch.norm, INEXACT)
def norm(
    input: Tensor,
    p: float | str | None = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """As `torch.norm`, which is the vector norm unless p is "nuc".

    The result lacks the axes of dim, or with keepdim has them with a size of 1.
    """
    order = 2 if p is None or (isinstance(p, str) and p == "fro") else require_real("p", p)
    return reduce.norm(*_reduced(input, dim, dtype), keepdim, order)


def _stock_vdot(input: Tensor, other: Tensor, **options: Any) -> Tensor:
    dtype = torch.promote_types(input.dtype, other.dtype)
    return torch.vdot(input.flatten().to(dtype), other.flatten().to(dtype), **options)


@stands_in_for(_stock_vdot, INEXACT)
def vdot(input: Tensor, other: Tensor) -> Tensor:
    """The sum of conj(input) * other, as if both were flattened. The result has no axes."""
    dtype = common_type({"input": dtype_of("input", input), "other": dtype_of("other", other)})
    if input.numel() != other.numel():
        raise ValueError(f"other: has {other.numel()} elements, but input has {input.numel()}")
    a, b = (one.to(getattr(torch, dtype)) for one in (input, other.reshape(input.shape)))
    return reduce.dot(a, b, axes(None, input.dim()), False, True)
