"""Running a pass on tensors, with PyTorch's allocator, stream, threads and settings."""

import inspect
import os
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch

from lamina import _core
from lamina._devices import get_device
from lamina._held_plans import held_plans
from lamina._passes.call import Call
from lamina._passes.layout import Layout
from lamina.torch import _rehearsal
from lamina.torch._allocators import allocator, workspace_allocator
from lamina.torch._compile_cache import add_build_to_key
from lamina.torch._settings import bridge, conv_precision, current_settings
from lamina.torch._tensors import hints, layout_of, require_memory, require_tensor, why_unreadable

if _core.use_torch_threads():
    # OpenMP's threads do not survive a fork, and Lamina's own do.
    os.register_at_fork(after_in_child=_core.use_own_threads)


def _compiles(device: torch.device) -> bool:
    return device.type == "cuda"


class Pass:
    """A function of `lamina._passes`, whose leading parameters are the tensors."""

    def __init__(
        self, describe: Callable[..., Call], precision: Callable[[], str] = conv_precision
    ) -> None:
        self._describe, self._precision = describe, precision
        parameters = inspect.signature(describe).parameters.values()
        self.types = {parameter.name: parameter.annotation for parameter in parameters}
        self.defaults = {
            one.name: one.default for one in parameters if one.default is not one.empty
        }
        self.tensors = [
            name for name, kind in self.types.items() if kind in (Layout, Layout | None)
        ]
        launcher = self._launcher(self._prepare)
        self.launch, self.launch_or_route = launcher.launch, launcher.launch_or_route
        self.launch_for_graph = launcher.launch_for_graph

    def _launcher(self, prepare: Callable[..., _core.Recipe]) -> _core.Launcher:
        launcher = _core.Launcher(bridge, prepare, self._precision, len(self.tensors))
        held_plans.launchers.add(launcher)
        return launcher

    def launch_before_gradients(self, operator: Any) -> Callable[[tuple[Any, ...]], Any]:
        """As `launch`, for calls that autograd records."""
        return self._launcher(partial(self._prepare, operator=operator)).launch

    def require_readable(self, arguments: tuple[Any, ...]) -> None:
        for name, tensor in zip(self.tensors, arguments, strict=False):
            if tensor is not None and (reason := why_unreadable(require_tensor(name, tensor))):
                raise ValueError(f"{name}: {reason}")

    def describe(self, *arguments: Any) -> Call:
        layouts: list[Layout | None] = []
        for name, tensor in zip(self.tensors, arguments, strict=False):
            if tensor is None and self.types[name] is not Layout:
                layouts.append(None)
                continue
            if require_tensor(name, tensor).device != arguments[0].device:
                first = f"{self.tensors[0]} is on {arguments[0].device}"
                raise ValueError(f"{name}: is on {tensor.device}, but {first}")
            layouts.append(layout_of(tensor, name))
        return self._describe(*layouts, *arguments[len(layouts) :])

    def fake(self, *arguments: Any) -> Any:
        if _rehearsal.is_running():
            _rehearsal.state.passes.append((self, arguments))
        else:
            add_build_to_key()
        outputs = [
            arguments[0].new_empty_strided(out.shape, out.strides, dtype=getattr(torch, out.dtype))
            for out in self.describe(*arguments).outputs
        ]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def plan(self, *arguments: Any) -> _core.Plan:
        self.require_readable(arguments)
        call, device = self.describe(*arguments), arguments[0].device
        if device.type == "cpu":
            _core.set_num_threads(torch.get_num_threads())
        addresses = {}
        for name, tensor in zip(self.tensors, arguments, strict=False):
            if tensor is not None:
                require_memory(name, tensor)
                addresses[name] = tensor.data_ptr()
        return call.plan(
            get_device(str(device)), addresses, current_settings(device, self._precision)
        )

    def planner(self, device: torch.device, *arguments: Any) -> partial[_core.Plan]:
        """Plans for tensors without memory, later and on any thread."""
        layouts = [
            one if one is None else Layout._make(hints(layout_of(one, name)))
            for name, one in zip(self.tensors, arguments, strict=False)
        ]
        call = self._describe(*layouts, *hints(arguments[len(layouts) :]))
        settings = current_settings(device, self._precision)
        return partial(Call.plan, call, get_device(str(device)), {}, settings)

    def _prepare(self, *arguments: Any, operator: Any = None) -> _core.Recipe:
        """Runs when the launcher meets new arguments or settings."""
        self.require_readable(arguments)
        call, first = self.describe(*arguments), arguments[0]
        rehearsal = _rehearsal.while_compiling(arguments, operator)
        with rehearsal if _compiles(first.device) else nullcontext():
            plan = self.plan(*arguments)
        held_plans.make_room(plan)
        allocators = [allocator(output, first.device) for output in call.outputs]
        if plan.workspace_bytes:
            allocators.append(workspace_allocator(plan.workspace_bytes, first.device))
        places = [*list(self.types)[: len(arguments)], *(output.name for output in call.outputs)]
        sources = [places.index(layout.name) if layout else -1 for layout in call.operands.values()]
        device = get_device(str(first.device))
        return _core.Recipe(device, plan, allocators, len(call.outputs), sources)
