"""A back end that runs `scipy.fft` on Lamina's CPU kernels.

    scipy.fft.set_global_backend(lamina.scipy_fft)

It takes `fft`, `rfft` and their inverses, along any number of axes, with SciPy's types and its
`workers`. It declines everything else, bad arguments included, and SciPy then does the call.
"""

import operator
import os
import threading
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import scipy.fft

from lamina import _core
from lamina._array import stream_of
from lamina._devices import get_device
from lamina._held_plans import held_plans
from lamina._passes import fft as passes
from lamina._passes.layout import COMPLEX_OF, REAL_OF, Layout

__all__: list[str] = []
__ua_domain__ = "numpy.scipy.fft"

# A global back end takes the place of SciPy's own, which must still be there for what we decline.
scipy.fft.register_backend("scipy")

_REAL_TYPES = {"e": "float32", "f": "float32", "F": "float32", "d": "float64", "D": "float64"}
_REAL_TYPES |= dict.fromkeys("?" + np.typecodes["AllInteger"], "float64")

_planning = threading.Lock()


class _Kind(NamedTuple):
    real: bool
    inverse: bool


class _Recipe(NamedTuple):
    """All that a call needs, since working it out takes longer than a small transform."""

    plan: _core.Plan
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    # Unless the input can be read where it lies: a copy of this shape and type, and the part that
    # it has from the input.
    copy: tuple[tuple[int, ...], str, tuple[slice, ...]] | None
    overwrites_copy: bool


def _plan(call: Any, address: int, workers: int) -> _core.Plan:
    """A plan keeps the thread count that it was made with."""
    if -(os.cpu_count() or 1) <= workers < 0:
        workers += 1 + (os.cpu_count() or 1)
    if workers < 1:
        raise ValueError("workers: is out of range")
    with _planning:
        before = _core.get_num_threads()
        _core.set_num_threads(workers)
        try:
            plan = call.plan(get_device("cpu"), {"x": address})
        finally:
            _core.set_num_threads(before)
    held_plans.make_room(plan)
    return plan


@lru_cache(maxsize=256, typed=True)
def _recipe(
    kind: _Kind,
    dtype: np.dtype[Any],
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    misalignment: int,
    lengths: Any,
    axes: Any,
    norm: str | None,
    workers: int,
) -> _Recipe:
    real = _REAL_TYPES[dtype.char]
    wanted = real if kind.real and not kind.inverse else COMPLEX_OF[real]
    if 0 in shape or (dtype.kind == "c" and wanted not in REAL_OF):
        raise ValueError("x: is empty, or is complex where it should be real")
    if kind.real and kind.inverse and -1 in (lengths or ()):
        raise ValueError("s: -1 has another meaning here than in PyTorch")
    if kind.real:
        dim, signal, bins = passes.real_shapes(shape, lengths, axes, "s", kind.inverse)
        read = tuple(bins if kind.inverse else signal)
    else:
        dim, resized = passes.axes_and_shape(shape, lengths, axes, "s")
        read = tuple(resized)
    if not dim:
        raise ValueError("axes: SciPy returns its input")

    common = tuple(map(min, shape, read))
    is_aligned = not any(place % dtype.itemsize for place in (misalignment, *strides))
    if dtype == wanted and is_aligned and common == read:
        x, copy = Layout("x", wanted, read, tuple(step // dtype.itemsize for step in strides)), None
    else:
        x, misalignment = Layout.packed("x", wanted, read), 0
        copy = read, wanted, tuple(map(slice, common))
    code = passes.norm_code(norm)
    if kind.real:
        call = passes.real_transform(x, dim, kind.inverse, code, signal[dim[-1]], real, False, True)
    else:
        call = passes.transform(x, dim, kind.inverse, code, False, True)
    (y,) = call.outputs
    return _Recipe(
        _plan(call, misalignment, workers), y.shape, np.dtype(y.dtype), copy, not kind.real
    )


class _Recipes:
    def forget_recipes(self) -> None:
        _recipe.cache_clear()


# The second is a native short cut for the calls that copy nothing, on NumPy's arrays alone.
_recipes, _repeater = _Recipes(), _core.Repeater(np.ndarray, np.generic, lambda _: None, stream_of)
held_plans.launchers.update((_recipes, _repeater))


def _integers(values: Any) -> Any:
    """As a key, in which 2.0 must not pass for 2."""
    if values is None:
        return None
    listed = tuple(values) if hasattr(values, "__len__") else (values,)
    return tuple(map(operator.index, listed))


def _run(plan: _core.Plan, x: int, y: int) -> None:
    stream_of("cpu").run(plan, [(x, 0), (y, 0)], 1, 0)


def _transform(kind: _Kind, x: Any, lengths: Any, axes: Any, norm: Any, workers: Any) -> Any:
    workers = scipy.fft.get_workers() if workers is None else workers
    arguments = x, *kind, lengths, axes, norm, workers
    found = _repeater.repeat(arguments, {})
    if type(found) is np.ndarray:
        return found
    # A key holds an array's layout, but not its values.
    key = found if type(x) is np.ndarray and np.ndarray not in (type(lengths), type(axes)) else None
    if type(x) in (list, tuple):
        x = np.asarray(x)
    if type(x) not in (np.ndarray, np.memmap) or x.dtype.char not in _REAL_TYPES:
        return NotImplemented
    address = x.ctypes.data
    try:
        layout = x.dtype, x.shape, x.strides, address % 16
        recipe = _recipe(kind, *layout, _integers(lengths), _integers(axes), norm, workers)
    except (TypeError, ValueError):
        return NotImplemented
    if recipe.copy is not None:
        shape, dtype, part = recipe.copy
        given = x[part]
        x = (np.empty if given.shape == shape else np.zeros)(shape, dtype)
        x[part] = given
        address = x.ctypes.data
        if recipe.overwrites_copy:
            _run(recipe.plan, address, address)
            return x
    allocate = partial(np.empty, recipe.shape, recipe.dtype)
    if key is not None and recipe.copy is None:
        native = _core.Recipe(get_device("cpu"), recipe.plan, [allocate], 1, [0, len(arguments)])
        _repeater.remember(key, native, None)
    y = allocate()
    _run(recipe.plan, address, y.ctypes.data)
    return y


def _along_one(
    kind: _Kind,
    x: Any,
    n: Any = None,
    axis: Any = -1,
    norm: Any = None,
    overwrite_x: Any = False,
    workers: Any = None,
    *,
    plan: Any = None,
) -> Any:
    if plan is not None or not (n is None or (isinstance(n, (int, np.integer)) and n > 0)):
        return NotImplemented
    return _transform(kind, x, n, (axis,), norm, workers)


def _along_many(
    kind: _Kind,
    x: Any,
    s: Any = None,
    axes: Any = None,
    norm: Any = None,
    overwrite_x: Any = False,
    workers: Any = None,
    *,
    plan: Any = None,
) -> Any:
    return _transform(kind, x, s, axes, norm, workers) if plan is None else NotImplemented


def _along_two(
    kind: _Kind, x: Any, s: Any = None, axes: Any = (-2, -1), *others: Any, **options: Any
) -> Any:
    return _along_many(kind, x, s, axes, *others, **options)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    f"{'i' * inverse}{'r' * real}fft{suffix}": partial(function, _Kind(real, inverse))
    for suffix, function in (("", _along_one), ("2", _along_two), ("n", _along_many))
    for real in (False, True)
    for inverse in (False, True)
}


def __ua_function__(method: Any, arguments: Any, options: Any) -> Any:
    function = _FUNCTIONS.get(method.__name__)
    return NotImplemented if function is None else function(*arguments, **options)
