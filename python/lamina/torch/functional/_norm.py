"""Batch, instance, group, layer and RMS normalisation.

Each takes the keywords `residual`, `activation` and `activation_parameter`, and then gives
activation(result + residual) in the same pass.
"""

from collections.abc import Sequence
from typing import Any, Unpack

import torch
from torch import Tensor
from torch.nn import functional as stock

from lamina._passes.elementwise import named_activation
from lamina._passes.layout import is_channels_last
from lamina._passes.norm import BY_ROWS, last_axes, rms_eps
from lamina.torch import _private
from lamina.torch._operators import elementwise, norm
from lamina.torch._operators.norm import Form
from lamina.torch._stand_in import stands_in_for
from lamina.torch._tensors import dtype_of, require_tensor
from lamina.torch.functional._epilogue import Fused, then_fused

# Stored models that were traced look for these functions here.
from lamina.torch.functional._local_norm import (  # noqa: F401
    contrast_norm,
    local_response_norm,
    response_norm,
)

Running = tuple[Tensor | None, Tensor | None]

_CUDA_GROUP_NORM_KEEPS_CHANNELS_LAST = torch.__version__ >= "2.16"


def _normalise(
    form: Form,
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    activation: str | None,
    *,
    running: Running = (None, None),
    momentum: float = 0.0,
    widens: bool = False,
    residual: Tensor | None = None,
    activation_parameter: float | None = None,
) -> Tensor:
    """widens says that CUDA's autocast gives a float32 result."""
    if not form.training:
        for name, tensor in zip(("running_mean", "running_var"), running, strict=True):
            require_tensor(name, tensor)
    updates = form.training and running[0] is not None
    if (updates or form.kind in BY_ROWS) and _private.is_transformed():
        raise ValueError("input: only PyTorch has rules of torch.func for this norm")
    widens = widens and input.is_cuda and input.itemsize == 2 and torch.is_autocast_enabled("cuda")
    operator = norm.updating if updates else norm.forward
    tensors = input, weight, bias, residual, None, *running
    fused = named_activation(activation, activation_parameter)
    return operator(*tensors, *form, momentum, eps, *fused, "float32" if widens else "", False)[0]


def _in_usual_order(input: Tensor, keeps_channels_last: bool) -> Tensor:
    """The pass keeps its input's order in memory, but PyTorch's result is in one of two."""
    if require_tensor("input", input).is_contiguous():
        return input
    rank = input.dim()
    last = rank in (4, 5) and is_channels_last(input.shape, input.stride(), rank)
    order = (0, *range(2, rank), 1) if last and keeps_channels_last else tuple(range(rank))
    if input.permute(order).is_contiguous():
        return input
    return elementwise.copy(input, dtype_of("input", input), order)


def _is_in_batch_norms_order(input: Tensor, *others: Any) -> bool:
    if require_tensor("input", input).is_contiguous():
        return True
    if input.dim() == 4 and (step := input.stride())[0] >= step[2] >= step[3] >= step[1] == 1:
        return True
    return input.is_cuda and _private.is_native_batch_norm(input, *others)


@stands_in_for(then_fused(stock.batch_norm))
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    *,
    activation: str | None = None,
    **fused: Unpack[Fused],
) -> Tensor:
    """As `torch.nn.functional.batch_norm`, with activation(result + residual) fused.

    input and the result are (n, c, ...), and the other tensors are (c). residual has the shape of
    input. activation and activation_parameter are as in `conv2d`.
    """
    if training and eps == 0:
        raise ValueError("eps: must be above 0 in training")
    form, running = Form("batch", 1, 1, training), (running_mean, running_var)
    if not _is_in_batch_norms_order(input, weight, bias, *running, training, eps):
        input = _in_usual_order(input, True)
    return _normalise(
        form, input, weight, bias, eps, activation, running=running, momentum=momentum, **fused
    )


@stands_in_for(then_fused(stock.instance_norm))
def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
    *,
    activation: str | None = None,
    **fused: Unpack[Fused],
) -> Tensor:
    """As `torch.nn.functional.instance_norm`, with activation(result + residual) fused.

    input and the result are (n, c, ...), and the other tensors are (c). residual has the shape of
    input. activation and activation_parameter are as in `conv2d`.
    """
    form, running = Form("instance", 1, 1, use_input_stats), (running_mean, running_var)
    input = _in_usual_order(input, False)
    return _normalise(
        form, input, weight, bias, eps, activation, running=running, momentum=momentum, **fused
    )


@stands_in_for(then_fused(stock.group_norm))
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    activation: str | None = None,
    **fused: Unpack[Fused],
) -> Tensor:
    """As `torch.nn.functional.group_norm`, with activation(result + residual) fused.

    input and the result are (n, c, ...), and the other tensors are (c). residual has the shape of
    input. activation and activation_parameter are as in `conv2d`.
    """
    on_cuda = require_tensor("input", input).is_cuda
    input = _in_usual_order(input, _CUDA_GROUP_NORM_KEEPS_CHANNELS_LAST or not on_cuda)
    form = Form("group", num_groups)
    return _normalise(form, input, weight, bias, eps, activation, widens=True, **fused)


@stands_in_for(then_fused(stock.layer_norm))
def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    activation: str | None = None,
    **fused: Unpack[Fused],
) -> Tensor:
    """As `torch.nn.functional.layer_norm`, with activation(result + residual) fused.

    input and the result end in normalized_shape, which is the shape of the parameters. residual has
    the shape of input. activation and activation_parameter are as in `conv2d`.
    """
    input = _in_usual_order(input, False)
    form = Form("layer", 1, last_axes(input.shape, normalized_shape))
    return _normalise(form, input, weight, bias, eps, activation, widens=True, **fused)


@stands_in_for(then_fused(stock.rms_norm))
def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
    *,
    activation: str | None = None,
    **fused: Unpack[Fused],
) -> Tensor:
    """As `torch.nn.functional.rms_norm`, with activation(result + residual) fused.

    input and the result end in normalized_shape, which is the shape of the parameters. residual has
    the shape of input. activation and activation_parameter are as in `conv2d`.
    """
    input = _in_usual_order(input, True)
    form = Form("rms", 1, last_axes(input.shape, normalized_shape))
    eps, widens = rms_eps(dtype_of("input", input), eps), _private.widens_rms_norm
    return _normalise(form, input, weight, None, eps, activation, widens=widens, **fused)
