"""Taking the small operations between two of our kernels, so that a list of plans can span them."""

from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from lamina import _core
from lamina.torch._compiler import activations, leftovers
from lamina.torch._compiler.graphs import (
    Rules,
    as_kernel,
    aten,
    insert,
    is_call,
    maker_of,
    replace,
    shares_an_input,
    value,
)
from lamina.torch._stand_in import REAL
from lamina.torch._tensors import dtype_of

_ARITHMETIC = {aten.add.Tensor: _core.ADD, aten.mul.Tensor: _core.MULTIPLY}


def _is_ours(tensor: Node) -> bool:
    """Whether a list makes it."""
    maker = maker_of(tensor)
    if is_call(maker, aten.cat.default):
        return any(map(_is_ours, maker.all_input_nodes))
    return as_kernel(maker) is not None


def _reads_only_kernels(node: Node, *operands: Any) -> bool:
    """Or also the graph's inputs. It has their type, and no more axes than the library takes."""
    result = value(node)
    if node.kwargs or result.dtype not in REAL or result.dim() > _core.MAX_RANK:
        return False
    if not all(isinstance(one, Tensor) and one.dtype == result.dtype for one in value(operands)):
        return False
    made = [one for one in operands if not shares_an_input(one)]
    return bool(made) and all(map(_is_ours, made))


def _activation(node: Node) -> bool:
    activation = activations.as_activation(node)
    if not activation or not _reads_only_kernels(node, node.args[0]):
        return False
    return replace(
        node, insert(node, torch.ops.lamina.activation.default, node.args[0], *activation)
    )


def _arithmetic(node: Any) -> bool:
    first, second = node.args[:2]
    other, number = (None, second) if type(second) in (int, float) else (second, 0)
    if not _reads_only_kernels(node, first, *[other] * (other is not None)):
        return False
    options = _ARITHMETIC[node.target], dtype_of("output", value(node)), float(number), 0.0, False
    return replace(
        node, insert(node, torch.ops.lamina.arithmetic.default, first, other, None, *options)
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
