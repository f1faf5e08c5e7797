"""Checking tensors, and describing them to the passes."""

from typing import Any

import torch
from torch import Tensor

from lamina._passes.layout import Layout

_SOME_SIZE = 64  # for one that depends on the data


def require_tensor(name: str, value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name}: expected a tensor, got {type(value).__name__}")
    return value


def dtype_of(name: str, tensor: Tensor) -> str:
    return str(require_tensor(name, tensor).dtype).removeprefix("torch.")


def layout_of(tensor: Tensor, name: str) -> Layout:
    return Layout(name, dtype_of(name, tensor), tuple(tensor.shape), tensor.stride())


def hints(argument: Any) -> Any:
    """An argument as it was while tracing. Reading it does not tie the graph to those sizes."""
    if isinstance(argument, (tuple, list)):
        return tuple(map(hints, argument))
    if not isinstance(argument, torch.SymInt):
        return argument
    return _SOME_SIZE if argument.node.hint is None else int(argument.node.hint)


def is_ours(device: torch.device) -> bool:
    """A build of PyTorch for ROCm calls its GPUs cuda too."""
    return device.type == "cpu" or (device.type == "cuda" and torch.version.hip is None)


def why_unreadable(tensor: Tensor) -> str | None:
    """Why Lamina's kernels cannot take a tensor of this kind, whatever its type and shape."""
    if tensor.is_nested or tensor.is_quantized or tensor.layout != torch.strided:
        return "is nested, quantised or sparse, not a plain dense tensor"
    if not is_ours(tensor.device) and not tensor.is_meta:
        return f"is on {tensor.device}, not the CPU or an NVIDIA GPU"
    return None


def require_memory(name: str, tensor: Tensor) -> None:
    """FSDP frees a storage under its views. This is a `RuntimeError`, as it is in PyTorch."""
    if tensor.numel() and tensor.untyped_storage().nbytes() == 0:
        raise RuntimeError(f"{name}: has {tensor.numel()} elements, but its storage has been freed")
