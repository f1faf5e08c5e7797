"""Keeping images channels-last throughout the graph.

Lamina's kernels get their images in that order, and it spreads through the operators that take any.
Every other reader, the caller among them, gets the strides that it had when the graph was traced.
"""

from operator import getitem
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node

from lamina._passes.layout import NDHWC, NHWC, Layout, axis_order
from lamina._passes.norm import BY_ROWS
from lamina.torch._compiler.graphs import (
    CAST,
    Kernel,
    are_equal,
    as_kernel,
    aten,
    erase_if_unused,
    insert,
    inverse_of,
    is_pointwise,
    refresh,
    replace,
    shares_an_input,
    value,
)
from lamina.torch._tensors import hints

CHANNELS_LAST = {4: NHWC, 5: NDHWC}  # by rank

_RESHAPES = (aten.view.default, aten._unsafe_view.default)
_VIEWS = {
    *(aten.permute, aten.slice, aten.select, aten.expand, aten.squeeze, aten.unsqueeze),
    *(aten.split, aten.split_with_sizes, aten.alias, aten.view, aten._unsafe_view),
}
_ANY_STRIDES = {  # besides the element-wise operators
    *(aten.sum, aten.mean, aten.amax, aten.amin, aten.var_mean, aten.mm, aten.bmm, aten.addmm),
    *(aten.cat, aten.copy, aten.constant_pad_nd, aten.slice_scatter, aten.select_scatter),
    *(aten._unsafe_index, aten.sym_size, CAST.overloadpacket),
}

# How the names of our operators start, by the layout that they want.
_ON_ROWS = ("fused_linear", "linear")
_POOLS = ("max_pool", "avg_pool", "adaptive_avg_pool")
_ON_IMAGES = ("fused_conv", "conv", "normalize", "resize", *_POOLS)

_TRACED = "lamina_traced_inputs"  # in a node's meta: its inputs' values before any rewrite


def _is_one_of(node: Node, operators: Any) -> bool:
    return getattr(node.target, "overloadpacket", None) in operators


def _is_known_view(node: Node) -> bool:
    is_part = node.target is getitem and _is_known_view(node.args[0])  # type: ignore[arg-type]
    return is_part or (_is_one_of(node, _VIEWS) and node.target is not aten.view.dtype)


def _needs_traced_strides(node: Node) -> bool:
    """A view shows its input's strides to its own readers."""
    if _is_known_view(node):
        return any(map(_needs_traced_strides, node.users))
    flexible = node.target is getitem or is_pointwise(node) or _is_one_of(node, _ANY_STRIDES)
    return not (flexible or as_kernel(node)) or "unbacked_bindings" in node.meta


def _inputs(node: Node) -> list[Node]:
    """In order and with repeats, so that each keeps its place when it is replaced."""
    found: list[Node] = []
    torch.fx.map_arg((node.args, node.kwargs), found.append)
    return found


def remember(graph: Graph) -> None:
    for node in graph.nodes:
        if _needs_traced_strides(node):
            node.meta[_TRACED] = value(_inputs(node))


def bypass_copy(copy: Node) -> bool:
    """Lets readers that take any strides read the original, unless the graph may overwrite it."""
    source = copy.all_input_nodes[0]
    if shares_an_input(source):
        return False

    def takes_any(user: Node) -> bool:  # a reshape gets a new copy if it turns out to need one
        return _TRACED not in user.meta and (user.target in _RESHAPES or not _is_known_view(user))

    copy.replace_all_uses_with(source, takes_any)
    erase_if_unused(copy)
    return True


def _order_of(tensor: Tensor) -> list[int]:
    return axis_order(hints(tensor.shape), hints(tensor.stride()))


def _has_order(tensor: Tensor, order: Any) -> bool:
    """Gaps are allowed, as a slice of the channels has."""
    sizes, steps = hints(tensor.shape), hints(tensor.stride())
    outwards = [steps[axis] for axis in reversed(order) if sizes[axis] > 1]
    return outwards[:1] in ([], [1]) and outwards == sorted(outwards)


def _copy_in_order(source: Node, order: Any) -> Node:
    """It comes straight after its source, with which Inductor can then fuse it."""
    place = source.next
    while place.op == "placeholder":
        place = place.next
    permuted = insert(place, aten.permute.default, source, list(order), like=source)
    copy = insert(
        place, aten.clone.default, permuted, like=source, memory_format=torch.contiguous_format
    )
    return insert(place, aten.permute.default, copy, inverse_of(order), like=source)


def _join_channels_last(cat: Any) -> bool:
    """PyTorch takes a part for planar if an axis of length 1 has an unusual stride, as one frame
    of a video often does. Joining the permuted parts leaves it no choice."""
    refresh(cat)
    parts, rank = cat.args[0], value(cat).dim()
    order = CHANNELS_LAST[rank]
    if _has_order(value(cat), order) or not all(_is_whole_image(value(one)) for one in parts):
        return False
    axis = cat.args[1] if len(cat.args) > 1 else 0
    permuted = [insert(cat, aten.permute.default, one, list(order)) for one in parts]
    joined = insert(cat, aten.cat.default, permuted, order.index(axis % rank))
    return replace(cat, insert(cat, aten.permute.default, joined, inverse_of(order)))


def _same_strides(first: Tensor, second: Tensor) -> bool:
    axes = zip(first.shape, first.stride(), second.stride(), strict=True)
    return all(are_equal(size, 1) or are_equal(a, b) for size, a, b in axes)


def _pools_sequences(kernel: Kernel) -> bool:
    """They come as images of one row, and keep their layout, as in a 1-D convolution."""
    if not kernel.name.startswith(_POOLS):
        return False
    pooled = value(kernel.node.all_input_nodes[0]), value(kernel.result())
    return all(one.dim() == 4 and are_equal(one.shape[2], 1) for one in pooled)


class _Chooser:
    def __init__(self) -> None:
        self._copies: dict[tuple[Node, tuple[int, ...]], Node] = {}

    def visit(self, node: Node) -> None:
        if _TRACED in node.meta:
            self._restore(node, node.meta.pop(_TRACED))
        elif kernel := as_kernel(node):
            self._arrange(kernel)
        elif node.op == "call_function":
            self._follow(node)

    def _copy(self, source: Node, order: Any) -> Node:
        key = source, tuple(order)
        if key not in self._copies:
            self._copies[key] = _copy_in_order(source, order)
        return self._copies[key]

    def _in_order(self, source: Node, order: Any) -> Node:
        return source if _has_order(value(source), order) else self._copy(source, order)

    def _restore(self, node: Node, traced: list[Any]) -> None:
        remaining = iter(traced)

        def as_traced(source: Node) -> Node:
            old = next(remaining)
            if not isinstance(old, Tensor) or old.layout != torch.strided:
                return source
            return (
                source if _same_strides(value(source), old) else self._copy(source, _order_of(old))
            )

        node.args, node.kwargs = torch.fx.map_arg((node.args, node.kwargs), as_traced)

    def _arrange(self, kernel: Kernel) -> None:
        arguments = kernel.arguments()
        by_rows = kernel.name.startswith(_ON_ROWS) or arguments.get("kind") in BY_ROWS
        takes_images = kernel.name.startswith(_ON_IMAGES) and not _pools_sequences(kernel)
        # A CPU packs its filters from any order, so a copy would only take time and memory.
        packs_filters = value(kernel.node.all_input_nodes[0]).is_cpu
        changes: dict[str, Any] = {}
        if by_rows or (takes_images and not arguments.get("local")):
            for name, source in arguments.items():
                rank = value(source).dim() if isinstance(value(source), Tensor) else 0
                if by_rows and rank > 1:
                    changes[name] = self._in_order(source, range(rank))
                elif rank in CHANNELS_LAST and not (packs_filters and name == "weight"):
                    changes[name] = self._in_order(source, CHANNELS_LAST[rank])
            if "channels_last" in arguments:
                changes["channels_last"] = True
            order = CHANNELS_LAST.get(len(arguments.get("weight_strides", ())))
            if order and not packs_filters:
                any_filter = Layout.packed("", "", [2] * len(order), order)
                changes["weight_strides"] = list(any_filter.strides)  # only their order counts
        kernel.update(**changes)

    def _follow(self, node: Node) -> None:
        if is_pointwise(node) or node.target is aten.cat.default:
            images = [one for one in node.all_input_nodes if _is_whole_image(value(one))]
            orders = {one: CHANNELS_LAST[value(one).dim()] for one in images}
            if any(_has_order(value(one), order) for one, order in orders.items()):
                for one, order in orders.items():
                    node.replace_input_with(one, self._in_order(one, order))
                if node.target is aten.cat.default and _join_channels_last(node):
                    return
        try:
            refresh(node)
        except (RuntimeError, ValueError):
            if node.target not in _RESHAPES:
                raise
            source: Any = node.args[0]
            node.update_arg(0, self._copy(source, range(value(source).dim())))
            refresh(node)


def _is_whole_image(tensor: Any) -> bool:
    """Of several channels and pixels, none of them repeats."""
    if not isinstance(tensor, Tensor) or tensor.dim() not in CHANNELS_LAST:
        return False
    (_, channels, *size), steps = hints(tensor.shape), hints(tensor.stride())
    return channels > 1 and max(size) > 1 and 0 not in steps


def choose(graph: Graph) -> None:
    chooser = _Chooser()
    for node in list(graph.nodes):
        chooser.visit(node)
