"""Returning to Inductor what found nothing to fuse with here, and may find something there."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx import map_arg

from lamina.torch._compiler import activations
from lamina.torch._compiler.graphs import (
    Kernel,
    Rules,
    inline,
    replace,
    source_of,
    value,
)
from lamina.torch._stand_in import log_hand_over


def _decompose(node: Any) -> bool:
    def call(*inputs: Any) -> Any:
        given = dict(zip(node.all_input_nodes, inputs, strict=True))
        return node.target(*map_arg(node.args, given.get), **map_arg(node.kwargs, given.get))

    return replace(node, inline(node, call, *node.all_input_nodes))


def _rows(tensor: Tensor) -> Tensor:
    return tensor.reshape(-1, tensor.shape[-1])


def _unless_it_outruns_blas(hand_over: Callable[[Kernel], bool]) -> Callable[[Kernel], bool]:
    """In float32 on a CPU. PyTorch's BLAS takes twice as long on AMD's processors."""

    def rule(product: Kernel) -> bool:
        result = value(product.result())
        return not (result.is_cpu and result.dtype == torch.float32) and hand_over(product)

    return rule


@_unless_it_outruns_blas
def _linear(layer: Kernel) -> bool:
    fused = layer["scale"], layer["residual"], layer["activation"] != "none"
    if any(fused):
        return False

    log_hand_over("linear", "no activation or residual follows it")

    def product(x: Tensor, w: Tensor, bias: Tensor | None) -> Tensor:
        return torch.nn.functional.linear(x, w, None if bias is None else bias.to(x.dtype))

    tensors = layer["input"], layer["weight"], layer["shift"]
    return replace(layer.result(), inline(layer.node, product, *tensors))


@_unless_it_outruns_blas
def _linear_backward_data(mirror: Kernel) -> bool:
    fused = mirror["grad_other"], mirror["activation"] != "none", mirror["sums"]
    if any(fused):
        return False
    product = inline(mirror.node, torch.matmul, mirror["grad_output"], mirror["weight"])
    return replace(mirror.result(), product)


@_unless_it_outruns_blas
def _linear_backward_filter(layer: Kernel) -> bool:
    tensors = layer["grad_output"], layer["input"]
    return replace(layer.node, inline(layer.node, lambda dy, x: _rows(dy).T @ _rows(x), *tensors))


def _sum(total: Kernel) -> bool:
    """On a CPU, Inductor adds the rows one after another, with many times eager PyTorch's error."""
    if source_of(total["input"]) or not total["axis"] or value(total.node).is_cpu:
        return False
    arguments = total["axis"], total["keepdims"]
    return replace(total.node, inline(total.node, lambda x: x.sum(*arguments), total["input"]))


RULES: Rules = {
    **dict.fromkeys(activations.OPERATORS, (_decompose,)),
    "fused_linear": [_linear],
    "fused_linear_backward_data": [_linear_backward_data],
    "linear_backward_filter": [_linear_backward_filter],
    "sum": [_sum],
}
