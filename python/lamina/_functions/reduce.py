"""Sums over axes."""

from collections.abc import Sequence

from lamina._array import run, view
from lamina._functions import ArrayLike, Result
from lamina._passes import reduce


def sum(
    input: ArrayLike, axis: int | Sequence[int] | None = None, keepdims: bool = False
) -> Result:
    """The sum over one axis, several, or all. 16-bit types accumulate in float32."""
    if axis is None:
        axis = range(view(input, "input").ndim)
    axes = axis if isinstance(axis, Sequence) else (axis,)
    return run(reduce.sum, {"input": input}, axes, keepdims)
