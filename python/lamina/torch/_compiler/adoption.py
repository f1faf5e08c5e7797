"""Taking the small operations between two of our kernels, so that a list of plans can span them."""

from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from lamina import _core
from lamina.torch._compiler import activations, leftovers
from lamina.torch._compiler.graphs import (
    Rules,
    aten,
    base_of,
    insert,
    replace,
    source_of,
    value,
)
from lamina.torch._stand_in import REAL
from lamina.torch._tensors import dtype_of

_ARITHMETIC = {aten.add.Tensor: _core.ADD, aten.mul.Tensor: _core.MULTIPLY}


def _reads_only_kernels(node: Node, *operands: Any) -> bool:
    """And has their type, and no more axes than the library takes."""
    result = value(node)
    if node.kwargs or result.dtype not in REAL or result.dim() > _core.MAX_RANK:
        return False
    return all(
        isinstance(value(one), Tensor)
        and source_of(base_of(one))
        and value(one).dtype == result.dtype
        for one in operands
    )


def _activation(node: Node) -> bool:
    activation = activations.as_activation(node)
    if not activation or not _reads_only_kernels(node, node.args[0]):
        return False
    return replace(
        node, insert(node, torch.ops.lamina.activation.default, node.args[0], *activation)
    )


def _arithmetic(node: Any) -> bool:
    if not _reads_only_kernels(node, *node.args):
        return False
    options = _ARITHMETIC[node.target], dtype_of("output", value(node)), 0.0, 0.0, False
    return replace(
        node, insert(node, torch.ops.lamina.arithmetic.default, *node.args, None, *options)
    )


def _mean_of_each_image(mean: Any) -> bool:
    images, axes = mean.args[:2]
    if not _reads_only_kernels(mean, images) or value(images).dim() != 4:
        return False
    if sorted(axis % 4 for axis in axes or ()) != [2, 3]:
        return False
    pooled = insert(mean, torch.ops.lamina.adaptive_avg_pool.default, images, [1, 1])
    return replace(mean, insert(mean, aten.view.default, pooled, list(value(mean).shape)))


RULES: Rules = {
    **leftovers.RULES,
    **{operator: (_activation, *leftovers.RULES[operator]) for operator in activations.FORWARD},
    **dict.fromkeys(_ARITHMETIC, (_arithmetic,)),
    aten.mean.dim: [_mean_of_each_image],
    "fused_linear": [],
}
