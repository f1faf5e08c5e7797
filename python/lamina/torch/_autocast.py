"""Autocast, which PyTorch applies only to its own operators."""

from typing import Any

import torch
from torch import Tensor

from lamina.torch._private import is_any_autocast_enabled


def autocast(tensor: Any, dtype: torch.dtype | None = None) -> Any:
    """Casts as autocast would: to dtype, or else to the 16-bit type that the user chose."""
    if not isinstance(tensor, Tensor) or tensor.is_meta:
        return tensor
    device = tensor.device.type
    eligible = tensor.is_floating_point() and tensor.dtype != torch.float64
    if eligible and torch.is_autocast_enabled(device):
        return tensor.to(dtype or torch.get_autocast_dtype(device))
    return tensor


def widened_on_cuda(value: Any) -> Any:
    """For the functions that CUDA's autocast runs in float32, lest they overflow."""
    if is_any_autocast_enabled() and isinstance(value, Tensor) and value.is_cuda:
        return autocast(value, torch.float32)
    return value


def widened_on_cpu(value: Any) -> Any:
    """For those that the CPU's autocast does."""
    if is_any_autocast_enabled() and isinstance(value, Tensor) and value.is_cpu:
        return autocast(value, torch.float32)
    return value
