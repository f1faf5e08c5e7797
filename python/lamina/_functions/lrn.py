"""Local response normalisation across channels, and its gradient."""

from lamina._array import run
from lamina._functions import ArrayLike, Result
from lamina._passes import lrn


def local_response_norm(
    input: ArrayLike,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    *,
    blocked: bool = False,
    extra_above: bool = False,
) -> Result:
    """input * (k + alpha * mean of input^2 over size channels) ^ -beta, for 3 or 4 axes.

    The window slides, or with blocked, the channels are cut into blocks of size. An even window
    reaches further down the channels, or with extra_above further up, as in Torch7 and ONNX.
    """
    return run(lrn.forward, {"input": input}, size, alpha, beta, k, blocked, extra_above)


def local_response_norm_backward(
    grad_output: ArrayLike,
    input: ArrayLike,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    *,
    blocked: bool = False,
    extra_above: bool = False,
) -> Result:
    """The gradient of local_response_norm's input."""
    inputs = {"grad_output": grad_output, "input": input}
    return run(lrn.backward, inputs, size, alpha, beta, k, blocked, extra_above)
