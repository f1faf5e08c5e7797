"""Local response normalisation across channels, of (n, c, h, w) or (n, c, length)."""

from typing import Any

from lamina import _core
from lamina._passes.arguments import require_integers
from lamina._passes.call import Call
from lamina._passes.layout import Layout


def _as_nchw(layout: Layout) -> Layout:
    if layout.rank not in (3, 4):
        raise ValueError(
            f"{layout.name}: expected the shape (n, c, h, w) or (n, c, length), got {layout.shape}"
        )
    return layout.as_nchw(layout.rank - 2)


def _fields(
    size: int, alpha: float, beta: float, k: float, blocked: bool, extra_above: bool
) -> dict[str, Any]:
    require_integers("size", [size], 1)
    if blocked and extra_above:
        raise ValueError("extra_above: cannot be set with blocked, whose windows do not slide")
    sliding = _core.LRN_EXTRA_ABOVE if extra_above else _core.LRN_EXTRA_BELOW
    window = _core.LRN_BLOCKED if blocked else sliding
    return {"size": size, "alpha": alpha, "beta": beta, "k": k, "window": window}


def forward(
    input: Layout,
    size: int,
    alpha: float,
    beta: float,
    k: float,
    blocked: bool = False,
    extra_above: bool = False,
) -> Call:
    y, fields = input.similar("output"), _fields(size, alpha, beta, k, blocked, extra_above)
    operands = dict(x=_as_nchw(input), y=_as_nchw(y), denominator=None)
    return Call(_core.lrn_forward, fields, operands, (y,))


def backward(
    grad_output: Layout,
    input: Layout,
    size: int,
    alpha: float,
    beta: float,
    k: float,
    blocked: bool = False,
    extra_above: bool = False,
) -> Call:
    dx, fields = input.similar("grad_input"), _fields(size, alpha, beta, k, blocked, extra_above)
    operands = dict(x=_as_nchw(input), denominator=None, dy=_as_nchw(grad_output), dx=_as_nchw(dx))
    return Call(_core.lrn_backward, fields, operands, (dx,))
