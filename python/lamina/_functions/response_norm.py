"""Response and contrast normalisation within each channel, and their gradients."""

from dataclasses import dataclass

from lamina._array import layout_of, run
from lamina._functions import ArrayLike, Result
from lamina._functions.arithmetic import subtract
from lamina._passes import pool
from lamina._passes import response_norm as passes


@dataclass(frozen=True)
class _Norm:
    """Its bound methods are the public functions."""

    contrast: bool

    def forward(
        self, input: ArrayLike, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
    ) -> Result:
        """input * (k + alpha / size^2 * sum of v^2 over size x size pixels) ^ -beta.

        v is input, or for contrast_norm, input less its mean over the same window. input and the
        result are (n, c, h, w) or (c, h, w).

        Raises:
            ValueError: input has neither 3 nor 4 axes, or size is under 1.
            TypeError: input is not of a real floating-point type.
        """
        return run(passes.forward, {"input": input}, size, alpha, beta, k, self.contrast)

    def backward(
        self,
        grad_output: ArrayLike,
        input: ArrayLike,
        size: int,
        alpha: float = 1e-4,
        beta: float = 0.75,
        k: float = 1.0,
    ) -> Result:
        """The gradient of the input of `response_norm`, in its shape.

        Raises:
            ValueError: The two arrays differ in shape, or the forward function refuses the options.
            TypeError: An array is not of a real floating-point type, or the types differ.
        """
        inputs = {"grad_output": grad_output, "input": input}
        return run(passes.backward, inputs, size, alpha, beta, k, self.contrast)


response_norm = _Norm(contrast=False).forward
response_norm_backward = _Norm(contrast=False).backward
contrast_norm = _Norm(contrast=True).forward


def contrast_norm_backward(
    grad_output: ArrayLike,
    input: ArrayLike,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    *,
    constant_mean: bool = False,
) -> Result:
    """The gradient of the input of `contrast_norm`, in its shape.

    With constant_mean, no gradient passes through the means, as in cuda-convnet2.

    Raises:
        ValueError: The two arrays differ in shape, or the forward function refuses the options.
        TypeError: An array is not of a real floating-point type, or the types differ.
    """
    options = size, alpha, beta, k
    if not constant_mean:
        return _Norm(contrast=True).backward(grad_output, input, *options)
    window = passes.mean_window(layout_of(input, "input"), size)
    given = {"differences": subtract(input, run(pool.average, {"input": input}, *window))}
    given["output"], given["denominator"] = run(
        passes.forward_given, {"input": input, **given}, *options
    )
    return run(passes.backward_from_output, {"grad_output": grad_output, **given}, *options)
