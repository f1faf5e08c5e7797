"""Running a pass on tensors, with PyTorch's allocator, stream, threads and TF32 flags."""

import inspect
import math
import os
import threading
import weakref
from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any

import torch

from lamina import _core
from lamina._devices import get_device
from lamina._passes.call import Call, Settings
from lamina._passes.layout import Layout

if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
    raise ImportError(f"lamina.torch needs PyTorch 2.11 or later, not {torch.__version__}")

# This is torch.backends.cudnn.conv.fp32_precision at a tenth of the cost. It also follows the older
# allow_tf32 flag.
_conv_precision = partial(torch._C._get_fp32_precision_getter, "cuda", "conv")
bridge = _core.Torch(torch, _conv_precision)

if _core.use_torch_threads():
    # OpenMP's threads do not survive a fork, and Lamina's own do.
    os.register_at_fork(after_in_child=_core.use_own_threads)


def require_tensor(name: str, value: Any) -> torch.Tensor:
    if not isinstance(value, torch.Tensor):
        raise TypeError(f"{name}: expected a tensor, got {type(value).__name__}")
    return value


def dtype_of(name: str, tensor: torch.Tensor) -> str:
    return str(require_tensor(name, tensor).dtype).removeprefix("torch.")


def layout_of(tensor: torch.Tensor, name: str) -> Layout:
    return Layout(name, dtype_of(name, tensor), tuple(tensor.shape), tensor.stride())


class HeldPlans:
    """The launchers hold their plans, so those are weighed as the library's cache weighs its own.
    When they reach its capacity all launchers start afresh, mostly from that cache.

    The C interface does not tell the capacity or the weights, so these repeat src/api/planner.cpp.
    """

    CAPACITY = 2048
    _BYTES_PER_ENTRY = 128 << 10

    def __init__(self) -> None:
        self.launchers: weakref.WeakSet[_core.Launcher] = weakref.WeakSet()
        self._weight = 0

    def cache_weight(self, table_bytes: int) -> int:
        return min(math.ceil(table_bytes / self._BYTES_PER_ENTRY) or 1, self.CAPACITY // 8)

    def make_room(self, table_bytes: int) -> None:
        weight = self.cache_weight(table_bytes)
        if self._weight + weight > self.CAPACITY:
            self.release()
        self._weight += weight

    def release(self) -> None:
        self._weight = 0
        for launcher in list(self.launchers):
            launcher.forget_recipes()


held_plans = HeldPlans()


class Pass:
    """A function of `lamina._passes`, whose leading parameters are the tensors."""

    def __init__(self, describe: Callable[..., Call]) -> None:
        self._describe = describe
        parameters = inspect.signature(describe).parameters.values()
        self.types = {parameter.name: parameter.annotation for parameter in parameters}
        self.defaults = {
            one.name: one.default for one in parameters if one.default is not one.empty
        }
        self.tensors = [
            name for name, kind in self.types.items() if kind in (Layout, Layout | None)
        ]
        launcher = self.new_launcher(capacity=1024)
        self.launch, self.launch_or_route = launcher.launch, launcher.launch_or_route

    def new_launcher(self, capacity: int) -> _core.Launcher:
        """It keeps up to that many plans of its own."""
        launcher = _core.Launcher(bridge, self._prepare, len(self.tensors), capacity)
        held_plans.launchers.add(launcher)
        return launcher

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
        first = arguments[0]
        outputs = [_allocator(out, first)(first) for out in self.describe(*arguments).outputs]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def plan(self, *arguments: Any) -> _core.Plan:
        call, device = self.describe(*arguments), arguments[0].device
        if device.type not in ("cpu", "cuda"):
            raise ValueError(f"{self.tensors[0]}: is on {device}, not the CPU or CUDA")
        if device.type == "cpu":
            _core.set_num_threads(torch.get_num_threads())
        tensors = zip(self.tensors, arguments, strict=False)
        addresses = {name: tensor.data_ptr() for name, tensor in tensors if tensor is not None}
        allow_tf32 = device.type == "cuda" and _conv_precision() == "tf32"
        return call.plan(get_device(str(device)), addresses, Settings(allow_tf32))

    def _prepare(self, *arguments: Any) -> _core.Recipe:
        """Runs when the launcher meets new arguments or settings."""
        call, plan, first = self.describe(*arguments), self.plan(*arguments), arguments[0]
        held_plans.make_room(call.table_bytes)
        allocators = [_quick_allocator(output, first) for output in call.outputs]
        if plan.workspace_bytes:
            allocators.append(_workspace_allocator(plan.workspace_bytes, first))
        places = [*list(self.types)[: len(arguments)], *(output.name for output in call.outputs)]
        sources = [places.index(layout.name) if layout else -1 for layout in call.operands.values()]
        device = get_device(str(first.device))
        return _core.Recipe(device, plan, allocators, len(call.outputs), sources)


def _allocator(output: Layout, model: torch.Tensor) -> Callable[[torch.Tensor], torch.Tensor]:
    dtype = getattr(torch, output.dtype)
    options = {} if dtype == model.dtype else {"dtype": dtype}  # a keyword costs a microsecond
    return methodcaller("new_empty_strided", output.shape, output.strides, **options)


def _quick_allocator(output: Layout, model: torch.Tensor) -> Callable[[torch.Tensor], torch.Tensor]:
    """Inductor's allocators skip the dispatcher, which saves 1.5 microseconds. They are private,
    and CUDA's takes no device, so the public method remains for where they will not do."""
    guards = getattr(torch._C._dynamo, "guards", None)
    allocate = getattr(guards, f"_empty_strided_{model.device.type}", None)
    if allocate is None or (model.is_cuda and torch.cuda.device_count() > 1):
        return _allocator(output, model)
    shape, strides = tuple(map(int, output.shape)), tuple(map(int, output.strides))
    dtype = getattr(torch, output.dtype)
    return lambda _: allocate(shape, strides, dtype)


# On a CPU, malloc maps a large workspace afresh on every call, and faulting it in can take longer
# than the kernel. So each thread keeps its largest. CUDA's allocator has a cache of its own.
_MAX_KEPT_WORKSPACE_BYTES = 256 << 20
_per_thread = threading.local()


def release_workspace() -> None:
    """Frees the one that this thread keeps."""
    _per_thread.workspace = None


def _workspace_allocator(size: int, model: torch.Tensor) -> Callable[[torch.Tensor], torch.Tensor]:
    allocate = _quick_allocator(Layout("workspace", "uint8", (size,), (1,)), model)
    if model.is_cuda or size > _MAX_KEPT_WORKSPACE_BYTES:
        return allocate

    def reuse(model: torch.Tensor) -> torch.Tensor:
        kept = getattr(_per_thread, "workspace", None)
        if kept is None or kept.numel() < size:
            kept = _per_thread.workspace = None  # or both would be held at once
            kept = _per_thread.workspace = allocate(model)
        return kept

    return reuse
