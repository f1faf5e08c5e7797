"""Softmax, log-softmax and their gradients. out may be the input."""

from lamina._array import run
from lamina._functions import ArrayLike, Out, Result
from lamina._passes import softmax as passes


def softmax(input: ArrayLike, dim: int = -1, *, out: Out = None) -> Result:
    """exp(input), scaled to sum to 1 along dim."""
    return run(passes.forward, {"input": input}, dim, False, out=out)


def log_softmax(input: ArrayLike, dim: int = -1, *, out: Out = None) -> Result:
    """The logarithm of softmax, without its loss of precision."""
    return run(passes.forward, {"input": input}, dim, True, out=out)


def softmax_backward(grad_output: ArrayLike, output: ArrayLike, dim: int = -1) -> Result:
    """The gradient of the input, from what softmax returned."""
    return run(passes.backward, {"grad_output": grad_output, "output": output}, dim, False)


def log_softmax_backward(grad_output: ArrayLike, output: ArrayLike, dim: int = -1) -> Result:
    """The gradient of the input, from what log_softmax returned."""
    return run(passes.backward, {"grad_output": grad_output, "output": output}, dim, True)
