"""Element-wise functions of real and complex arrays, with NumPy's broadcasting and promotion.

out must have the result's shape and type, and may be one of the operands.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from lamina import _core
from lamina._array import as_mask, as_type, layout_of, run, writable
from lamina._functions import ArrayLike, Out, Result
from lamina._passes import arithmetic, elementwise
from lamina._passes.arguments import is_number, require_number
from lamina._passes.layout import DTYPES, REAL_OF

Operand: TypeAlias = ArrayLike | complex

_OF_ONE = """

The result has the shape of input.

Raises:
    ValueError: out has another shape than input.
    TypeError: input is neither floating-point nor complex.
"""
_OF_TWO = """

One of the two may be a number. The result has the shape that they broadcast to.

Raises:
    ValueError: The shapes do not broadcast.
    TypeError: An array is neither floating-point nor complex, or is complex where it must be real.
"""


def _apply(
    function: int, arrays: dict[str, Any], out: Out, scalar: Any = 0, scalar_first: bool = False
) -> Result:
    dtypes = {name: layout_of(value, name).dtype for name, value in arrays.items()}
    # A NumPy scalar has a precision of its own, and a Python number takes the arrays'.
    if isinstance(scalar, np.inexact) and scalar.dtype.name in DTYPES:
        dtypes["scalar"] = scalar.dtype.name
    is_complex = isinstance(scalar, (complex, np.complexfloating))
    common, result = arithmetic.types(function, dtypes, is_complex)
    operands = {
        name: as_type(value, name, arithmetic.operand_type(dtypes[name], common))
        for name, value in arrays.items()
    }
    absent = dict.fromkeys(["second", "third"][len(operands) - 1 :])
    value = require_number("value", scalar)
    parameters = function, result, value.real, value.imag, scalar_first
    return run(arithmetic.apply, operands | absent, *parameters, out=out, optional=absent)


def _unary(function: int, name: str, doc: str) -> Callable[..., Result]:
    def apply(input: ArrayLike, *, out: Out = None) -> Result:
        return _apply(function, {"input": input}, out)

    apply.__name__, apply.__qualname__, apply.__doc__ = name, name, doc + _OF_ONE
    return apply


def _binary(function: int, name: str, doc: str) -> Callable[..., Result]:
    def apply(input: Operand, other: Operand, *, out: Out = None) -> Result:
        arithmetic.check_numbers(function, input, other)
        # Two numbers make no array, unless one of them is NumPy's.
        if is_number(input) and not (isinstance(input, np.generic) and is_number(other)):
            return _apply(function, {"other": other}, out, input, scalar_first=True)
        if is_number(other):
            return _apply(function, {"input": input}, out, other)
        return _apply(function, {"input": input, "other": other}, out)

    apply.__name__, apply.__qualname__, apply.__doc__ = name, name, doc + _OF_TWO
    return apply


abs_squared = _unary(_core.ABS_SQUARED, "abs_squared", "The square of the modulus.")
angle = _unary(_core.ANGLE, "angle", "The argument, from -pi to pi.")
real = _unary(_core.REAL, "real", "A copy of the real part.")
imag = _unary(_core.IMAG, "imag", "A copy of the imaginary part.")
conj = _unary(_core.CONJ, "conj", "The complex conjugate.")
sign = _unary(_core.SIGN, "sign", "input / abs(input), and 0 for 0.")

add = _binary(_core.ADD, "add", "input + other.")
subtract = _binary(_core.SUBTRACT, "subtract", "input - other.")
multiply = _binary(_core.MULTIPLY, "multiply", "input * other.")
divide = _binary(_core.DIVIDE, "divide", "input / other.")
power = _binary(_core.POWER, "power", "The principal value of `input ** other`.")
polar = _binary(_core.POLAR, "polar", "input * exp(i * other), of a real modulus and angle.")
with_real = _binary(_core.WITH_REAL, "with_real", "input, with other for its real part.")
with_imag = _binary(_core.WITH_IMAG, "with_imag", "input, with other for its imaginary part.")


def abs(input: ArrayLike, *, out: Out = None) -> Result:
    """The absolute value, or the modulus.

    The result is real, and has the shape of input.

    Raises:
        ValueError: out has another shape than input.
        TypeError: input is neither floating-point nor complex.
    """
    return run(elementwise.abs, {"input": input}, out=out)


def abs_backward(grad_output: ArrayLike, input: ArrayLike) -> Result:
    """The gradient of the input, in its shape: grad_output * sign(input).

    Raises:
        ValueError: The shapes do not broadcast.
        TypeError: An array is neither floating-point nor complex.
    """
    if layout_of(input, "input").dtype not in REAL_OF:
        return run(elementwise.abs_backward, {"grad_output": grad_output, "input": input})
    direction = sign(input)
    grad_output = as_type(grad_output, "grad_output", REAL_OF[layout_of(direction, "input").dtype])
    return _apply(_core.MULTIPLY, {"input": direction, "grad_output": grad_output}, direction)


def add_scaled(
    input: ArrayLike, other: ArrayLike, *, value: complex = 1, out: Out = None
) -> Result:
    """input + value * other, in the shape that the arrays broadcast to.

    Raises:
        ValueError: The shapes do not broadcast.
        TypeError: An array is neither floating-point nor complex, or value is not a number.
    """
    return _apply(_core.ADD_SCALED, {"input": input, "other": other}, out, value)


def addcmul(
    input: ArrayLike, tensor1: ArrayLike, tensor2: ArrayLike, *, value: complex = 1, out: Out = None
) -> Result:
    """input + value * tensor1 * tensor2, in the shape that the arrays broadcast to.

    Raises:
        ValueError: The shapes do not broadcast.
        TypeError: An array is neither floating-point nor complex, or value is not a number.
    """
    return _apply(_core.ADDCMUL, dict(input=input, tensor1=tensor1, tensor2=tensor2), out, value)


def addcdiv(
    input: ArrayLike, tensor1: ArrayLike, tensor2: ArrayLike, *, value: complex = 1, out: Out = None
) -> Result:
    """input + value * tensor1 / tensor2, in the shape that the arrays broadcast to.

    Raises:
        ValueError: The shapes do not broadcast.
        TypeError: An array is neither floating-point nor complex, or value is not a number.
    """
    return _apply(_core.ADDCDIV, dict(input=input, tensor1=tensor1, tensor2=tensor2), out, value)


def masked_fill(input: ArrayLike, mask: ArrayLike, value: complex, *, out: Out = None) -> Result:
    """value where mask, which is boolean or real, is not 0, and input elsewhere.

    The result has the shape that input and mask broadcast to.

    Raises:
        ValueError: The shapes do not broadcast, or value is complex and input is not.
        TypeError: input is neither floating-point nor complex, or value is not a number.
    """
    layout = layout_of(input, "input")
    dtype = arithmetic.common_type({"input": layout.dtype})
    value = elementwise.value_of(layout, value)
    inputs = {"input": input, "mask": as_mask(mask, "mask"), "third": None}
    parameters = _core.MASKED_FILL, dtype, value.real, value.imag, False
    return run(arithmetic.apply, inputs, *parameters, out=out, optional=("third",))


def fill(out: ArrayLike, value: complex) -> Result:
    """Sets every element of out, which may have any shape, and returns it.

    Raises:
        ValueError: out is read-only, or value cannot be stored in its type.
        TypeError: value is not a number.
    """
    run(elementwise.fill, {"out": writable(out, "out")}, value)
    return out
