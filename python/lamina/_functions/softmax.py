"""Softmax, log-softmax and their gradients. out may be the input."""

from lamina._array import run
from lamina._functions import ArrayLike, Out, Result
from lamina._passes import softmax as passes


def softmax(input: ArrayLike, dim: int = -1, *, out: Out = None) -> Result:
    """exp(input), scaled to sum to 1 along dim.

    The result has the shape and the type of input.

    Raises:
        ValueError: dim is out of range, or out has another shape.
        TypeError: input is not of a real floating-point type.
    """
    return run(passes.forward, {"input": input}, dim, False, out=out)


def log_softmax(input: ArrayLike, dim: int = -1, *, out: Out = None) -> Result:
    """The logarithm of softmax, without its loss of precision.

    The result has the shape and the type of input.

    Raises:
        ValueError: dim is out of range, or out has another shape.
        TypeError: input is not of a real floating-point type.
    """
    return run(passes.forward, {"input": input}, dim, True, out=out)


def softmax_backward(grad_output: ArrayLike, output: ArrayLike, dim: int = -1) -> Result:
    """The gradient of the input, in its shape, from what `softmax` returned.

    Raises:
        ValueError: The two arrays differ in shape, or dim is out of range.
        TypeError: An array is not of a real floating-point type, or the types differ.
    """
    return run(passes.backward, {"grad_output": grad_output, "output": output}, dim, False)


def log_softmax_backward(grad_output: ArrayLike, output: ArrayLike, dim: int = -1) -> Result:
    """The gradient of the input, in its shape, from what `log_softmax` returned.

    Raises:
        ValueError: The two arrays differ in shape, or dim is out of range.
        TypeError: An array is not of a real floating-point type, or the types differ.
    """
    return run(passes.backward, {"grad_output": grad_output, "output": output}, dim, True)
