"""Copies and activations. A result takes the memory order of its input."""

from collections.abc import Sequence

import numpy as np

from lamina import _core
from lamina._passes.arguments import distinct_axes, require_number, require_real
from lamina._passes.call import Call
from lamina._passes.layout import REAL_OF, Layout

ACTIVATIONS = {"none": _core.COPY} | {
    name.lower(): code for name, code in _core.ACTIVATIONS.items()
}
USUAL_PARAMETERS = {"leaky_relu": 0.01, "elu": 1.0}  # of the activations that have one


def call(
    function: int,
    y: Layout,
    a: Layout | None = None,
    b: Layout | None = None,
    c: Layout | None = None,
    scalar: tuple[float, float] = (0, 0),
) -> Call:
    fields = {"function": function, "scalar": scalar}
    return Call(_core.elementwise, fields, dict(a=a, b=b, c=c, y=y), (y,))


def copy(input: Layout, dtype: str) -> Call:
    return call(_core.COPY, input.similar("output", dtype), input)


def copy_in_order(input: Layout, dtype: str, order: Sequence[int]) -> Call:
    """order lists the result's axes, from the outermost in memory. Empty keeps the input's."""
    if not order:
        return copy(input, dtype)
    if len(order) != input.rank:
        raise ValueError(f"order: expected {input.rank} axes, got {tuple(order)}")
    axes = distinct_axes("order", order, input.rank)
    return call(_core.COPY, Layout.packed("output", dtype, input.shape, axes), input)


def copy_into(input: Layout, out: Layout) -> Call:
    return call(_core.COPY, out, input)._replace(outputs=())


def value_of(layout: Layout, value: complex) -> complex:
    """A number that is to be stored in the array."""
    number = require_number("value", value)
    fits = not number.imag or layout.dtype in REAL_OF
    if fits and "int" in layout.dtype:
        limits = np.iinfo(layout.dtype)
        fits = (
            number == value and number.real.is_integer() and limits.min <= number.real <= limits.max
        )
    if not fits:
        raise ValueError(f"value: {value} cannot be stored in {layout.name}, of {layout.dtype}")
    return number


def fill(out: Layout, value: complex) -> Call:
    value = value_of(out, value)
    return call(_core.FILL, out, scalar=(value.real, value.imag))._replace(outputs=())


def _activation(function: int, input: Layout, alpha: float = 0) -> Call:
    input.require_floating()
    return call(function, input.similar("output"), input, scalar=(require_real("alpha", alpha), 0))


def _gradient(function: int, grad_output: Layout, saved: Layout, alpha: float = 0) -> Call:
    saved.require_floating()
    if grad_output.dtype != saved.dtype:
        raise TypeError(
            f"grad_output: expected {saved.dtype} like {saved.name}, got {grad_output.dtype}"
        )
    scalar = (require_real("alpha", alpha), 0)
    return call(function, saved.similar("grad_input"), grad_output, saved, scalar=scalar)


def named_activation(name: str | None, parameter: float | None) -> tuple[str, float]:
    """Fills in what a caller left out: no activation, or PyTorch's default parameter."""
    usual = USUAL_PARAMETERS.get(str(name), 0.0)
    return "none" if name is None else name, usual if parameter is None else parameter


def gelu_form(approximate: str) -> str:
    if approximate not in ("none", "tanh"):
        raise ValueError(f"approximate: expected 'none' or 'tanh', got {approximate!r}")
    return "gelu" if approximate == "none" else "gelu_tanh"


def activation_code(name: str) -> int:
    if not isinstance(name, str) or name not in ACTIVATIONS:
        raise ValueError(f"activation: expected one of {', '.join(ACTIVATIONS)}, got {name!r}")
    return ACTIVATIONS[name]


def activation(input: Layout, name: str, parameter: float) -> Call:
    return _activation(activation_code(name), input, parameter)


def activation_backward(grad_output: Layout, input: Layout, name: str, parameter: float) -> Call:
    return _gradient(_core.BACKWARD + activation_code(name), grad_output, input, parameter)


def in_place(input: Layout, function: int, alpha: float) -> Call:
    return _activation(function, input, alpha).into(input)


def relu(input: Layout) -> Call:
    return _activation(_core.RELU, input)


def relu_backward(grad_output: Layout, output: Layout) -> Call:
    return _gradient(_core.RELU_BACKWARD, grad_output, output)


def elu(input: Layout, alpha: float) -> Call:
    return _activation(_core.ELU, input, alpha)


def elu_backward(grad_output: Layout, saved: Layout, alpha: float, from_output: bool) -> Call:
    if from_output and require_real("alpha", alpha) < 0:
        raise ValueError(f"alpha: with {alpha}, the output does not tell the input's sign")
    function = _core.ELU_BACKWARD_FROM_OUTPUT if from_output else _core.ELU_BACKWARD
    return _gradient(function, grad_output, saved, alpha)


def tanh(input: Layout) -> Call:
    return _activation(_core.TANH, input)


def tanh_backward(grad_output: Layout, output: Layout) -> Call:
    return _gradient(_core.TANH_BACKWARD, grad_output, output)


def abs(input: Layout) -> Call:
    if input.dtype in REAL_OF:
        return call(_core.ABS, input.similar("output", REAL_OF[input.dtype]), input)
    return _activation(_core.ABS, input)


def abs_backward(grad_output: Layout, input: Layout) -> Call:
    return _gradient(_core.ABS_BACKWARD, grad_output, input)
