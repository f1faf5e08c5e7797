"""Batch, instance, group, layer and RMS normalisation, with a residual and an activation.

The first three kinds take (n, c, ...), and the others work on the last `axes` axes. `groups` is for
group norm alone. A result that a call does not make is empty. norm.h says what each tensor is.
"""

import math
from typing import Any

from lamina import _core
from lamina._passes.arguments import as_tuple, require_integers, require_real
from lamina._passes.call import Call
from lamina._passes.elementwise import activation_code
from lamina._passes.layout import Layout, Shape, axis_order

KINDS = {
    "batch": _core.BATCH_NORM,
    "instance": _core.INSTANCE_NORM,
    "group": _core.GROUP_NORM,
    "layer": _core.LAYER_NORM,
    "rms": _core.RMS_NORM,
}
BY_ROWS = ("layer", "rms")


def last_axes(shape: Shape, normalized_shape: int | Shape) -> int:
    wanted = as_tuple(normalized_shape)
    if not wanted or tuple(shape[-len(wanted) :]) != wanted:
        raise ValueError(
            f"normalized_shape: {wanted} is not the end of input's shape, {tuple(shape)}"
        )
    return len(wanted)


def rms_eps(dtype: object, eps: float | None) -> float:
    """By default, as in PyTorch, the precision of the arithmetic."""
    return math.ldexp(1, -52 if dtype == "float64" else -23) if eps is None else eps


def _fields(
    kind: str, groups: int, axes: int, training: bool, eps: float, activation: str, parameter: float
) -> dict[str, Any]:
    if require_real("eps", eps) < 0:
        raise ValueError(f"eps: must be at least 0, got {eps}")
    if not eps < math.inf:
        raise ValueError(f"eps: must be finite, got {eps}")
    return {
        "kind": KINDS[kind],
        "groups": groups,
        "axes": axes,
        "training": int(training),
        "eps": eps,
        "activation": activation_code(activation),
        "activation_parameter": require_real("activation_parameter", parameter),
    }


def _shapes(
    input: Layout, kind: str, groups: int, axes: int
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Those of the weight and of the statistics."""
    input.require_floating()
    if kind not in KINDS:
        raise ValueError(f"kind: expected one of {', '.join(KINDS)}, got {kind!r}")
    if kind in BY_ROWS:
        require_integers("axes", [axes], 1, input.rank)
        return input.shape[-axes:], input.shape[:-axes]
    if input.rank < 2:
        raise ValueError(f"{input.name}: expected the shape (n, c, ...), got {input.shape}")
    n, c = input.shape[:2]
    if kind == "group":
        require_integers("num_groups", [groups], 1)
        if c % groups != 0:
            raise ValueError(f"num_groups: {groups} does not divide the {c} channels")
    return (c,), (c,) if kind == "batch" else (n, groups if kind == "group" else c)


def _call(
    planner: Any,
    fields: dict[str, Any],
    inputs: dict[str, Layout | None],
    results: dict[str, tuple[Layout, bool]],
) -> Call:
    """results holds each output, and whether it is wanted."""
    operands = inputs | {name: one if wanted else None for name, (one, wanted) in results.items()}
    outputs = tuple(one if wanted else one.unwanted() for one, wanted in results.values())
    return Call(planner, fields, operands, outputs)


def forward(
    input: Layout,
    weight: Layout | None,
    bias: Layout | None,
    residual: Layout | None,
    moments: Layout | None,
    running_mean: Layout | None,
    running_var: Layout | None,
    kind: str,
    groups: int,
    axes: int,
    training: bool,
    momentum: float,
    eps: float,
    activation: str,
    parameter: float,
    dtype: str,
    with_mask: bool,
) -> Call:
    """Gives the output, mean, inverse_std and mask. An empty dtype is the input's.

    Training updates the running statistics.
    """
    _, shape = _shapes(input, kind, groups, axes)
    if training and kind in ("batch", "instance"):
        values = math.prod(input.shape[2:]) * (input.shape[0] if kind == "batch" else 1)
        if values == 1:
            raise ValueError(
                f"{input.name}: training needs more than 1 value per channel, got {input.shape}"
            )
    if (running_mean is None) != (running_var is None):
        absent = "running_var" if running_mean else "running_mean"
        raise ValueError(f"{absent}: is None, but the other running statistic is not")

    mean, inverse_std = (
        Layout.packed(name, input.accumulator, shape) for name in ("mean", "inverse_std")
    )
    mask = Layout.packed("mask", "uint8", (0,))
    if with_mask:
        eighth = tuple(size // 8 if axis == 1 else size for axis, size in enumerate(input.shape))
        mask = Layout.packed("mask", "uint8", eighth, axis_order(input.shape, input.strides))
    fields = _fields(kind, groups, axes, training, eps, activation, parameter)
    inputs = dict(x=input, scale=weight, bias=bias, residual=residual, moments=moments)
    inputs |= dict(running_mean=running_mean, running_variance=running_var)
    results = {
        "y": (input.similar("output", dtype), True),
        "saved_mean": (mean, training and kind != "rms"),
        "saved_inverse_std": (inverse_std, training),
        "mask": (mask, with_mask),
    }
    return _call(_core.norm_forward, fields | {"momentum": momentum}, inputs, results)


def backward(
    grad_output: Layout,
    input: Layout,
    weight: Layout | None,
    bias: Layout | None,
    mean: Layout | None,
    spread: Layout | None,
    residual: Layout | None,
    output: Layout | None,
    mask: Layout | None,
    sums: Layout | None,
    kind: str,
    groups: int,
    axes: int,
    training: bool,
    eps: float,
    activation: str,
    parameter: float,
    for_input: bool,
    for_parameters: bool,
    for_residual: bool,
) -> Call:
    """Gives the gradients of the input, the weight, the bias and the residual.

    spread is forward's inverse_std, or outside training the running variance.
    """
    shape, _ = _shapes(input, kind, groups, axes)
    model = weight or bias
    dtype = model.dtype if model else input.accumulator
    fields = _fields(kind, groups, axes, training, eps, activation, parameter)
    inputs = dict(x=input, scale=weight, bias=bias, mean=mean, spread=spread, residual=residual)
    inputs |= dict(y=output, mask=mask, sums=sums, dy=grad_output)
    results = {
        "dx": (input.similar("grad_input"), for_input),
        "dscale": (Layout.packed("grad_weight", dtype, shape), for_parameters),
        "dbias": (Layout.packed("grad_bias", dtype, shape), for_parameters),
        "dresidual": (input.similar("grad_residual", grad_output.dtype), for_residual),
    }
    return _call(_core.norm_backward, fields, inputs, results)
