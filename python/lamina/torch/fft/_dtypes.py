"""The types in which transforms take their arguments."""

import torch
from torch import Tensor

from lamina.torch._tensors import require_tensor


def complex_type(**tensors: Tensor) -> torch.dtype:
    """Integers count as the default floating-point type, as in PyTorch."""
    dtypes = [require_tensor(name, tensor).dtype for name, tensor in tensors.items()]
    inexact = [one for one in dtypes if one.is_floating_point or one.is_complex]
    wide = any(
        one in (torch.float64, torch.complex128) for one in inexact or [torch.get_default_dtype()]
    )
    return torch.complex128 if wide else torch.complex64


def as_type(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor if tensor.dtype == dtype else tensor.to(dtype)


def real_part(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype == torch.complex128 else torch.float32


def as_signal(name: str, x: Tensor) -> Tensor:
    if require_tensor(name, x).is_complex():
        raise TypeError(f"{name}: expected a real type, got {x.dtype}")
    return x if x.is_floating_point() else x.to(torch.get_default_dtype())
