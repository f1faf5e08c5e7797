"""Making a repeated call cheap.

Checking and planning in Python takes tens of microseconds. So the first call is watched, and if it
was one pass on the caller's own arrays, later calls like it go straight to that plan.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from typing import Any

import numpy as np

from lamina import _core
from lamina._array import Array, Borrowed, Ran, _empty, recording, stream_of, view, watching
from lamina._devices import get_device
from lamina._held_plans import held_plans
from lamina._producers import can_be_exported_twice


def _place(value: Any, among: Sequence[Any]) -> int:
    return next((place for place, one in enumerate(among) if one is value), -1)


def _described(value: Any) -> tuple[Array, tuple[Any, ...]] | None:
    """An array that is not NumPy's, and what a recipe depends on. None leaves the call to the
    function, which also puts errors into words."""
    array = value
    if type(value) is not Array:
        if not can_be_exported_twice(value):
            return None
        try:
            array = view(value, "")
        except (TypeError, ValueError):
            return None
    layout = array._layout
    return array, (array._device, layout.dtype, layout.shape, layout.strides, array._writable)


def _source(operand: Array, among: Sequence[Any]) -> int:
    """The place of the operand, or of the array that it views."""
    owner = operand._owner
    viewed = owner.producer if isinstance(owner, Borrowed) else owner
    place = _place(operand, among)
    return place if place >= 0 else _place(viewed, among)


def _allocator(output: Array, result: Any) -> Callable[[], Any]:
    if isinstance(result, Array):
        return partial(_empty, output._layout, output.device)
    array_type: Any = np.ndarray
    return partial(array_type, output.shape, output.dtype, None, 0, output.strides)


def _recipe(ran: Ran, values: list[Any]) -> _core.Recipe | None:
    """None if the pass read a copy, or if an array stood for a number."""
    sources = [-1 if one is None else _source(one, values + ran.outputs) for one in ran.operands]
    arrays = [one for one in values if hasattr(one, "__dlpack__")]
    if not arrays or sources.count(-1) != ran.operands.count(None):
        return None
    if any(_place(one, values) not in sources for one in arrays):
        return None
    if not all(output.size for output in ran.outputs):
        return None
    results = ran.result if isinstance(ran.result, tuple) else [ran.result]
    allocators = [*map(_allocator, ran.outputs, results)]
    device = get_device(next(filter(None, ran.operands)).device)
    return _core.Recipe(device, ran.plan, allocators, len(allocators), sources)


def _repeatable(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    repeater = _core.Repeater(np.ndarray, np.generic, _described, stream_of)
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
        found = None if recorder() else repeat(arguments, options)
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
