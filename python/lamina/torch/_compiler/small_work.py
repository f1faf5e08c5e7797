"""Gathering work on single parameters into one kernel, since each costs little but its launch.

Under autocast that is a cast for every weight and another for its gradient. Every batch norm has a
counter in training, and otherwise a scale and a shift to be worked out from its vectors.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node

from lamina._passes.layout import Layout
from lamina.torch._compiler.graphs import (
    CAST,
    are_equal,
    aten,
    inline,
    is_backward,
    is_call,
    replace,
    value,
)
from lamina.torch._compiler.layouts import CHANNELS_LAST

_MOST_ELEMENTS = 1 << 22  # a larger tensor hides its launch
_ON_LISTS = {
    aten.add.Tensor: aten._foreach_add,
    aten.sub.Tensor: aten._foreach_sub,
    aten.mul.Tensor: aten._foreach_mul,
    aten.neg.default: aten._foreach_neg,
    aten.rsqrt.default: aten._foreach_rsqrt,
}


def _is_small(node: Any) -> bool:
    size = value(node).numel()
    return isinstance(size, int) and size <= _MOST_ELEMENTS and "recompute" not in node.meta


def _is_forward_input(node: Any) -> bool:
    return node.op == "placeholder" and not node.name.startswith("tangents")


def _copies(models: list[Tensor], strides: list[Any], *sources: Tensor) -> Any:
    results = [
        torch.empty_strided(model.shape, steps, dtype=model.dtype, device=model.device)
        for model, steps in zip(models, strides, strict=True)
    ]
    return aten._foreach_copy(results, sources)


def _strides_for_kernels(tensor: Tensor) -> Any:
    return Layout.packed("", "", tensor.shape, CHANNELS_LAST.get(tensor.dim())).strides


def _cast_together(place: Node, casts: list[Node], strides: Callable[[Tensor], Any]) -> Any:
    models = list(value(casts))
    sources = [_before_rounding(cast) for cast in casts]
    return inline(place, partial(_copies, models, [*map(strides, models)]), *sources)


def _before_rounding(cast: Any) -> Node:
    """A sum that is narrowed, only for this cast to widen it again, is better as it was."""
    source = cast.args[0]
    undoes = is_call(source, CAST) and value(source.args[0]).dtype == value(cast).dtype
    return source.args[0] if undoes else source


def _is_vector_arithmetic(node: Any) -> bool:
    if not is_call(node, *_ON_LISTS) or node.kwargs or not isinstance(node.args[0], Node):
        return False
    tensors = [value(one) for one in (node, *node.all_input_nodes)]
    return all(
        isinstance(one, Tensor)
        and (one.dim() <= 1 and one.device == tensors[0].device)
        and are_equal(one.shape, tensors[0].shape)
        for one in tensors
    )


def _shares_an_overwritten_input(step: Node) -> bool:
    """Inductor may run a list's steps in place, one after another, so the next would read the new
    value."""

    def is_overwritten(node: Node) -> bool:
        return any(is_call(one, aten.copy_.default) and one.args[0] is node for one in node.users)

    return any(is_overwritten(one) and len(one.users) > 2 for one in step.all_input_nodes)


def _apply_together(place: Node, steps: list[Node]) -> Any:
    """The steps have one operator, and either a second tensor each or the same number."""
    first: Any = steps[0]
    tensors = [one for step in steps for one in step.args if isinstance(one, Node)]
    count = len(tensors) // len(steps)

    def apply(*each: Tensor) -> Any:
        lists = [each[operand::count] for operand in range(count)]
        return _ON_LISTS[first.target](*lists, *first.args[count:])

    return inline(place, apply, *tensors)


def _work_on_inputs(graph: Graph) -> list[list[Node]]:
    """Lists of steps that are alike. Each needs only the graph's inputs and the earlier lists."""
    depths = {node: 0 for node in graph.nodes if _is_forward_input(node)}
    lists = defaultdict(list)
    for node in graph.nodes:
        sources = [depths.get(one, -1) for one in node.all_input_nodes]
        if not sources or min(sources) < 0 or is_backward(node):
            continue
        is_cast = is_call(node, CAST) and sources == [0]
        is_arithmetic = _is_vector_arithmetic(node) and not _shares_an_overwritten_input(node)
        if (is_cast or is_arithmetic) and _is_small(node):
            depths[node] = 1 + max(sources)
            numbers = () if is_cast else [repr(x) for x in node.args if not isinstance(x, Node)]
            lists[depths[node], node.target, value(node).device, *numbers].append(node)
    return [lists[key] for key in sorted(lists, key=lambda key: key[0])]


def _casts_of_gradients(graph: Graph) -> list[list[Node]]:
    lists = defaultdict(list)
    for cast in graph.find_nodes(op="call_function", target=CAST):
        is_result = all(user.op == "output" for user in cast.users)
        if is_result and is_backward(cast) and _is_small(cast):
            lists[value(cast).device].append(cast)
    return [*lists.values()]


def _replace_all(nodes: list[Node], results: Any) -> None:
    for node, result in zip(nodes, results, strict=True):
        replace(node, result)


def gather(graph: Graph) -> None:
    for casts in _casts_of_gradients(graph):
        if len(casts) > 1:
            _replace_all(casts, _cast_together(casts[-1], casts, Tensor.stride))
    lists = _work_on_inputs(graph)
    inputs = graph.find_nodes(op="placeholder")
    for step in reversed([step for steps in lists for step in steps]):
        inputs[-1].append(step)
    for steps in lists:
        if len(steps) > 1 and steps[0].target is CAST:
            _replace_all(steps, _cast_together(steps[0], steps, _strides_for_kernels))
        elif len(steps) > 1:
            _replace_all(steps, _apply_together(steps[0], steps))
