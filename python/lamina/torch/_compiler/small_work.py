"""Gathering work on single parameters into one kernel, since each costs little but its launch.

Under autocast that is a cast for every weight and another for its gradient, and in training a
counter for every batch norm.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node

from lamina._passes.layout import NHWC, Layout
from lamina.torch._compiler.graphs import CAST, aten, inline, is_call, replace, value

_MOST_ELEMENTS = 1 << 22  # a larger tensor hides its launch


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
    return Layout.packed("", "", tensor.shape, NHWC if tensor.dim() == 4 else None).strides


def _cast_together(place: Node, casts: list[Node], strides: Callable[[Tensor], Any]) -> Any:
    models = list(value(casts))
    sources = [_before_rounding(cast) for cast in casts]
    return inline(place, partial(_copies, models, [*map(strides, models)]), *sources)


def _before_rounding(cast: Any) -> Node:
    """A sum that is narrowed, only for this cast to widen it again, is better as it was."""
    source = cast.args[0]
    undoes = is_call(source, CAST) and value(source.args[0]).dtype == value(cast).dtype
    return source.args[0] if undoes else source


def _job_of(node: Any) -> str | None:
    if is_call(node, CAST) and _is_small(node):
        if node.meta.get("partitioner_tag") != "is_backward":
            return "weights" if _is_forward_input(node.args[0]) else None
        return "gradients" if all(user.op == "output" for user in node.users) else None
    counts = is_call(node, aten.add.Tensor) and node.args[1:] == (1,) and not node.kwargs
    if counts and isinstance(node.args[0], Node) and _is_forward_input(node.args[0]):
        is_counter = value(node).dim() == 0 and value(node).dtype == torch.int64
        return "counters" if is_counter and _is_small(node) else None
    return None


def gather(graph: Graph) -> None:
    jobs = defaultdict(list)
    for node in graph.nodes:
        if job := _job_of(node):
            jobs[job, value(node).device].append(node)
    for (job, _), nodes in jobs.items():
        if len(nodes) == 1:
            continue
        if job == "weights":
            results = _cast_together(nodes[0], nodes, _strides_for_kernels)
        elif job == "gradients":
            results = _cast_together(nodes[-1], nodes, Tensor.stride)
        else:
            counters = [node.args[0] for node in nodes]
            results = inline(nodes[0], lambda *each: aten._foreach_add(each, 1), *counters)
        for node, result in zip(nodes, results, strict=True):
            replace(node, result)
