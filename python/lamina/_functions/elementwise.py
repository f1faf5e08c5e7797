"""Activations and copies. out may be the input."""

from numbers import Real
from typing import Any

from lamina._array import dtype_name, run, view, writable
from lamina._functions import ArrayLike, Out, Result
from lamina._passes import elementwise


def relu(input: ArrayLike, *, out: Out = None) -> Result:
    """0 where input is negative, and input elsewhere."""
    return run(elementwise.relu, {"input": input}, out=out)


def relu_backward(grad_output: ArrayLike, output: ArrayLike) -> Result:
    """The gradient of the input. output may be what relu returned or what it took."""
    return run(elementwise.relu_backward, {"grad_output": grad_output, "output": output})


def elu(input: ArrayLike, alpha: float = 1.0, *, out: Out = None) -> Result:
    """input where it is positive, and alpha * (exp(input) - 1) elsewhere."""
    return run(elementwise.elu, {"input": input}, alpha, out=out)


def elu_backward(
    grad_output: ArrayLike, input: ArrayLike, alpha: float = 1.0, *, from_output: bool = False
) -> Result:
    """The gradient of the input. With from_output, the second argument is what elu returned."""
    inputs = {"grad_output": grad_output, "input": input}
    return run(elementwise.elu_backward, inputs, alpha, from_output)


def tanh(input: ArrayLike, *, out: Out = None) -> Result:
    """The hyperbolic tangent of a real input."""
    return run(elementwise.tanh, {"input": input}, out=out)


def tanh_backward(grad_output: ArrayLike, output: ArrayLike) -> Result:
    """The gradient of the input, from what tanh returned."""
    return run(elementwise.tanh_backward, {"grad_output": grad_output, "output": output})


def copy(
    input: ArrayLike,
    dtype: Any = None,
    *,
    out: Out = None,
    alpha: float = 1,
    beta: float = 0,
) -> Result:
    """alpha * input, as a new array of dtype; or out = alpha * input + beta * out, broadcast."""
    for name, value in (("alpha", alpha), ("beta", beta)):
        if not isinstance(value, Real):
            raise TypeError(f"{name}: expected a real number, got {value!r}")
    if out is None:
        if beta != 0:
            raise ValueError("beta: scales out, which is not given")
        wanted = dtype_name(view(input, "input").dtype if dtype is None else dtype)
        return run(elementwise.copy, {"input": input}, wanted, alpha=alpha)
    if dtype is not None:
        raise ValueError("dtype: cannot be given with out, which has a type")
    writable(out, "out")
    run(elementwise.copy_into, {"input": input, "out": out}, alpha=alpha, beta=beta)
    return out
