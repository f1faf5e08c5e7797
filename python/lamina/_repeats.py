"""Making a repeated call on NumPy arrays cheap.

Checking and planning in Python takes tens of microseconds. So the first call is watched, and if it
was one pass on the caller's own arrays, later calls like it go straight to that plan.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from typing import Any

import numpy as np

from lamina import _core
from lamina._array import Array, Ran, recording, stream_of, watching
from lamina._devices import get_device
from lamina._held_plans import held_plans


def _place(value: Any, among: Sequence[Any]) -> int:
    return next((place for place, one in enumerate(among) if one is value), -1)


def _allocator(output: Array) -> Callable[[], Any]:
    array_type: Any = np.ndarray
    return partial(array_type, output.shape, output.dtype, None, 0, output.strides)


def _recipe(ran: Ran, values: list[Any]) -> _core.Recipe | None:
    """None if the pass read a copy, or if an array stood for a number."""
    owners = [*values, *(output._owner for output in ran.outputs)]
    sources = [-1 if one is None else _place(one._owner, owners) for one in ran.operands]
    arrays = [one for one in values if isinstance(one, np.ndarray)]
    if not arrays or sources.count(-1) != ran.operands.count(None):
        return None
    if any(_place(one, owners) not in sources for one in arrays):
        return None
    if not all(output.size for output in ran.outputs):
        return None
    allocators = [*map(_allocator, ran.outputs)]
    return _core.Recipe(get_device("cpu"), ran.plan, allocators, len(allocators), sources)


def _repeatable(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    repeater = _core.Repeater(np.ndarray, np.generic)
    held_plans.launchers.add(repeater)
    repeat, recorder = repeater.repeat, recording.get

    def watch(key: bytes, arguments: Any, options: Any) -> Any:
        passes: list[Ran | None] = []
        token = watching.set(passes)
        try:
            result = function(*arguments, **options)
        finally:
            watching.reset(token)
        values, ran = [*arguments, *options.values()], passes[0] if len(passes) == 1 else None
        if ran and ran.result is result and (recipe := _recipe(ran, values)):
            held_plans.make_room(ran.plan)
            repeater.remember(key, recipe, None if ran.outputs else _place(result, values))
        return result

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        found = None if recorder() else repeat(stream_of("cpu"), arguments, options)
        if found is None:
            return function(*arguments, **options)
        return watch(found, arguments, options) if type(found) is bytes else found

    call.__module__, call.__name__, call.__qualname__ = "lamina", name, name  # for pickle
    return call


def repeatable_operations(public: Mapping[str, Any]) -> dict[str, Callable[..., Any]]:
    """Leaves out the classes, and the functions about devices and memory."""
    return {
        name: _repeatable(name, one)
        for name, one in public.items()
        if inspect.isroutine(one) and one.__module__.startswith("lamina._functions")
    }
