"""Element-wise functions and reductions of real and complex tensors, under NumPy's names."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch
from torch import Tensor
from torch.fx import Proxy

from lamina import _core
from lamina._passes.arguments import as_tuple, require_number
from lamina._passes.arithmetic import check_numbers, common_type
from lamina._passes.reduce import axes
from lamina.torch._fx import as_node
from lamina.torch._launch import dtype_of, require_tensor
from lamina.torch._operators import arithmetic, elementwise, reduce

Operand: TypeAlias = Tensor | complex
Dims: TypeAlias = int | Sequence[int] | None


def _number(name: str, value: complex) -> complex:
    if isinstance(value, (int, float, complex)):
        return value
    number = require_number(name, value)
    return number if number.imag else number.real


def _unary(function: int, name: str, doc: str) -> Callable[[Tensor], Tensor]:
    def apply(input: Tensor) -> Tensor:
        if isinstance(input, Proxy):
            return as_node(apply, locals())
        return arithmetic.apply(function, {"input": input})

    apply.__name__, apply.__qualname__, apply.__doc__ = name, name, doc
    return apply


def _binary(function: int, name: str, doc: str) -> Callable[[Operand, Operand], Tensor]:
    def apply(input: Operand, other: Operand) -> Tensor:
        if isinstance(input, Proxy) or isinstance(other, Proxy):
            return as_node(apply, locals())
        check_numbers(function, input, other)
        if not isinstance(input, Tensor):
            tensors = {"other": require_tensor("other", other)}
            return arithmetic.apply(function, tensors, _number("input", input), scalar_first=True)
        if not isinstance(other, Tensor):
            return arithmetic.apply(function, {"input": input}, _number("other", other))
        return arithmetic.apply(function, {"input": input, "other": other})

    apply.__name__, apply.__qualname__, apply.__doc__ = name, name, doc
    return apply


abs_squared = _unary(_core.ABS_SQUARED, "abs_squared", "The square of the modulus.")
angle = _unary(_core.ANGLE, "angle", "As `torch.angle`.")
real = _unary(_core.REAL, "real", "A copy of the real part.")
imag = _unary(_core.IMAG, "imag", "A copy of the imaginary part.")
conj = _unary(_core.CONJ, "conj", "As `torch.conj_physical`.")
sign = _unary(_core.SIGN, "sign", "As `torch.sgn`.")

add = _binary(_core.ADD, "add", "input + other.")
subtract = _binary(_core.SUBTRACT, "subtract", "input - other.")
multiply = _binary(_core.MULTIPLY, "multiply", "input * other.")
divide = _binary(_core.DIVIDE, "divide", "input / other.")
power = _binary(_core.POWER, "power", "The principal value of input ** other.")
polar = _binary(_core.POLAR, "polar", "input * exp(i * other), of a real modulus and angle.")


def copy(input: Tensor, dtype: torch.dtype | None = None, *, order: Sequence[int] = ()) -> Tensor:
    """A copy in another type or layout. order lists the axes from the outermost in memory."""
    if isinstance(input, Proxy):
        return as_node(copy, locals())
    dtype = require_tensor("input", input).dtype if dtype is None else dtype
    if not isinstance(dtype, torch.dtype):
        raise TypeError(f"dtype: expected a torch.dtype, got {dtype!r}")
    return elementwise.copy(input, str(dtype).removeprefix("torch."), as_tuple(order))


def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: complex = 1) -> Tensor:
    """As `torch.addcmul`."""
    if isinstance(input, Proxy) or isinstance(tensor1, Proxy) or isinstance(tensor2, Proxy):
        return as_node(addcmul, locals())
    tensors = {"input": input, "tensor1": tensor1, "tensor2": tensor2}
    return arithmetic.apply(_core.ADDCMUL, tensors, _number("value", value))


def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: complex = 1) -> Tensor:
    """As `torch.addcdiv`."""
    if isinstance(input, Proxy) or isinstance(tensor1, Proxy) or isinstance(tensor2, Proxy):
        return as_node(addcdiv, locals())
    tensors = {"input": input, "tensor1": tensor1, "tensor2": tensor2}
    return arithmetic.apply(_core.ADDCDIV, tensors, _number("value", value))


def masked_fill(input: Tensor, mask: Tensor, value: complex) -> Tensor:
    """As `torch.masked_fill`."""
    if isinstance(input, Proxy) or isinstance(mask, Proxy):
        return as_node(masked_fill, locals())
    dtype = common_type({"input": dtype_of("input", input)})
    number = complex(_number("value", value))
    if dtype_of("mask", mask) != "bool":
        raise TypeError(f"mask: expected bool, got {mask.dtype}")
    if number.imag and not input.is_complex():
        raise ValueError(f"value: {value} cannot be stored in input, of {dtype}")
    parameters = _core.MASKED_FILL, dtype, number.real, number.imag, False
    return arithmetic.operator(input, mask.view(torch.uint8), None, *parameters)


def sum(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The sum over one axis, several, or all."""
    if isinstance(input, Proxy):
        return as_node(sum, locals())
    return reduce.sum(input, axes(dim, require_tensor("input", input).dim(), "dim"), keepdim)


def norm(input: Tensor, p: float = 2, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """As `torch.linalg.vector_norm`."""
    if isinstance(input, Proxy):
        return as_node(norm, locals())
    return reduce.norm(input, axes(dim, require_tensor("input", input).dim(), "dim"), keepdim, p)


def vdot(input: Tensor, other: Tensor) -> Tensor:
    """The sum of conj(input) * other, as if both were flattened."""
    if isinstance(input, Proxy) or isinstance(other, Proxy):
        return as_node(vdot, locals())
    dtype = common_type({"input": dtype_of("input", input), "other": dtype_of("other", other)})
    if input.numel() != other.numel():
        raise ValueError(f"other: has {other.numel()} elements, but input has {input.numel()}")
    a, b = (one.to(getattr(torch, dtype)) for one in (input, other.reshape(input.shape)))
    return reduce.dot(a, b, axes(None, input.dim()), False, True)
