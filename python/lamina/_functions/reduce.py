"""Sums, norms and dot products. 16-bit types accumulate in float32."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from lamina._array import as_type, layout_of, run
from lamina._functions import ArrayLike, Out, Result
from lamina._passes import elementwise, reduce
from lamina._passes.arithmetic import common_type
from lamina._passes.call import Call
from lamina._passes.layout import Layout, Shape, broadcast_axes, require_broadcast

Axes: TypeAlias = int | Sequence[int] | None


def sum(input: ArrayLike, axis: Axes = None, keepdims: bool = False, *, out: Out = None) -> Result:
    """The sum over one axis, several, or all.

    The result lacks those axes, or with keepdims has them with a size of 1.

    Raises:
        ValueError: An axis is out of range or named twice.
        TypeError: input is neither floating-point nor complex.
    """
    return run(
        lambda x: reduce.sum(x, reduce.axes(axis, x.rank), keepdims), {"input": input}, out=out
    )


def sum_to(gradient: ArrayLike, name: str, shape: Shape) -> Result:
    """The gradient of an operand that was broadcast from shape."""
    whole = layout_of(gradient, name).shape
    if whole == shape:
        return gradient
    require_broadcast(name, shape, whole)

    def describe(x: Layout) -> Call:
        call = reduce.sum(x, broadcast_axes(shape, whole), False)
        return call._replace(outputs=(Layout.packed("output", x.dtype, shape),))

    return run(describe, {name: gradient})


def norm(
    input: ArrayLike, p: float = 2, axis: Axes = None, keepdims: bool = False, *, out: Out = None
) -> Result:
    """(sum of abs(input)^p)^(1 / p), as `numpy.linalg.vector_norm`. p may be 0 or infinite.

    The sum is over one axis, several, or all. The result lacks those axes, or with keepdims has
    them with a size of 1. It is real.

    Raises:
        ValueError: An axis is out of range or named twice, or p is NaN.
        TypeError: input is neither floating-point nor complex.
    """
    return run(
        lambda x: reduce.norm(x, reduce.axes(axis, x.rank), keepdims, p), {"input": input}, out=out
    )


def _of_one_type(**operands: Any) -> dict[str, Any]:
    dtype = common_type({name: layout_of(value, name).dtype for name, value in operands.items()})
    return {name: as_type(value, name, dtype) for name, value in operands.items()}


def vecdot(
    input: ArrayLike,
    other: ArrayLike,
    *,
    axis: Axes = -1,
    keepdims: bool = False,
    conjugate: bool = True,
    out: Out = None,
) -> Result:
    """The sum of conj(input) * other, broadcast, over one axis, several, or all.

    The result lacks those axes, or with keepdims has them with a size of 1. With conjugate=False,
    input is taken as it is.

    Raises:
        ValueError: The shapes do not broadcast, or an axis is out of range or named twice.
        TypeError: An array is neither floating-point nor complex.
    """

    def describe(a: Layout, b: Layout) -> Call:
        return reduce.dot(a, b, reduce.axes(axis, max(a.rank, b.rank)), keepdims, conjugate)

    return run(describe, _of_one_type(input=input, other=other), out=out)


def _row_major(x: Layout, shape: Shape) -> Call:
    call = elementwise.copy_into(x, Layout.packed("output", x.dtype, x.shape))
    return call._replace(outputs=(Layout.packed("output", x.dtype, shape),))


def reshaped(input: ArrayLike, name: str, shape: Shape) -> Result:
    """The same elements in row-major order, copied unless the shape stays."""
    same = layout_of(input, name).shape == tuple(shape)
    return input if same else run(_row_major, {name: input}, shape)


def vdot(input: ArrayLike, other: ArrayLike, *, out: Out = None) -> Result:
    """The sum of conj(input) * other, as if both were flattened.

    The result has no axes.

    Raises:
        ValueError: The two differ in their number of elements.
        TypeError: An array is neither floating-point nor complex.
    """
    first, second = layout_of(input, "input"), layout_of(other, "other")
    if first.size != second.size:
        raise ValueError(f"other: has {second.size} elements, but input has {first.size}")
    return vecdot(input, reshaped(other, "other", first.shape), axis=None, out=out)
