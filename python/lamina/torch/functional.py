"""Functions with the arguments, defaults and results of those in `torch.nn.functional`."""

from typing import Any

import torch
from torch import Tensor
from torch._C import _is_any_autocast_enabled

from lamina._passes.arguments import PerAxis, per_axis
from lamina._passes.conv import geometry
from lamina._passes.pool import window
from lamina.torch._operators import conv, elementwise, lrn, pool
from lamina.torch._operators import softmax as _softmax

__all__ = [
    "conv1d",
    "conv2d",
    "conv_transpose2d",
    "local_conv2d",
    "local_response_norm",
    "log_softmax",
    "max_pool2d",
    "relu",
    "softmax",
]


def _autocast(tensor: Any, dtype: torch.dtype | None = None) -> Any:
    """Casts as autocast would: to dtype, or else to the 16-bit type that the user chose."""
    if not isinstance(tensor, Tensor) or tensor.is_meta:
        return tensor
    device = tensor.device.type
    eligible = tensor.is_floating_point() and tensor.dtype != torch.float64
    if eligible and torch.is_autocast_enabled(device):
        return tensor.to(dtype or torch.get_autocast_dtype(device))
    return tensor


def _convolve(
    axes: int,
    local: bool,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: PerAxis,
    padding: PerAxis | str,
    dilation: PerAxis,
    groups: int,
) -> Tensor:
    if _is_any_autocast_enabled():
        input, weight, bias = _autocast(input), _autocast(weight), _autocast(bias)
    stride, padding, dilation = geometry(axes, weight, stride, padding, dilation)
    return conv.forward(input, weight, bias, stride, padding, dilation, groups, local)


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """As `torch.nn.functional.conv1d`."""
    return _convolve(1, False, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """As `torch.nn.functional.conv2d`."""
    return _convolve(2, False, input, weight, bias, stride, padding, dilation, groups)


def local_conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """conv2d with a filter and a bias for each output position.

    weight is (oH, oW, K, C / groups, kH, kW), and bias is (K, oH, oW).
    """
    return _convolve(2, True, input, weight, bias, stride, padding, dilation, groups)


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Tensor:
    """As `torch.nn.functional.conv_transpose2d`."""
    if _is_any_autocast_enabled():
        input, weight, bias = _autocast(input), _autocast(weight), _autocast(bias)
    return conv.transposed(
        input,
        weight,
        bias,
        per_axis(stride, 2, "stride"),
        per_axis(padding, 2, "padding"),
        per_axis(output_padding, 2, "output_padding"),
        per_axis(dilation, 2, "dilation"),
        groups,
    )


def max_pool2d(
    input: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """As `torch.nn.functional.max_pool2d`."""
    parameters = window(kernel_size, stride, padding, dilation, ceil_mode)
    if return_indices:
        return pool.forward_with_indices(input, False, *parameters)
    if getattr(input, "requires_grad", False) and torch.is_grad_enabled():
        return pool.forward_with_indices(input, True, *parameters)[0]
    return pool.forward(input, *parameters)


def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """As `torch.nn.functional.local_response_norm`."""
    rank = getattr(input, "ndim", 0)
    # PyTorch's is built from other functions, of which the CPU's autocast widens only avg_pool3d.
    if _is_any_autocast_enabled() and (rank > 3 or getattr(input, "is_cuda", False)):
        input = _autocast(input, torch.float32)
    if rank > 4:
        return lrn.forward(input.flatten(3), size, alpha, beta, k).view(input.shape)
    return lrn.forward(input, size, alpha, beta, k)


def _normalise(
    input: Tensor, dim: int | None, stacklevel: int, dtype: torch.dtype | None, log: bool
) -> Tensor:
    if not isinstance(input, Tensor):
        raise TypeError(f"input: expected a tensor, got {type(input).__name__}")
    if dim is None:
        name = "log_softmax" if log else "softmax"
        dim = torch.nn.functional._get_softmax_dim(name, input.dim(), stacklevel + 1)  # type: ignore[attr-defined]
    if dtype is not None:
        if not isinstance(dtype, torch.dtype):
            raise TypeError(f"dtype: expected a torch.dtype, got {dtype!r}")
        input = input.to(dtype)
    elif _is_any_autocast_enabled() and input.is_cuda:
        input = _autocast(input, torch.float32)
    return _softmax.forward(input, dim, log)


def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: torch.dtype | None = None
) -> Tensor:
    """As `torch.nn.functional.softmax`."""
    return _normalise(input, dim, _stacklevel, dtype, False)


def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: torch.dtype | None = None
) -> Tensor:
    """As `torch.nn.functional.log_softmax`."""
    return _normalise(input, dim, _stacklevel, dtype, True)


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """As `torch.nn.functional.relu`."""
    return elementwise.relu_in_place(input) if inplace else elementwise.relu(input)
