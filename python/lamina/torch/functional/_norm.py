"""Normalisation across channels, within them, and over the batch."""

import torch
from torch import Tensor
from torch._C import _is_any_autocast_enabled
from torch.fx import Proxy

from lamina._passes.response_norm import mean_window
from lamina.torch._fx import as_node
from lamina.torch._launch import layout_of, require_tensor
from lamina.torch._math import subtract
from lamina.torch._operators import batch_norm as _batch_norm
from lamina.torch._operators import lrn, pool
from lamina.torch._operators import response_norm as _response_norm
from lamina.torch.functional._autocast import autocast


def local_response_norm(
    input: Tensor,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    *,
    blocked: bool = False,
    extra_above: bool = False,
) -> Tensor:
    """As `torch.nn.functional.local_response_norm`, or over disjoint blocks of channels.

    With extra_above, an even window reaches further up the channels, as in Torch7 and ONNX.
    """
    if isinstance(input, Proxy):
        return as_node(local_response_norm, locals())
    options = size, alpha, beta, k, blocked, extra_above
    rank = getattr(input, "ndim", 0)
    # PyTorch's is built from other functions, of which the CPU's autocast widens only avg_pool3d.
    if _is_any_autocast_enabled() and (rank > 3 or getattr(input, "is_cuda", False)):
        input = autocast(input, torch.float32)
    if rank > 4:
        return lrn.forward(input.flatten(3), *options).view(input.shape)
    return lrn.forward(input, *options)


def response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """input * (k + alpha / size^2 * sum of input^2 over size x size pixels) ^ -beta."""
    if isinstance(input, Proxy):
        return as_node(response_norm, locals())
    return _response_norm.forward(input, size, alpha, beta, k, False)


def contrast_norm(
    input: Tensor,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    *,
    constant_mean: bool = False,
) -> Tensor:
    """response_norm, but the sum is of the squares of input less its mean over the same window.

    With constant_mean, no gradient passes through the means, as in cuda-convnet2.
    """
    if isinstance(input, Proxy):
        return as_node(contrast_norm, locals())
    if not constant_mean:
        return _response_norm.forward(input, size, alpha, beta, k, True)
    window, values = mean_window(layout_of(input, "input"), size), input.detach()
    differences = subtract(values, pool.average(values, *window))
    return _response_norm.given(input, differences, size, alpha, beta, k)[0]


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """As `torch.nn.functional.batch_norm`."""
    if isinstance(input, Proxy) or isinstance(weight, Proxy):
        return as_node(batch_norm, locals())
    if training:
        running = running_mean, running_var
        return _batch_norm.training(input, weight, bias, *running, momentum, eps)[0]
    mean = require_tensor("running_mean", running_mean)
    variance = require_tensor("running_var", running_var)
    return _batch_norm.inference(input, weight, bias, mean, variance, eps)
