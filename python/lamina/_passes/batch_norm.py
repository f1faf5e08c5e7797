"""Batch normalisation of (n, c, ...)."""

import math
from typing import Any

from lamina import _core
from lamina._passes.arguments import require_real
from lamina._passes.call import Call
from lamina._passes.layout import Layout


def _per_channel(input: Layout, name: str, like: Layout | None = None) -> Layout:
    if input.rank < 2:
        raise ValueError(f"{input.name}: expected the shape (n, c, ...), got {input.shape}")
    wide = "float64" if input.dtype == "float64" else "float32"
    return Layout.packed(name, like.dtype if like else wide, input.shape[1:2])


def _fields(training: bool, eps: float) -> dict[str, Any]:
    if not (require_real("eps", eps) > 0 if training else require_real("eps", eps) >= 0):
        raise ValueError(f"eps: must be {'above' if training else 'at least'} 0, got {eps}")
    if not eps < math.inf:
        raise ValueError(f"eps: must be finite, got {eps}")
    return {"training": int(training), "eps": eps}


def training(
    input: Layout,
    weight: Layout | None,
    bias: Layout | None,
    running_mean: Layout | None,
    running_var: Layout | None,
    momentum: float,
    eps: float,
) -> Call:
    """Updates the running statistics. The batch's own are the second and third results."""
    y = input.similar("output")
    mean, inverse_std = _per_channel(input, "mean"), _per_channel(input, "inverse_std")
    if input.shape[0] * math.prod(input.shape[2:]) == 1:
        raise ValueError(
            f"{input.name}: training needs more than 1 value per channel, got {input.shape}"
        )
    if (running_mean is None) != (running_var is None):
        absent = "running_var" if running_mean else "running_mean"
        raise ValueError(f"{absent}: is None, but the other running statistic is not")
    operands = dict(x=input, scale=weight, bias=bias)
    operands |= dict(running_mean=running_mean, running_variance=running_var)
    operands |= dict(y=y, saved_mean=mean, saved_inverse_std=inverse_std)
    fields = _fields(True, eps) | {"momentum": momentum}
    return Call(_core.batch_norm_forward, fields, operands, (y, mean, inverse_std))


def inference(
    input: Layout,
    weight: Layout | None,
    bias: Layout | None,
    running_mean: Layout,
    running_var: Layout,
    eps: float,
) -> Call:
    y = input.similar("output")
    operands = dict(x=input, scale=weight, bias=bias)
    operands |= dict(running_mean=running_mean, running_variance=running_var)
    operands |= dict(y=y, saved_mean=None, saved_inverse_std=None)
    return Call(_core.batch_norm_forward, _fields(False, eps), operands, (y,))


def backward(
    grad_output: Layout,
    input: Layout,
    weight: Layout | None,
    mean: Layout | None,
    spread: Layout | None,
    training: bool,
    eps: float,
    for_input: bool,
    for_parameters: bool,
) -> Call:
    """spread is the batch's inverse standard deviation, or in inference the running variance."""
    dx = input.similar("grad_input")
    dw, db = (_per_channel(input, name, weight) for name in ("grad_weight", "grad_bias"))
    results = {"dx": (dx, for_input), "dscale": (dw, for_parameters), "dbias": (db, for_parameters)}
    operands = dict(x=input, scale=weight, mean=mean, spread=spread, dy=grad_output)
    operands |= {name: one if wanted else None for name, (one, wanted) in results.items()}
    outputs = tuple(one if wanted else one.unwanted() for one, wanted in results.values())
    return Call(_core.batch_norm_backward, _fields(training, eps), operands, outputs)
