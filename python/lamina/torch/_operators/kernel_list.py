"""An operator that runs many passes on the CPU as one list of plans.

That is one native call, in which the tensors between the passes share a workspace. A compiled graph
names a list by its number, and keeps it alive.
"""

import itertools
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lamina import _core
from lamina._array import stream_of
from lamina._devices import get_device
from lamina._passes.call import Call, Settings
from lamina._passes.layout import Layout
from lamina.torch._allocators import allocator
from lamina.torch._settings import bridge


class Step(NamedTuple):
    call: Call
    places: list[tuple[int, int]]  # of its operands: a slot, and an offset in bytes


class KernelList:
    """The slots are the inputs, the outputs, the constants and then the temporaries."""

    def __init__(self, steps: list[Step], outputs: list[Layout], constants: list[Tensor]) -> None:
        self.number, self.outputs = next(_numbers), outputs
        self._steps, self._constants = steps, constants
        self._allocators = [allocator(one, torch.device("cpu")) for one in outputs]
        self._planned: tuple[Any, _core.PlanList] | None = None
        _lists[self.number] = self

    def _plans(self, slots: int) -> _core.PlanList:
        """Only those for the latest settings are kept, since they hold a copy of each filter."""
        key, planned = (torch.get_num_threads(), bridge.allow_winograd), self._planned
        if planned is None or planned[0] != key:
            _core.set_num_threads(key[0])
            cpu, settings = get_device("cpu"), Settings(allow_winograd=key[1])
            steps = [(call.plan(cpu, {}, settings), places, 1, 0) for call, places in self._steps]
            # A parameter can be given other memory, of another type or layout. Its alias cannot.
            self._constants = [one.detach() for one in self._constants]
            planned = self._planned = key, _core.PlanList(steps, slots, [])
        return planned[1]

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        outputs = [allocate() for allocate in self._allocators]
        plans = self._plans(len(inputs) + len(outputs) + len(self._constants))
        # Even a constant's address may change, as when it moves to shared memory.
        tensors = *inputs, *outputs, *self._constants
        plans.run(stream_of("cpu"), [(one.data_ptr(), 0) for one in tensors])
        return outputs


_numbers = itertools.count()
_lists = weakref.WeakValueDictionary[int, KernelList]()


def _fake(number: int, inputs: Sequence[Tensor]) -> list[Tensor]:
    return [
        inputs[0].new_empty_strided(one.shape, one.strides, dtype=getattr(torch, one.dtype))
        for one in _lists[number].outputs
    ]


_library = torch.library.Library("lamina", "FRAGMENT")
_library.define("kernel_list(int number, Tensor[] inputs) -> Tensor[]")
_library.impl("kernel_list", lambda number, inputs: _lists[number].run(inputs), "CPU")
torch.library.register_fake("lamina::kernel_list", _fake, lib=_library)
operator = torch.ops.lamina.kernel_list.default
