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
from lamina._plan_list import Place, link
from lamina.torch._allocators import LastingWorkspace, allocator
from lamina.torch._operators.batch_slices import Step, in_slices
from lamina.torch._settings import bridge

_CPU = torch.device("cpu")
# A constant's address may change, as when it moves to shared memory. Asking at each call would cost
# a microsecond for each, so a list has its own copies of those up to this size.
_MOST_COPIED_BYTES = 16 << 10


def _span(tensor: Tensor) -> int:
    """The elements from its first to its last."""
    axes = zip(tensor.shape, tensor.stride(), strict=True)
    return tensor.numel() and 1 + sum((size - 1) * stride for size, stride in axes)


class _Planned(NamedTuple):
    settings: tuple[int, bool]
    plans: _core.PlanList
    workspace: LastingWorkspace
    constants: list[Tensor]  # that each call brings
    copies: list[Tensor]  # of the others


class KernelList:
    """buffers names the inputs and the outputs. Any other but a constant is a temporary."""

    def __init__(
        self,
        steps: list[Step],
        buffers: Sequence[Hashable],
        outputs: list[Layout],
        constants: dict[Hashable, Tensor],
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
        steps = in_slices(self._steps, [*self._buffers, *self._constants], threads)
        calls = {id(step.call): step.call for step in steps}  # slices share theirs
        plans = {key: call.plan(cpu, {}, settings) for key, call in calls.items()}
        copies = {
            name: one.as_strided([_span(one)], [1]).clone()
            for name, one in self._constants.items()
            if 0 < _span(one) * one.itemsize <= _MOST_COPIED_BYTES
        }
        brought = {name: one for name, one in self._constants.items() if name not in copies}
        fixed = {name: (one.data_ptr(), 0) for name, one in copies.items()}

        def placed(place: Place | None) -> Place | None:
            return place and Place(fixed.get(place.buffer, place.buffer), place.offset)

        linked = link(
            [
                (plans[id(call)], [placed(at.get(name)) for name in call.operands], 1, 0)
                for call, at, _ in steps
            ],
            [*self._buffers, *brought],
            [*fixed.values()],
        )
        workspace = LastingWorkspace(linked.workspace_bytes)
        return _Planned(
            (threads, allow_winograd), linked, workspace, [*brought.values()], [*copies.values()]
        )

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Only the latest settings keep their plans, which hold a copy of each filter."""
        settings, planned = (torch.get_num_threads(), bridge.allow_winograd), self._planned
        if planned is None or planned.settings != settings:
            planned = self._planned = self._plan(*settings)
        outputs, workspace = [allocate() for allocate in self._allocators], planned.workspace.take()
        for one in (*outputs, workspace):
            _core.ask_for_huge_pages(one.data_ptr(), one.nbytes)
        addresses = [(one.data_ptr(), 0) for one in (*inputs, *outputs, *planned.constants)]
        planned.plans.run(stream_of("cpu"), addresses, (workspace.data_ptr(), 0))
        planned.workspace.give_back(workspace)
        return outputs


_numbers = itertools.count()
_lists = weakref.WeakValueDictionary[int, KernelList]()


def run(number: int, inputs: Sequence[Tensor]) -> list[Tensor]:
    return _lists[number].run(inputs)


def _fake(number: int, inputs: Sequence[Tensor]) -> list[Tensor]:
    return [
        inputs[0].new_empty_strided(one.shape, one.strides, dtype=getattr(torch, one.dtype))
        for one in _lists[number].outputs
    ]


_library = torch.library.Library("lamina", "FRAGMENT")
_library.define("kernel_list(int number, Tensor[] inputs) -> Tensor[]")
_library.impl("kernel_list", run, "CPU")
torch.library.register_fake("lamina::kernel_list", _fake, lib=_library)
operator = torch.ops.lamina.kernel_list.default
