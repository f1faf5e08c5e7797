"""Softmax and the element-wise activations."""

import torch
from torch import Tensor
from torch.nn import functional as stock

from lamina._passes.arguments import require_real
from lamina._passes.elementwise import gelu_form
from lamina.torch._autocast import widened_on_cuda
from lamina.torch._operators import activation, elementwise, in_place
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
    """As `torch.nn.functional.softmax`. The result has the shape of input."""
    return _normalise(input, dim, _stacklevel, dtype, False)


@stands_in_for(stock.log_softmax)
def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: torch.dtype | None = None
) -> Tensor:
    """As `torch.nn.functional.log_softmax`. The result has the shape of input."""
    return _normalise(input, dim, _stacklevel, dtype, True)


@stands_in_for(stock.relu)
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """As `torch.nn.functional.relu`. The result has the shape of input."""
    return in_place.activate(input, "relu") if inplace else elementwise.relu(input)


@stands_in_for(stock.relu_)
def relu_(input: Tensor) -> Tensor:
    """`relu` in place. It returns input, which may have any shape."""
    return in_place.activate(input, "relu")


@stands_in_for(stock.elu)
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """As `torch.nn.functional.elu`. The result has the shape of input."""
    if inplace:
        return in_place.activate(input, "elu", alpha)
    return elementwise.elu(input, alpha)


@stands_in_for(stock.elu_)
def elu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """`elu` in place. It returns input, which may have any shape."""
    return in_place.activate(input, "elu", alpha)


@stands_in_for(torch.tanh)
def tanh(input: Tensor) -> Tensor:
    """As `torch.tanh`. The result has the shape of input."""
    return elementwise.tanh(input)


@stands_in_for(torch.tanh_)
def tanh_(input: Tensor) -> Tensor:
    """`tanh` in place. It returns input, which may have any shape."""
    return in_place.activate(input, "tanh")


def _activate(input: Tensor, inplace: bool, name: str, parameter: float = 0.0) -> Tensor:
    return (in_place.activate if inplace else activation.forward)(input, name, parameter)


@stands_in_for(stock.silu)
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """As `torch.nn.functional.silu`. The result has the shape of input."""
    return _activate(input, inplace, "silu")


@stands_in_for(stock.gelu)
def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """As `torch.nn.functional.gelu`. The result has the shape of input."""
    return _activate(input, False, gelu_form(approximate))


@stands_in_for(torch.sigmoid)
def sigmoid(input: Tensor) -> Tensor:
    """As `torch.sigmoid`. The result has the shape of input."""
    return _activate(input, False, "sigmoid")


@stands_in_for(stock.leaky_relu)
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """As `torch.nn.functional.leaky_relu`. The result has the shape of input."""
    return _activate(input, inplace, "leaky_relu", require_real("negative_slope", negative_slope))


@stands_in_for(stock.relu6)
def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """As `torch.nn.functional.relu6`. The result has the shape of input."""
    return _activate(input, inplace, "relu6")


@stands_in_for(stock.hardswish)
def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """As `torch.nn.functional.hardswish`. The result has the shape of input."""
    return _activate(input, inplace, "hardswish")


@stands_in_for(stock.hardsigmoid)
def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """As `torch.nn.functional.hardsigmoid`. The result has the shape of input."""
    return _activate(input, inplace, "hardsigmoid")


@stands_in_for(torch.abs, INEXACT)
def abs(input: Tensor) -> Tensor:
    """As `torch.abs`. The result has the shape of input."""
    return elementwise.abs(input)


@stands_in_for(torch.abs_)
def abs_(input: Tensor) -> Tensor:
    """`abs` in place. It returns input, which may have any shape."""
    return in_place.activate(input, "abs")
