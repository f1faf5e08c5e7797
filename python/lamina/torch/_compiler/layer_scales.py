"""Moving a learned scale for each channel into the weights of the linear layer before it.

It is done in Dynamo's graph, so that autograd takes the scale's gradient from the weight's. That
saves keeping the layer's result, and a pass over it.
"""

import operator
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node

from lamina.torch._compiler.graphs import are_equal, example

_PRODUCTS = (operator.mul, torch.mul, "mul")
_PERMUTATIONS = (torch.permute, "permute")
_RESHAPES = ("view", "reshape")


def _is_input(node: Any) -> bool:
    return isinstance(example(node), Tensor) and node.op == "placeholder"


def _product_after(linear: Node) -> tuple[Node, Node] | None:
    """The product that alone reads the layer's result, and that result as it reads it.

    Only views may stand between the two, so that nothing can change in between.
    """
    result, step = linear, linear.next
    while step.target in (*_PERMUTATIONS, *_RESHAPES):
        if step.target in _PERMUTATIONS and [*result.users] == [step]:
            result = step
        step = step.next
    is_product = step.target in _PRODUCTS and not step.kwargs
    return (step, result) if is_product and [*result.users] == [step] else None


def _scales_channels(factor: Tensor, result: Tensor) -> bool:
    """Whether it varies along the result's innermost axis, and along no other."""
    axes = zip(factor.shape[::-1], result.shape[::-1], result.stride()[::-1], strict=False)
    varying = [
        are_equal((size, step), (whole, 1)) for size, whole, step in axes if not are_equal(size, 1)
    ]
    return factor.dim() <= result.dim() and varying == [True]


def _suits(scale: Tensor, weight: Tensor, result: Tensor) -> bool:
    """A 16-bit product of the two would be rounded twice. In some networks the scales also start
    at 1e-6, which is too small for float16."""
    trains = result.requires_grad and weight.requires_grad
    is_wide = scale.dtype == weight.dtype and scale.itemsize >= 4 and result.dtype != torch.float16
    return trains and is_wide and weight.dim() == 2 and are_equal(scale.numel(), weight.shape[0])


def _fold(linear: Node, product: Node, result: Node) -> None:
    factor: Any = product.args[product.args[0] is result]
    scale = factor.args[0] if getattr(factor, "target", None) in _RESHAPES else factor
    x, weight, bias = (*linear.args, None)[:3]
    if linear.kwargs or not _is_input(scale) or not _is_input(weight):
        return
    if not _suits(*map(example, (scale, weight, result))):
        return
    if not _scales_channels(example(factor), example(result)):
        return
    graph = linear.graph
    with graph.inserting_before(linear):
        row, column = (graph.call_method("reshape", (scale, shape)) for shape in ([-1], [-1, 1]))
        weight = graph.call_function(operator.mul, (weight, column))
        bias = bias and graph.call_function(operator.mul, (bias, row))
    linear.args = x, weight, bias
    with graph.inserting_before(product):
        widened = graph.call_method("to", (result, example(product).dtype))
    product.replace_all_uses_with(widened, propagate_meta=True)
    graph.erase_node(product)


def fold(graph: Graph) -> None:
    for linear in graph.find_nodes(op="call_function", target=torch.nn.functional.linear):
        if found := _product_after(linear):
            _fold(linear, *found)
