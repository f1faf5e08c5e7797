"""Normalisation by the neighbours of each value, across channels or within them."""

import torch
from torch import Tensor
from torch.nn import functional as stock

from lamina import _core
from lamina._passes.response_norm import mean_window
from lamina.torch._autocast import autocast
from lamina.torch._fx import one_node
from lamina.torch._operators import arithmetic, lrn, pool
from lamina.torch._operators import response_norm as _response_norm
from lamina.torch._private import is_any_autocast_enabled
from lamina.torch._stand_in import stands_in_for, without
from lamina.torch._tensors import layout_of


@stands_in_for(without(stock.local_response_norm, blocked=False, extra_above=False))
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

    input and the result are (n, c, ...). With extra_above, an even window reaches further up the
    channels, as in Torch7 and ONNX.
    """
    options = size, alpha, beta, k, blocked, extra_above
    rank = getattr(input, "ndim", 0)
    # PyTorch's is built from other functions, of which the CPU's autocast widens only avg_pool3d.
    if is_any_autocast_enabled() and (rank > 3 or getattr(input, "is_cuda", False)):
        input = autocast(input, torch.float32)
    if rank > 4:
        return lrn.forward(input.flatten(3), *options).view(input.shape)
    return lrn.forward(input, *options)


@one_node
def response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """input * (k + alpha / size^2 * sum of input^2 over size x size pixels) ^ -beta.

    input and the result are (n, c, h, w) or (c, h, w).

    Raises:
        ValueError: input has neither 3 nor 4 axes, or size is under 1.
        TypeError: input is not of a real floating-point type.
    """
    return _response_norm.forward(input, size, alpha, beta, k, False)


@one_node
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

    input and the result are (n, c, h, w) or (c, h, w). With constant_mean, no gradient passes
    through the means, as in cuda-convnet2.

    Raises:
        ValueError: input has neither 3 nor 4 axes, or size is under 1.
        TypeError: input is not of a real floating-point type.
    """
    if not constant_mean:
        return _response_norm.forward(input, size, alpha, beta, k, True)
    window, values = mean_window(layout_of(input, "input"), size), input.detach()
    differences = arithmetic.apply(
        _core.SUBTRACT, dict(input=values, mean=pool.average(values, *window))
    )
    return _response_norm.given(input, differences, size, alpha, beta, k)[0]
