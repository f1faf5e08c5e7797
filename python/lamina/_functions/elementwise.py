"""Activations and copies. out may be the input."""

from numbers import Real
from typing import Any

from lamina._array import dtype_name, run, view, writable
from lamina._functions import ArrayLike, Out, Result
from lamina._passes import elementwise
from lamina._passes.arguments import require_real


def relu(input: ArrayLike, *, out: Out = None) -> Result:
    """0 where input is negative, and input elsewhere.

    The result has the shape and the type of input.

    Raises:
        ValueError: out has another shape than input.
        TypeError: input is not of a real floating-point type.
    """
    return run(elementwise.relu, {"input": input}, out=out)


def relu_backward(grad_output: ArrayLike, output: ArrayLike) -> Result:
    """The gradient of the input of `relu`, in its shape.

    output may be what relu returned or what it took.

    Raises:
        ValueError: grad_output does not broadcast to the shape of output.
        TypeError: An array is not of a real floating-point type, or the types differ.
    """
    return run(elementwise.relu_backward, {"grad_output": grad_output, "output": output})


def elu(input: ArrayLike, alpha: float = 1.0, *, out: Out = None) -> Result:
    """input where it is positive, and alpha * (exp(input) - 1) elsewhere.

    The result has the shape and the type of input.

    Raises:
        ValueError: out has another shape than input.
        TypeError: input is not of a real floating-point type.
    """
    return run(elementwise.elu, {"input": input}, alpha, out=out)


def elu_backward(
    grad_output: ArrayLike, input: ArrayLike, alpha: float = 1.0, *, from_output: bool = False
) -> Result:
    """The gradient of the input of `elu`, in its shape.

    With from_output, the second argument is what elu returned.

    Raises:
        ValueError: grad_output does not broadcast to the shape of input, or alpha is negative with
            from_output.
        TypeError: An array is not of a real floating-point type, or the types differ.
    """
    inputs = {"grad_output": grad_output, "input": input}
    return run(elementwise.elu_backward, inputs, alpha, from_output)


def tanh(input: ArrayLike, *, out: Out = None) -> Result:
    """The hyperbolic tangent of a real input.

    The result has the shape and the type of input.

    Raises:
        ValueError: out has another shape than input.
        TypeError: input is not of a real floating-point type.
    """
    return run(elementwise.tanh, {"input": input}, out=out)


def tanh_backward(grad_output: ArrayLike, output: ArrayLike) -> Result:
    """The gradient of the input of `tanh`, in its shape, from what tanh returned.

    Raises:
        ValueError: grad_output does not broadcast to the shape of output.
        TypeError: An array is not of a real floating-point type, or the types differ.
    """
    return run(elementwise.tanh_backward, {"grad_output": grad_output, "output": output})


def _activate(input: ArrayLike, out: Out, name: str, parameter: float = 0) -> Result:
    return run(elementwise.activation, {"input": input}, name, parameter, out=out)


def _differentiate(
    grad_output: ArrayLike, input: ArrayLike, name: str, parameter: float = 0
) -> Result:
    inputs = {"grad_output": grad_output, "input": input}
    return run(elementwise.activation_backward, inputs, name, parameter)


def silu(input: ArrayLike, *, out: Out = None) -> Result:
    """input * sigmoid(input).

    The result has the shape and the type of input.

    Raises:
        ValueError: out has another shape than input.
        TypeError: input is not of a real floating-point type.
    """
    return _activate(input, out, "silu")


def silu_backward(grad_output: ArrayLike, input: ArrayLike) -> Result:
    """The gradient of the input of `silu`, in its shape.

    Raises:
        ValueError: grad_output does not broadcast to the shape of input.
        TypeError: An array is not of a real floating-point type, or the types differ.
    """
    return _differentiate(grad_output, input, "silu")


def gelu(input: ArrayLike, approximate: str = "none", *, out: Out = None) -> Result:
    """input times the normal distribution function of it, or with "tanh" an estimate of that.

    The result has the shape and the type of input.

    Raises:
        ValueError: approximate is neither "none" nor "tanh", or out has another shape.
        TypeError: input is not of a real floating-point type.
    """
    return _activate(input, out, elementwise.gelu_form(approximate))


def gelu_backward(grad_output: ArrayLike, input: ArrayLike, approximate: str = "none") -> Result:
    """The gradient of the input of `gelu`, in its shape.

    Raises:
        ValueError: grad_output does not broadcast to the shape of input.
        TypeError: An array is not of a real floating-point type, or the types differ.
    """
    return _differentiate(grad_output, input, elementwise.gelu_form(approximate))


def sigmoid(input: ArrayLike, *, out: Out = None) -> Result:
    """1 / (1 + exp(-input)).

    The result has the shape and the type of input.

    Raises:
        ValueError: out has another shape than input.
        TypeError: input is not of a real floating-point type.
    """
    return _activate(input, out, "sigmoid")


def sigmoid_backward(grad_output: ArrayLike, input: ArrayLike) -> Result:
    """The gradient of the input of `sigmoid`, in its shape.

    Raises:
        ValueError: grad_output does not broadcast to the shape of input.
        TypeError: An array is not of a real floating-point type, or the types differ.
    """
    return _differentiate(grad_output, input, "sigmoid")


def leaky_relu(input: ArrayLike, negative_slope: float = 0.01, *, out: Out = None) -> Result:
    """input where it is positive, and negative_slope * input elsewhere.

    The result has the shape and the type of input.

    Raises:
        ValueError: out has another shape than input.
        TypeError: input is not of a real floating-point type.
    """
    return _activate(input, out, "leaky_relu", require_real("negative_slope", negative_slope))


def leaky_relu_backward(
    grad_output: ArrayLike, input: ArrayLike, negative_slope: float = 0.01
) -> Result:
    """The gradient of the input of `leaky_relu`, in its shape.

    Raises:
        ValueError: grad_output does not broadcast to the shape of input.
        TypeError: An array is not of a real floating-point type, or the types differ.
    """
    return _differentiate(
        grad_output, input, "leaky_relu", require_real("negative_slope", negative_slope)
    )


def relu6(input: ArrayLike, *, out: Out = None) -> Result:
    """input, clamped to the range from 0 to 6.

    The result has the shape and the type of input.

    Raises:
        ValueError: out has another shape than input.
        TypeError: input is not of a real floating-point type.
    """
    return _activate(input, out, "relu6")


def relu6_backward(grad_output: ArrayLike, input: ArrayLike) -> Result:
    """The gradient of the input of `relu6`, in its shape.

    Raises:
        ValueError: grad_output does not broadcast to the shape of input.
        TypeError: An array is not of a real floating-point type, or the types differ.
    """
    return _differentiate(grad_output, input, "relu6")


def hardswish(input: ArrayLike, *, out: Out = None) -> Result:
    """input * relu6(input + 3) / 6.

    The result has the shape and the type of input.

    Raises:
        ValueError: out has another shape than input.
        TypeError: input is not of a real floating-point type.
    """
    return _activate(input, out, "hardswish")


def hardswish_backward(grad_output: ArrayLike, input: ArrayLike) -> Result:
    """The gradient of the input of `hardswish`, in its shape.

    Raises:
        ValueError: grad_output does not broadcast to the shape of input.
        TypeError: An array is not of a real floating-point type, or the types differ.
    """
    return _differentiate(grad_output, input, "hardswish")


def hardsigmoid(input: ArrayLike, *, out: Out = None) -> Result:
    """relu6(input + 3) / 6.

    The result has the shape and the type of input.

    Raises:
        ValueError: out has another shape than input.
        TypeError: input is not of a real floating-point type.
    """
    return _activate(input, out, "hardsigmoid")


def hardsigmoid_backward(grad_output: ArrayLike, input: ArrayLike) -> Result:
    """The gradient of the input of `hardsigmoid`, in its shape.

    Raises:
        ValueError: grad_output does not broadcast to the shape of input.
        TypeError: An array is not of a real floating-point type, or the types differ.
    """
    return _differentiate(grad_output, input, "hardsigmoid")


def copy(
    input: ArrayLike,
    dtype: Any = None,
    *,
    out: Out = None,
    alpha: float = 1,
    beta: float = 0,
) -> Result:
    """alpha * input, as a new array of the same shape and of dtype.

    With out, it writes alpha * input + beta * out there, and input is broadcast to the shape of
    out.

    Raises:
        ValueError: input does not broadcast to out, dtype is given with out, or beta without it.
        TypeError: A complex input would be copied to a real type.
    """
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
