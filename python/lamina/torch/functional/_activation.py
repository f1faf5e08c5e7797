"""Softmax and the element-wise activations."""

import torch
from torch import Tensor
from torch._C import _is_any_autocast_enabled
from torch.fx import Proxy

from lamina import _core
from lamina.torch._fx import as_node
from lamina.torch._launch import require_tensor
from lamina.torch._operators import elementwise
from lamina.torch._operators import softmax as _softmax
from lamina.torch.functional._autocast import autocast
from lamina.torch.functional._integers import holds_integers


def _normalise(
    input: Tensor, dim: int | None, stacklevel: int, dtype: torch.dtype | None, log: bool
) -> Tensor:
    require_tensor("input", input)
    if dim is None:
        name = "log_softmax" if log else "softmax"
        dim = torch.nn.functional._get_softmax_dim(name, input.dim(), stacklevel + 1)  # type: ignore[attr-defined]
    if dtype is not None:
        if not isinstance(dtype, torch.dtype):
            raise TypeError(f"dtype: expected a torch.dtype, got {dtype!r}")
        input = input.to(dtype)
    elif _is_any_autocast_enabled() and input.is_cuda:
        input = autocast(input, torch.float32)
    return _softmax.forward(input, dim, log)


def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: torch.dtype | None = None
) -> Tensor:
    """As `torch.nn.functional.softmax`."""
    if isinstance(input, Proxy):
        return as_node(softmax, locals())
    return _normalise(input, dim, _stacklevel, dtype, False)


def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: torch.dtype | None = None
) -> Tensor:
    """As `torch.nn.functional.log_softmax`."""
    if isinstance(input, Proxy):
        return as_node(log_softmax, locals())
    return _normalise(input, dim, _stacklevel, dtype, True)


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """As `torch.nn.functional.relu`."""
    if isinstance(input, Proxy):
        return as_node(relu, locals())
    if inplace:
        return relu_(input)
    return input.relu() if holds_integers(input) else elementwise.relu(input)


def relu_(input: Tensor) -> Tensor:
    """relu in place."""
    if isinstance(input, Proxy):
        return as_node(relu_, locals())
    return input.relu_() if holds_integers(input) else elementwise.in_place(input, _core.RELU)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """As `torch.nn.functional.elu`."""
    if isinstance(input, Proxy):
        return as_node(elu, locals())
    return elu_(input, alpha) if inplace else elementwise.elu(input, alpha)


def elu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """elu in place."""
    if isinstance(input, Proxy):
        return as_node(elu_, locals())
    return elementwise.in_place(input, _core.ELU, alpha)


def tanh(input: Tensor) -> Tensor:
    """As `torch.tanh`, which is left all but the real floating-point types."""
    if isinstance(input, Proxy):
        return as_node(tanh, locals())
    if require_tensor("input", input).is_floating_point():
        return elementwise.tanh(input)
    return input.tanh()


def tanh_(input: Tensor) -> Tensor:
    """tanh in place."""
    if isinstance(input, Proxy):
        return as_node(tanh_, locals())
    if require_tensor("input", input).is_complex():
        return input.tanh_()
    return elementwise.in_place(input, _core.TANH)


def abs(input: Tensor) -> Tensor:
    """As `torch.abs`, for a real or complex input."""
    if isinstance(input, Proxy):
        return as_node(abs, locals())
    return input.abs() if holds_integers(input) else elementwise.abs(input)


def abs_(input: Tensor) -> Tensor:
    """abs in place, for a real input."""
    if isinstance(input, Proxy):
        return as_node(abs_, locals())
    return input.abs_() if holds_integers(input) else elementwise.in_place(input, _core.ABS)
