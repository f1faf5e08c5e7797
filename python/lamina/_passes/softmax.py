"""Softmax and log-softmax along one axis."""

from typing import Any

from lamina import _core
from lamina._passes.arguments import require_integers
from lamina._passes.call import Call
from lamina._passes.layout import Layout


def _fields(model: Layout, dim: int, log: bool) -> dict[str, Any]:
    rank = max(model.rank, 1)
    require_integers("dim", [dim], -rank, rank - 1)
    return {"axis": dim, "log": int(log)}


def _operands(**layouts: Layout) -> dict[str, Layout | None]:
    return {name: one if one.rank else one.with_axis(0) for name, one in layouts.items()}


def forward(input: Layout, dim: int, log: bool, row_major: bool = False) -> Call:
    y = input.images("output", input.shape, input.channels_last and not row_major)
    return Call(_core.softmax_forward, _fields(input, dim, log), _operands(x=input, y=y), (y,))


def backward(
    grad_output: Layout, output: Layout, dim: int, log: bool, channels_last: bool = False
) -> Call:
    dx = output.images("grad_input", output.shape, channels_last or output.channels_last)
    operands = _operands(y=output, dy=grad_output, dx=dx)
    return Call(_core.softmax_backward, _fields(output, dim, log), operands, (dx,))
