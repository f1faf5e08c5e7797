"""Softmax and the element-wise activations."""

import torch
from torch import Tensor
from torch.nn import functional as stock

from lamina import _core
from lamina.torch._autocast import widened_on_cuda
from lamina.torch._operators import elementwise
from lamina.torch._operators import softmax as _softmax
from lamina.torch._private import implicit_softmax_dim
from lamina.torch._stand_in import INEXACT, REAL, stands_in_for
from lamina.torch._tensors import require_tensor

_OUR_FRAMES = 2  # between PyTorch's warning and the caller, beyond those of its own function


def _normalise(
    input: Tensor, dim: int | None, stacklevel: int, dtype: torch.dtype | None, log: bool
) -> Tensor:
    require_tensor("input", input)
    if dim is None:
        name = "log_softmax" if log else "softmax"
        dim = implicit_softmax_dim(name, input.dim(), stacklevel + _OUR_FRAMES)
    if dtype is not None and (not isinstance(dtype, torch.dtype) or dtype not in REAL):
        raise TypeError(f"dtype: expected a real floating-point torch.dtype, got {dtype!r}")
    input = widened_on_cuda(input) if dtype is None else input.to(dtype)
    return _softmax.forward(input, dim, log, True)


@stands_in_for(stock.softmax)
def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: torch.dtype | None = None
) -> Tensor:
    """As `torch.nn.functional.softmax`."""
    return _normalise(input, dim, _stacklevel, dtype, False)


@stands_in_for(stock.log_softmax)
def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: torch.dtype | None = None
) -> Tensor:
    """As `torch.nn.functional.log_softmax`."""
    return _normalise(input, dim, _stacklevel, dtype, True)


@stands_in_for(stock.relu)
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """As `torch.nn.functional.relu`."""
    return elementwise.in_place(input, _core.RELU) if inplace else elementwise.relu(input)


@stands_in_for(stock.relu_)
def relu_(input: Tensor) -> Tensor:
    """relu in place."""
    return elementwise.in_place(input, _core.RELU)


@stands_in_for(stock.elu)
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """As `torch.nn.functional.elu`."""
    if inplace:
        return elementwise.in_place(input, _core.ELU, alpha)
    return elementwise.elu(input, alpha)


@stands_in_for(stock.elu_)
def elu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """elu in place."""
    return elementwise.in_place(input, _core.ELU, alpha)


@stands_in_for(torch.tanh)
def tanh(input: Tensor) -> Tensor:
    """As `torch.tanh`."""
    return elementwise.tanh(input)


@stands_in_for(torch.tanh_)
def tanh_(input: Tensor) -> Tensor:
    """tanh in place."""
    return elementwise.in_place(input, _core.TANH)


@stands_in_for(torch.abs, INEXACT)
def abs(input: Tensor) -> Tensor:
    """As `torch.abs`."""
    return elementwise.abs(input)


@stands_in_for(torch.abs_)
def abs_(input: Tensor) -> Tensor:
    """abs in place."""
    return elementwise.in_place(input, _core.ABS)
