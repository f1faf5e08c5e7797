"""Returning to Inductor what found nothing to fuse with here, and may find something there."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node, map_arg

from lamina.torch._compiler import activations
from lamina.torch._compiler.activations import Activation
from lamina.torch._compiler.graphs import (
    Kernel,
    Rules,
    aten,
    inline,
    is_call,
    is_pointwise,
    replace,
    source_of,
    value,
)
from lamina.torch._compiler.lowering import NORMS
from lamina.torch._stand_in import log_hand_over

_OF_VIEWS = ("size", "slice_dim")  # how autograd describes a part of a tensor that a call updates


def _decompose(node: Any) -> bool:
    def call(*inputs: Any) -> Any:
        given = dict(zip(node.all_input_nodes, inputs, strict=True))
        return node.target(*map_arg(node.args, given.get), **map_arg(node.kwargs, given.get))

    return replace(node, inline(node, call, *node.all_input_nodes))


def _rows(tensor: Tensor) -> Tensor:
    return tensor.reshape(-1, tensor.shape[-1])


def _linear(layer: Kernel) -> bool:
    fused = layer["scale"], layer["residual"], layer["activation"] != "none"
    if any(fused):
        return False

    log_hand_over("linear", "no activation or residual follows it")

    def product(x: Tensor, w: Tensor, bias: Tensor | None) -> Tensor:
        return torch.nn.functional.linear(x, w, None if bias is None else bias.to(x.dtype))

    tensors = layer["input"], layer["weight"], layer["shift"]
    return replace(layer.result(), inline(layer.node, product, *tensors))


def _linear_backward_data(mirror: Kernel) -> bool:
    fused = mirror["grad_other"], mirror["activation"] != "none", mirror["sums"]
    if any(fused):
        return False
    product = inline(mirror.node, torch.matmul, mirror["grad_output"], mirror["weight"])
    return replace(mirror.result(), product)


def _linear_backward_filter(layer: Kernel) -> bool:
    tensors = layer["grad_output"], layer["input"]
    return replace(layer.node, inline(layer.node, lambda dy, x: _rows(dy).T @ _rows(x), *tensors))


def _sum(total: Kernel) -> bool:
    if source_of(total["input"]) or not total["axis"]:
        return False
    arguments = total["axis"], total["keepdims"]
    return replace(total.node, inline(total.node, lambda x: x.sum(*arguments), total["input"]))


def _from_moments(
    x: Tensor, moments: Tensor, weight: Any, bias: Any, eps: float, then: Any, dtype: torch.dtype
) -> tuple[Tensor, ...]:
    """A batch norm's result after its activation, and the mean and inverse_std that it saves."""
    mean, inverse_std = moments[0].clone(), (moments[1] + eps).rsqrt()
    channels = (-1, *[1] * (x.dim() - 2))
    factor = inverse_std if weight is None else inverse_std * weight
    result = (x - mean.view(channels)) * factor.view(channels)
    result = then(result if bias is None else result + bias.view(channels))
    return result.to(dtype), mean, inverse_std


def _updated(moments: Tensor, mean: Tensor, variance: Tensor, momentum: float, count: Any) -> Any:
    unbiased = moments[1] * (count / (count - 1))
    return [
        (old * (1 - momentum) + new * momentum).to(old.dtype)
        for old, new in ((mean, moments[0]), (variance, unbiased))
    ]


def _is_fusible(node: Node) -> bool:
    return is_pointwise(node) or is_call(node, aten.mean.dim, aten.cat.default)


def _batch_norm(norm: Kernel) -> bool:
    """Where only Inductor's kernels read the result, as in a squeeze-and-excite block, they can
    work it out as they go. Then it is neither written nor kept for the gradient."""
    if norm["kind"] != "batch" or norm["moments"] is None or norm["residual"] is not None:
        return False
    result, running = norm.result(), norm.written()
    count = value(result).numel() // value(result).shape[1]
    if not all(map(_is_fusible, result.users)) or not isinstance(count, int):
        return False
    if any(f"_{name}_{key}" in norm.node.kwargs for name in running for key in _OF_VIEWS):
        return False
    if not isinstance(norm["momentum"], float) or not isinstance(norm["eps"], float):
        return False
    log_hand_over("batch_norm", "only Inductor's kernels read its result")
    activate = Activation(norm["activation"], norm["parameter"]).apply
    normalise = partial(_from_moments, eps=norm["eps"], dtype=value(result).dtype, then=activate)
    tensors = [norm[name] for name in ("input", "moments", "weight", "bias")]
    results = dict(enumerate(inline(norm.node, normalise, *tensors)))
    if running:
        update = partial(_updated, momentum=norm["momentum"], count=count)
        old, places = zip(*running.values(), strict=True)
        results |= zip(places, inline(norm.node, update, norm["moments"], *old), strict=True)
    for part in list(norm.node.users):
        replace(part, results[part.args[1]])
    return True


RULES: Rules = {
    **dict.fromkeys(NORMS, (_batch_norm,)),
    **dict.fromkeys(activations.OPERATORS, (_decompose,)),
    "fused_linear": [_linear],
    "fused_linear_backward_data": [_linear_backward_data],
    "linear_backward_filter": [_linear_backward_filter],
    "sum": [_sum],
}
