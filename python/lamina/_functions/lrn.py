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
    """input * (k + alpha * mean of input^2 over size channels) ^ -beta.

    input and the result are (n, c, h, w) or (n, c, length). The window slides, or with blocked, the
    channels are cut into blocks of size. An even window reaches further down the channels, or with
    extra_above further up, as in Torch7 and ONNX.

    Raises:
        ValueError: input has neither 3 nor 4 axes, size is under 1, or extra_above is set with
            blocked.
        TypeError: input is not of a real floating-point type.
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
    """The gradient of the input of `local_response_norm`, in its shape.

    Raises:
        ValueError: The two arrays differ in shape, or the forward function refuses the options.
        TypeError: An array is not of a real floating-point type, or the types differ.
    """
    inputs = {"grad_output": grad_output, "input": input}
    return run(lrn.backward, inputs, size, alpha, beta, k, blocked, extra_above)
