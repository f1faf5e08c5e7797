"""Memory for a pass's results and workspace, from PyTorch's allocators."""

import threading
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import torch
from torch import Tensor

from lamina._passes.layout import Layout
from lamina.torch._private import inductor_allocator

Allocator: TypeAlias = Callable[[], Tensor]

# On a CPU, malloc maps a large workspace afresh on every call, and faulting it in can take longer
# than the kernel. So each thread keeps its largest. CUDA's allocator has a cache of its own.
_MAX_KEPT_WORKSPACE_BYTES = 256 << 20
_per_thread = threading.local()


def allocator(output: Layout, device: torch.device) -> Allocator:
    """Inductor's saves 1.5 microseconds. CUDA's takes no device, so it serves only a lone GPU."""
    shape, strides = tuple(map(int, output.shape)), tuple(map(int, output.strides))
    allocate, dtype = inductor_allocator(device.type), getattr(torch, output.dtype)
    if allocate is None or (device.type == "cuda" and torch.cuda.device_count() > 1):
        return partial(torch.empty_strided, shape, strides, dtype=dtype, device=device)
    return partial(allocate, shape, strides, dtype)


def workspace_allocator(size: int, device: torch.device) -> Allocator:
    allocate = allocator(Layout("workspace", "uint8", (size,), (1,)), device)
    if device.type == "cuda" or size > _MAX_KEPT_WORKSPACE_BYTES:
        return allocate

    def reuse() -> Tensor:
        kept = getattr(_per_thread, "workspace", None)
        if kept is None or kept.numel() < size:
            kept = _per_thread.workspace = None  # or both would be held at once
            kept = _per_thread.workspace = allocate()
        return kept

    return reuse


class LastingWorkspace:
    """For work that is repeated. One too large for a thread to keep lives as long as this does."""

    def __init__(self, size: int) -> None:
        self._allocate, self._spare = workspace_allocator(size, torch.device("cpu")), list[Tensor]()
        self._keeps = size > _MAX_KEPT_WORKSPACE_BYTES

    def take(self) -> Tensor:
        try:
            return self._spare.pop()
        except IndexError:
            return self._allocate()

    def give_back(self, workspace: Tensor) -> None:
        if self._keeps:
            self._spare[:] = [workspace]


def release_workspace() -> None:
    """Frees the one that this thread keeps."""
    _per_thread.workspace = None
