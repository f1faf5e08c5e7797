"""Types, shapes and strides, and the memory order that results take."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from lamina import _core

Shape = Sequence[int]


class DType(NamedTuple):
    code: int
    dlpack: tuple[int, int]  # the kind and the bits

    @property
    def size(self) -> int:
        return self.dlpack[1] // 8


DTYPES = {
    "float16": DType(_core.FLOAT16, (2, 16)),
    "bfloat16": DType(_core.BFLOAT16, (4, 16)),
    "float32": DType(_core.FLOAT32, (2, 32)),
    "float64": DType(_core.FLOAT64, (2, 64)),
    "complex64": DType(_core.COMPLEX64, (5, 64)),
    "complex128": DType(_core.COMPLEX128, (5, 128)),
    "uint8": DType(_core.UINT8, (1, 8)),
    "int32": DType(_core.INT32, (0, 32)),
    "int64": DType(_core.INT64, (0, 64)),
}

COMPLEX_OF = {"float32": "complex64", "float64": "complex128"}
REAL_OF = {"complex64": "float32", "complex128": "float64"}

NHWC = (0, 2, 3, 1)
NDHWC = (0, 2, 3, 4, 1)


def require_dtype(dtype: object, name: str) -> DType:
    if dtype not in DTYPES:
        raise TypeError(f"{name}: the type must be one of {', '.join(DTYPES)}, got {dtype}")
    return DTYPES[str(dtype)]


def axis_order(shape: Shape, strides: Shape) -> list[int]:
    """The axes from outermost to innermost in memory. A broadcast view counts as row-major."""
    axes = list(range(len(shape)))
    if any(strides[axis] == 0 and shape[axis] > 1 for axis in axes):
        return axes
    return sorted(axes, key=lambda axis: (-abs(strides[axis]), bool(shape[axis] == 1)))


def is_channels_last(shape: Shape, strides: Shape, rank: int = 4) -> bool:
    """Whether a batch of images, or a bank of filters, has the rank and its channels innermost.

    Strides that also fit NCHW count as NCHW, as they do in PyTorch.
    """
    if len(shape) != rank or strides[1] == 0:
        return False
    reach = 0
    for axis in (1, *range(rank - 1, 1, -1), 0):
        if shape[axis] == 0 or strides[axis] < reach or (axis == 0 and reach == strides[1]):
            return False
        reach = strides[axis] * shape[axis]
    return True


class Layout(NamedTuple):
    name: str  # of the argument or result, for messages and for finding its address
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements

    @staticmethod
    def packed(name: str, dtype: str, shape: Shape, order: Shape | None = None) -> "Layout":
        """Memory without gaps; order lists the axes from the outermost, and None is row-major."""
        strides = [0] * len(shape)
        stride = 1
        for axis in reversed(order or range(len(shape))):
            strides[axis] = stride
            if shape[axis] != 0:
                stride = stride * shape[axis]
        return Layout(name, dtype, tuple(shape), tuple(strides))

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def channels_last(self) -> bool:
        return is_channels_last(self.shape, self.strides)

    def is_channels_last(self, axes: int) -> bool:
        """Of a batch with this many spatial axes. PyTorch has no such format for one."""
        return is_channels_last(self.shape, self.strides, max(axes, 2) + 2)

    @property
    def accumulator(self) -> str:
        """The type of its sums and statistics."""
        return "float64" if self.dtype == "float64" else "float32"

    def similar(self, name: str, dtype: str | None = None) -> "Layout":
        """A packed result of this shape, with its axes in the same order in memory."""
        order = axis_order(self.shape, self.strides)
        return Layout.packed(name, dtype or self.dtype, self.shape, order)

    def images(self, name: str, shape: Shape, channels_last: bool, axes: int = 2) -> "Layout":
        """A result of this type: channels-last if asked for and batched, or else row-major."""
        order = NDHWC if axes == 3 else NHWC
        if not channels_last or len(shape) != len(order):
            return Layout.packed(name, self.dtype, shape)
        return Layout.packed(name, self.dtype, shape, order)

    def with_axis(self, axis: int) -> "Layout":
        """The same memory with a new axis of size 1 before the given one."""
        shape, strides = list(self.shape), list(self.strides)
        shape.insert(axis, 1)
        strides.insert(axis, 0)
        return self._replace(shape=tuple(shape), strides=tuple(strides))

    def viewed_as(self, shape: Shape) -> "Layout":
        """The same memory in a shape that differs only by axes of size 1."""
        if tuple(shape) == self.shape:
            return self
        steps = (step for size, step in zip(self.shape, self.strides, strict=True) if size != 1)
        strides = tuple(0 if size == 1 else next(steps) for size in shape)
        return self._replace(shape=tuple(shape), strides=strides)

    def expanded(self, shape: Shape) -> "Layout":
        """The same memory, repeated to a shape that it broadcasts to."""
        require_broadcast(self.name, self.shape, shape)
        steps = [
            0 if size == 1 else step for size, step in zip(self.shape, self.strides, strict=True)
        ]
        return self._replace(shape=tuple(shape), strides=(*[0] * (len(shape) - self.rank), *steps))

    def unwanted(self) -> "Layout":
        """An empty stand-in for this result, since an operator has a fixed number of them."""
        return Layout.packed(self.name, self.dtype, (0,))

    def require_floating(self) -> None:
        if "float" not in self.dtype:
            raise TypeError(f"{self.name}: expected a real floating-point type, got {self.dtype}")

    def as_nchw(self, axes: int) -> "Layout":
        """Images of one to three spatial axes, batched or not, as the library takes them."""
        if self.rank not in (axes + 1, axes + 2):
            image = ("c, length", "c, h, w", "c, d, h, w")[axes - 1]
            raise ValueError(
                f"{self.name}: expected the shape (n, {image}) or ({image}), got {self.shape}"
            )
        batched = self if self.rank == axes + 2 else self.with_axis(0)
        return batched.with_axis(2) if axes == 1 else batched


def broadcast(name: str, dtype: str, layouts: Sequence[Layout]) -> Layout:
    """A result of the broadcast shape, in the memory order of the first operand to have it."""
    shape = [1] * max(layout.rank for layout in layouts)
    for layout in layouts:
        for axis in range(-layout.rank, 0):
            if shape[axis] == 1:
                shape[axis] = layout.shape[axis]
            elif layout.shape[axis] != 1 and layout.shape[axis] != shape[axis]:
                raise ValueError(
                    f"{layout.name}: the shape {layout.shape} does not broadcast with "
                    f"{layouts[0].name}'s, {layouts[0].shape}"
                )
    for layout in layouts:
        added = len(shape) - layout.rank
        if (1,) * added + layout.shape == tuple(shape):
            order = [added + axis for axis in axis_order(layout.shape, layout.strides)]
            return Layout.packed(name, dtype, shape, [*range(added), *order])
    return Layout.packed(name, dtype, shape)


def require_broadcast(name: str, shape: Shape, whole: Shape) -> None:
    ends = zip(reversed(shape), reversed(whole), strict=False)
    if len(shape) > len(whole) or any(size != full and size != 1 for size, full in ends):
        raise ValueError(f"{name}: {tuple(shape)} does not broadcast to {tuple(whole)}")


def broadcast_axes(shape: Shape, whole: Shape) -> list[int]:
    """The axes of whole along which an operand of this shape is repeated."""
    added = len(whole) - len(shape)
    return [i for i in range(len(whole)) if i < added or (shape[i - added] == 1 and whole[i] != 1)]
