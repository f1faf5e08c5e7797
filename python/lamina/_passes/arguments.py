"""Checking and spreading the numeric arguments that several passes share."""

from collections.abc import Sequence
from numbers import Number
from typing import Any

PerAxis = int | Sequence[int]

_LIMIT = 2**30 - 1  # the library's, on sizes, windows and strides


def per_axis(value: Any, axes: int, name: str) -> tuple[int, ...]:
    """One number for each spatial axis. This runs on every call, so the pass checks the numbers."""
    if type(value) is int:
        return (value,) * axes
    if not isinstance(value, (tuple, list)):
        return (value,) * axes
    if len(value) == axes:
        return tuple(value)
    if len(value) == 1:
        return tuple(value) * axes
    raise ValueError(f"{name}: expected one number or {axes}, got {value!r}")


def _is_single(value: Any) -> bool:
    """Arrays of any size have a number's methods."""
    return isinstance(value, (int, float)) or all(size == 1 for size in getattr(value, "shape", ()))


def _is_integer(value: Any) -> bool:
    is_real_array = hasattr(value, "shape") and "float" in str(getattr(value, "dtype", ""))
    return hasattr(type(value), "__index__") and _is_single(value) and not is_real_array


def require_flag(name: str, value: Any) -> bool:
    if not _is_single(value) or value not in (False, True):
        raise TypeError(f"{name}: expected True or False, got {value!r}")
    return bool(value)


def require_integers(name: str, values: Sequence[Any], lowest: int, highest: int = _LIMIT) -> None:
    for value in values:
        if not _is_integer(value):
            raise TypeError(f"{name}: expected an integer, got {value!r}")
        if value < lowest or value > highest:
            raise ValueError(f"{name}: must be from {lowest} to {highest}, got {value}")


def require_real(name: str, value: Any) -> float:
    if hasattr(type(value), "__index__") and not hasattr(type(value), "__float__"):
        return int(value)  # a symbolic one, to which this ties the graph
    is_real = hasattr(type(value), "__float__") and not isinstance(value, (str, complex))
    if not is_real or not _is_single(value):
        raise TypeError(f"{name}: expected a real number, got {value!r}")
    return value


def is_number(value: Any) -> bool:
    return isinstance(value, (int, float, complex, Number))  # torch.compile knows the first three


def require_number(name: str, value: Any) -> complex:
    if not is_number(value):
        raise TypeError(f"{name}: expected a number, got {type(value).__name__}")
    try:
        return complex(value)
    except OverflowError:
        raise ValueError(f"{name}: is too large for float64") from None


def as_tuple(value: Any) -> tuple[Any, ...]:
    if isinstance(value, (tuple, list, range)):
        return tuple(value)
    if isinstance(value, int):  # PyTorch 2.11 cannot trace getattr on a symbolic one
        return (value,)
    return tuple(value.tolist()) if getattr(value, "ndim", 0) else (value,)


def distinct_axes(name: str, axes: Sequence[int], rank: int) -> tuple[int, ...]:
    """The axes, counted from the start."""
    require_integers(name, axes, -rank, rank - 1)
    counted = tuple([int(axis) % rank for axis in axes])
    if len(set(counted)) != len(counted):
        raise ValueError(f"{name}: {tuple(axes)} names an axis twice")
    return counted


def require_shape(name: str, shape: Any) -> tuple[int, ...]:
    if not isinstance(shape, (tuple, list)):
        raise TypeError(f"{name}: expected a tuple of sizes, got {shape!r}")
    require_integers(name, shape, 0, 2**62)
    return tuple(shape)


def span(taps: int, dilation: int) -> int:
    """The pixels from a window's first tap to its last."""
    return (taps - 1) * dilation + 1


def as_pair(values: Sequence[int], height: int) -> tuple[int, ...]:
    """The values for the height and the width. A 1-D operation is on images of height 1."""
    return (height, *values)[-2:]
