"""An operator that runs many passes on the CPU as one list of plans.

That is one native call, in which the tensors between the passes share a workspace. A compiled graph
names a list by its number, and keeps it alive.
"""

import itertools
import weakref
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from lamina import _core
from lamina._array import stream_of
from lamina._devices import get_device
from lamina._held_plans import held_plans
from lamina._passes.call import Settings
from lamina._passes.layout import Layout
from lamina._plan_list import link
from lamina.torch._allocators import Allocator, allocator, workspace_allocator
from lamina.torch._operators.batch_slices import Step, in_slices
from lamina.torch._settings import bridge

_CPU = torch.device("cpu")


class _Planned(NamedTuple):
    settings: tuple[int, bool]
    plans: _core.PlanList
    workspace: Allocator


class KernelList:
    """buffers names the inputs, the outputs and the constants. Any other is a temporary."""

    def __init__(
        self,
        steps: list[Step],
        buffers: Sequence[Hashable],
        outputs: list[Layout],
        constants: list[Tensor],
    ) -> None:
        self.number, self.outputs = next(_numbers), outputs
        self._steps, self._buffers, self._constants = steps, buffers, constants
        self._allocators = [allocator(one, _CPU) for one in outputs]
        self._planned: _Planned | None = None
        _lists[self.number] = self
        held_plans.launchers.add(self)

    def forget_recipes(self) -> None:
        self._planned = None

    def _plan(self, threads: int, allow_winograd: bool) -> _Planned:
        _core.set_num_threads(threads)
        cpu, settings = get_device("cpu"), Settings(allow_winograd=allow_winograd)
        steps = in_slices(self._steps, self._buffers, threads)
        calls = {id(step.call): step.call for step in steps}  # slices share theirs
        plans = {key: call.plan(cpu, {}, settings) for key, call in calls.items()}
        linked = link(
            [(plans[id(call)], [*map(at.get, call.operands)], 1, 0) for call, at, _ in steps],
            self._buffers,
        )
        # A parameter can be given other memory, of another type or layout. Its alias cannot.
        self._constants = [one.detach() for one in self._constants]
        workspace = workspace_allocator(linked.workspace_bytes, _CPU)
        return _Planned((threads, allow_winograd), linked, workspace)

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Only the latest settings keep their plans, which hold a copy of each filter."""
        settings, planned = (torch.get_num_threads(), bridge.allow_winograd), self._planned
        if planned is None or planned.settings != settings:
            planned = self._planned = self._plan(*settings)
        outputs, workspace = [allocate() for allocate in self._allocators], planned.workspace()
        for one in (*outputs, workspace):
            _core.ask_for_huge_pages(one.data_ptr(), one.nbytes)
        # Even a constant's address may change, as when it moves to shared memory.
        addresses = [(one.data_ptr(), 0) for one in (*inputs, *outputs, *self._constants)]
        planned.plans.run(stream_of("cpu"), addresses, (workspace.data_ptr(), 0))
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
