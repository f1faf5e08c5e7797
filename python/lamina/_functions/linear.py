"""Linear layers over any leading axes, with their gradients."""

from lamina._array import run
from lamina._functions import ArrayLike, Result
from lamina._functions.epilogue import (
    Epilogue,
    Gate,
    run_backward_data,
    run_forward,
    with_activation,
)
from lamina._passes import fused_conv
from lamina._passes.call import Settings


def linear(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    activation: str | None = None,
    epilogue: Epilogue | None = None,
    allow_tf32: bool = False,
) -> Result:
    """Multiplies input (..., c) by the transpose of weight (k, c), and adds bias (k).

    The result is (..., k). The keywords are those of `conv2d`.

    Raises:
        ValueError: The last axis of input is not that of weight, or bias is not (k).
        TypeError: An array is not of a real floating-point type, or the types differ.
    """
    epilogue = with_activation(epilogue, activation)
    return run_forward(fused_conv.linear, input, weight, bias, (), epilogue, Settings(allow_tf32))


def linear_backward_data(
    grad_output: ArrayLike, weight: ArrayLike, *, gate: Gate | None = None, allow_tf32: bool = False
) -> Result:
    """The gradient (..., c) of the input, from grad_output (..., k) and weight (k, c).

    A `Gate` carries it on through the activation before this layer.

    Raises:
        ValueError: The last axis of grad_output is not the first of weight.
        TypeError: An array is not of a real floating-point type, or the types differ.
    """
    gate = Gate() if gate is None else gate
    describe = fused_conv.linear_backward_data
    return run_backward_data(describe, grad_output, weight, (), gate, Settings(allow_tf32))


def linear_backward_filter(
    grad_output: ArrayLike, input: ArrayLike, *, allow_tf32: bool = False
) -> Result:
    """The gradient (k, c) of the weight, from grad_output (..., k) and input (..., c).

    Raises:
        ValueError: The leading axes of the two differ.
        TypeError: An array is not of a real floating-point type, or the types differ.
    """
    inputs = {"input": input, "grad_output": grad_output}
    return run(fused_conv.linear_backward_filter, inputs, settings=Settings(allow_tf32))
