"""Sums over axes."""

from collections.abc import Sequence

from lamina import _core
from lamina._passes.arguments import require_integers
from lamina._passes.call import Call
from lamina._passes.layout import Layout


def sum(input: Layout, axis: Sequence[int], keepdims: bool) -> Call:
    require_integers("axis", axis, -input.rank, input.rank - 1)
    summed = sorted({one % input.rank for one in axis})
    if len(summed) != len(axis):
        raise ValueError(f"axis: {tuple(axis)} names an axis twice")
    kept = [size for one, size in enumerate(input.shape) if one not in summed]
    result = y = Layout.packed("output", input.dtype, kept)
    for one in summed:
        y = y.with_axis(one)
    if keepdims:
        result = Layout.packed("output", input.dtype, y.shape)
    return Call(_core.reduce, {}, dict(x=input, y=y), (result,))
