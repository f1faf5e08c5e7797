"""The negative log-likelihood loss and its gradient."""

import math

import numpy as np

from lamina._array import run, view
from lamina._functions import ArrayLike, Result
from lamina._passes import nll_loss as passes
from lamina._passes.arguments import require_shape
from lamina._passes.layout import Shape


def _divisor(target: ArrayLike, ignore_index: int, reduction: str) -> int:
    if reduction == "sum":
        return 1
    if reduction != "mean":
        raise ValueError(f"reduction: expected 'mean' or 'sum', got {reduction!r}")
    return int(np.count_nonzero(view(target, "target").numpy() != ignore_index))


def nll_loss(
    input: ArrayLike, target: ArrayLike, *, ignore_index: int = -100, reduction: str = "mean"
) -> Result:
    """The mean or sum of -input[i, target[i]]. A target that is no class makes it NaN.

    input is (n, classes) and target is (n). The result has no axes. A target of ignore_index does
    not count.

    Raises:
        ValueError: The shapes do not agree, or reduction is neither "mean" nor "sum".
        TypeError: target is not of an integer type, or input of a real floating-point one.
    """
    divisor = _divisor(target, ignore_index, reduction)
    alpha = 1 / divisor if divisor else math.nan
    return run(passes.forward, {"input": input, "target": target}, ignore_index, alpha=alpha)


def nll_loss_backward(
    grad_output: ArrayLike,
    target: ArrayLike,
    input_shape: Shape,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Result:
    """The gradient of the input of `nll_loss`, of input_shape (n, classes).

    grad_output has one element, and gives the result its type.

    Raises:
        ValueError: target is not (n), or reduction is neither "mean" nor "sum".
        TypeError: target is not of an integer type, or grad_output of a floating-point one.
    """
    alpha = 1 / max(_divisor(target, ignore_index, reduction), 1)
    inputs = {"grad_output": grad_output, "target": target}
    shape = require_shape("input_shape", input_shape)
    return run(passes.backward, inputs, shape, ignore_index, alpha=alpha)
