"""Memory for a pass's results and workspace, from PyTorch's allocators."""

import threading
from collections.abc import Callable
from operator import methodcaller
from typing import TypeAlias

import torch
from torch import Tensor

from lamina._passes.layout import Layout
from lamina.torch._private import inductor_allocator

Allocator: TypeAlias = Callable[[Tensor], Tensor]  # takes a tensor on the wanted device

# On a CPU, malloc maps a large workspace afresh on every call, and faulting it in can take longer
# than the kernel. So each thread keeps its largest. CUDA's allocator has a cache of its own.
_MAX_KEPT_WORKSPACE_BYTES = 256 << 20
_per_thread = threading.local()


def allocator(output: Layout, model: Tensor) -> Allocator:
    dtype = getattr(torch, output.dtype)
    options = {} if dtype == model.dtype else {"dtype": dtype}  # a keyword costs a microsecond
    return methodcaller("new_empty_strided", output.shape, output.strides, **options)


def quick_allocator(output: Layout, model: Tensor) -> Allocator:
    """Inductor's saves 1.5 microseconds. CUDA's takes no device, so it serves only a lone GPU."""
    allocate = inductor_allocator(model.device.type)
    if allocate is None or (model.is_cuda and torch.cuda.device_count() > 1):
        return allocator(output, model)
    shape, strides = tuple(map(int, output.shape)), tuple(map(int, output.strides))
    dtype = getattr(torch, output.dtype)
    return lambda _: allocate(shape, strides, dtype)


def workspace_allocator(size: int, model: Tensor) -> Allocator:
    allocate = quick_allocator(Layout("workspace", "uint8", (size,), (1,)), model)
    if model.is_cuda or size > _MAX_KEPT_WORKSPACE_BYTES:
        return allocate

    def reuse(model: Tensor) -> Tensor:
        kept = getattr(_per_thread, "workspace", None)
        if kept is None or kept.numel() < size:
            kept = _per_thread.workspace = None  # or both would be held at once
            kept = _per_thread.workspace = allocate(model)
        return kept

    return reuse


def release_workspace() -> None:
    """Frees the one that this thread keeps."""
    _per_thread.workspace = None
