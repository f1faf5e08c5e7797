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
    """Multiplies input (..., c) by the transpose of weight (k, c), and adds bias (k)."""
    epilogue = with_activation(epilogue, activation)
    return run_forward(fused_conv.linear, input, weight, bias, (), epilogue, Settings(allow_tf32))


def linear_backward_data(
    grad_output: ArrayLike, weight: ArrayLike, *, gate: Gate | None = None, allow_tf32: bool = False
) -> Result:
    """The gradient of the input."""
    gate = Gate() if gate is None else gate
    describe = fused_conv.linear_backward_data
    return run_backward_data(describe, grad_output, weight, (), gate, Settings(allow_tf32))


def linear_backward_filter(
    grad_output: ArrayLike, input: ArrayLike, *, allow_tf32: bool = False
) -> Result:
    """The gradient of the weight."""
    inputs = {"input": input, "grad_output": grad_output}
    return run(fused_conv.linear_backward_filter, inputs, settings=Settings(allow_tf32))
