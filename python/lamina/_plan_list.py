"""Recording the passes of a function once, and then running them all in one call."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from lamina import _core
from lamina._array import (
    Array,
    StandIn,
    _empty,
    _own_numpy,
    are_numpy,
    recording,
    stream_of,
    view,
    writable,
)
from lamina._passes.layout import Layout


class Place(NamedTuple):
    buffer: Hashable  # any name
    offset: int = 0  # in bytes


def link(
    steps: Iterable[tuple[_core.Plan, Sequence[Place | None], float, float]],
    brought: Sequence[Hashable],
    fixed: Sequence[tuple[int, int]] = (),
) -> _core.PlanList:
    """Each call of the list brings the addresses of some buffers. A fixed one is named by its
    address, and any other is a temporary."""
    slots = {buffer: slot for slot, buffer in enumerate([*brought, *fixed])}

    def numbered(place: Place | None) -> tuple[int, int]:
        return (slots.setdefault(place.buffer, len(slots)), place.offset) if place else (0, 0)

    linked = [(plan, [*map(numbered, places)], alpha, beta) for plan, places, alpha, beta in steps]
    return _core.PlanList(linked, len(brought), fixed)


class _Recorder:
    """Takes the passes that `run` would have run."""

    def __init__(self) -> None:
        self.steps: list[tuple[_core.Plan, Sequence[Array | None], float, float]] = []
        self.device: str | None = None

    def add(
        self,
        plan: _core.Plan,
        named: dict[str, Array],
        operands: list[Array | None],
        alpha: float,
        beta: float,
    ) -> None:
        for name, array in named.items():
            if isinstance(array, StandIn) and array.recorder is not self:
                raise ValueError(f"{name}: belongs to the function of another PlanList")
            self.device = self.device or array.device
            if array.device != self.device:
                raise ValueError(f"{name}: is on {array.device}, but the list is on {self.device}")
        self.steps.append((plan, operands, alpha, beta))

    def finish(self, brought: Sequence[Array]) -> tuple[_core.PlanList, list[Array]]:
        """The list, whose calls bring those arrays' addresses, and the arrays that it refers to."""
        used = [array for step in self.steps for array in step[1] if array is not None]
        kept = [array for array in used if not isinstance(array, StandIn)]

        def place_of(array: Array | None) -> Place | None:
            if array is None:
                return None
            return Place(array if isinstance(array, StandIn) else array._address)

        steps = [
            (plan, [*map(place_of, operands)], alpha, beta)
            for plan, operands, alpha, beta in self.steps
        ]
        return link(steps, brought, [*dict.fromkeys(array._address for array in kept)]), kept


def _map(function: Callable[[StandIn], Any], results: Any) -> Any:
    """The same nest of tuples, lists and dicts, with each stand-in replaced."""
    if isinstance(results, StandIn):
        return function(results)
    if isinstance(results, dict):
        return {key: _map(function, value) for key, value in results.items()}
    if isinstance(results, (tuple, list)):
        make = getattr(results, "_make", type(results))
        return make([_map(function, item) for item in results])
    return results


def _require_like(name: str, array: Array, example: Array) -> None:
    given, wanted = array._layout, example._layout
    if array.device != example.device:
        raise ValueError(f"{name}: is on {array.device}, but its example was on {example.device}")
    if given.dtype != wanted.dtype:
        raise TypeError(f"{name}: expected {wanted.dtype} like its example, got {given.dtype}")
    if given.shape != wanted.shape:
        raise ValueError(f"{name}: expected the shape {wanted.shape}, got {given.shape}")
    if given.strides != wanted.strides and _strides_used(given) != _strides_used(wanted):
        raise ValueError(f"{name}: expected the strides {example.strides}, got {array.strides}")


def _strides_used(layout: Layout) -> list[int]:
    axes = zip(layout.shape, layout.strides, strict=True)
    return [stride for size, stride in axes if size > 1 and layout.size]


class PlanList:
    """A function of arrays whose passes are planned once, and then run in a single call.

    The function is called once, here, on stand-ins for the examples, and nothing is computed. Each
    call of the list takes arrays that are laid out like the examples, and returns new results.
    Other arrays that the function uses, such as weights, are read and written at every call.

    Raises:
        ValueError: The function calls none of Lamina's operations, reads an array's values, or uses
            two devices. Or an argument of a call differs from its example in shape, strides or
            device.
        TypeError: A call has the wrong number of arguments, or one of another type than its
            example.
    """

    def __init__(self, function: Callable[..., Any], *examples: Any) -> None:
        if not callable(function):
            raise TypeError(f"function: expected a callable, got {type(function).__name__}")
        recorder = _Recorder()
        self._function = function
        self._arguments: dict[str, StandIn] = {}
        for index, example in enumerate(examples):
            array = view(example, f"examples[{index}]")
            stand_in = StandIn(array._layout, array.device, recorder, sum(array._address))
            self._arguments[f"arguments[{index}]"] = stand_in
        token = recording.set(recorder)
        try:
            self._results = function(*self._arguments.values())
        finally:
            recording.reset(token)
        if recorder.device is None:
            raise ValueError("function: calls none of Lamina's operations")
        self._device = recorder.device

        brought = dict.fromkeys(self._arguments.values())
        _map(brought.setdefault, self._results)
        if any(array.recorder is not recorder for array in brought):
            raise ValueError("function: returns an array of the function of another PlanList")
        self._outputs = list(brought)[len(examples) :]
        self._list, self._kept = recorder.finish(list(brought))

    @property
    def workspace_bytes(self) -> int:
        """What the arrays between the passes, and the passes' own scratch memory, take in all."""
        return self._list.workspace_bytes

    def __call__(self, *arguments: Any) -> Any:
        if len(arguments) != len(self._arguments):
            raise TypeError(f"arguments: expected {len(self._arguments)}, got {len(arguments)}")
        if recording.get() is not None:  # its passes join the other list
            return self._function(*arguments)
        arrays = []
        for (name, example), value in zip(self._arguments.items(), arguments, strict=True):
            arrays.append((writable if example.is_written else view)(value, name))
            _require_like(name, arrays[-1], example)
        outputs = [_empty(output._layout, self._device) for output in self._outputs]
        results = list(map(_own_numpy, outputs)) if are_numpy(arguments) else outputs

        self._list.run(stream_of(self._device), [array._address for array in arrays + outputs])
        stand_ins = [*self._arguments.values(), *self._outputs]
        values = dict(zip(stand_ins, [*arguments, *results], strict=True))
        return _map(values.__getitem__, self._results)
