"""Turning each stretch of our kernels in a frozen graph into one list of plans, on a CPU.

It runs after Inductor has folded the constants, so each filter is known and can be packed once.
The copies and concatenations among the kernels join the list too. A kernel writes a part of a
concatenation straight into its place, where its other readers then find it.
"""

from collections.abc import Container, Hashable, Iterator
from operator import getitem
from typing import Any

from torch import Tensor
from torch.fx import Graph, GraphModule, Node, map_arg

from lamina import _core
from lamina._passes.call import Call
from lamina._passes.conv import with_constant_filter
from lamina._passes.elementwise import copy_into
from lamina._passes.layout import Layout
from lamina._plan_list import Place
from lamina.torch._compiler.graphs import (
    Kernel,
    as_kernel,
    aten,
    base_of,
    erase_if_unused,
    fake_execution,
    insert,
    is_call,
    is_view,
    keep_strides,
    maker_of,
    value,
)
from lamina.torch._compiler.lowering import LAYERS
from lamina.torch._operators import kernel_list
from lamina.torch._operators.batch_slices import PLAIN_PLANNERS, Step
from lamina.torch._operators.kernel_list import KernelList
from lamina.torch._operators.registry import PASSES
from lamina.torch._stand_in import REAL
from lamina.torch._tensors import layout_of


def _has_fixed_inputs(node: Node) -> bool:
    return all(
        isinstance(one, Tensor)
        and one.is_cpu
        and all(type(size) is int for size in (*one.shape, *one.stride(), one.storage_offset()))
        for one in value(node.all_input_nodes)
    )


def _is_listable(node: Node) -> bool:
    """A list has no sizes to vary, and writes to none of its inputs."""
    kernel = as_kernel(node)
    return kernel is not None and not kernel.operator._schema.is_mutable and _has_fixed_inputs(node)


def _views(tensor: Node) -> list[Node]:
    """Itself and all its views."""
    return [tensor, *(one for user in tensor.users if is_view(user) for one in _views(user))]


def _readers(tensor: Node) -> list[Node]:
    return [user for one in _views(tensor) for user in one.users if not is_view(user)]


def _is_listable_copy(node: Node, members: Container[Node]) -> bool:
    """Inductor fuses a copy with work of its own, so it keeps those that follow such work."""
    if not is_call(node, aten.clone.default, aten.cat.default) or not _has_fixed_inputs(node):
        return False
    whole, parts = value(node), node.all_input_nodes
    if whole.dtype not in REAL or whole.dim() > _core.MAX_RANK:
        return False
    if any((one.dtype, one.dim()) != (whole.dtype, whole.dim()) for one in value(parts)):
        return False
    if all(maker_of(one).op == "placeholder" for one in parts):
        return all(map(_is_listable, _readers(node)))
    return any(maker_of(one) in members for one in parts)


def _must_follow(node: Node, members: Container[Node]) -> bool:
    if is_view(node) or node.target is getitem:
        return False
    writes = node.op == "call_function" and node.is_impure()
    return writes or any(maker_of(one) in members for one in node.all_input_nodes)


def _stretches(graph: Graph) -> Iterator[tuple[list[Node], Node]]:
    """Each comes with the first other node that must follow it."""
    members: dict[Node, None] = {}
    for node in list(graph.nodes):
        if node._erased:  # with an earlier stretch
            continue
        if _is_listable(node) or _is_listable_copy(node, members):
            members[node] = None
        elif _must_follow(node, members):
            yield [*members], node
            members = {}


def _results(member: Node) -> list[Node]:
    kernel, results = as_kernel(member), value(member)
    if not kernel or isinstance(results, Tensor):
        return [member]
    return [*map(kernel.result, range(len(results)))]


def _describe(kernel: Kernel, constants: dict[Node, Tensor]) -> Call:
    tensors = map_arg(kernel.arguments(), lambda node: constants.get(node, value(node)))
    call = PASSES[kernel.name].describe(*tensors.values())
    is_constant = kernel.name in LAYERS and kernel["weight"] in constants
    return with_constant_filter(call) if is_constant else call


def _parts(copy: Any) -> Iterator[tuple[Node, int, int]]:
    """Each source of a copy or a concatenation, with the axis and the index where it starts."""
    if copy.target is aten.clone.default:
        yield copy.args[0], 0, 0
        return
    axis, start = copy.args[1] if copy.args[1:] else copy.kwargs.get("dim", 0), 0
    for part in copy.args[0]:
        yield part, axis, start
        start += value(part).shape[axis]


class _Stretch:
    def __init__(self, module: GraphModule, members: list[Node]) -> None:
        self._members = dict.fromkeys(members)
        operands = dict.fromkeys(one for member in members for one in member.all_input_nodes)
        self.constants = {
            one: getattr(module, str(one.target)) for one in operands if one.op == "get_attr"
        }
        self.inputs = [
            one for one in operands if one.op != "get_attr" and maker_of(one) not in self._members
        ]
        self.results = [one for member in members for one in _results(member)]
        self.outputs = [
            one for one in self.results if not set(_readers(one)) <= self._members.keys()
        ]
        kernels = filter(None, map(as_kernel, members))
        self._calls = {kernel.node: _describe(kernel, self.constants) for kernel in kernels}
        self._homes: dict[Node, tuple[Node, int, int]] = {}  # a concatenation, an axis and an index
        for member in members:
            for part, axis, start in _parts(member) if member.target is aten.cat.default else ():
                if self._may_move(part):
                    self._homes.setdefault(part, (member, axis, start))

    def _may_move(self, part: Node) -> bool:
        """Whether all that touch it can take other strides."""
        if part not in self.results or part in self.outputs or _views(part)[1:]:
            return False
        calls = filter(None, map(self._calls.get, (maker_of(part), *part.users)))
        return all(call.planner in PLAIN_PLANNERS for call in calls)

    def _within(self, whole: Node, axis: int, start: int) -> tuple[Place, tuple[int, ...]]:
        (buffer, offset), strides = self._locate(whole)
        step = strides[axis] * value(whole).itemsize if start else 0
        return Place(buffer, offset + start * step), strides

    def _locate(self, node: Node) -> tuple[Place, tuple[int, ...]]:
        """Its place and strides. Buffers go by names, so that the list does not keep the graph."""
        if node in self._homes:
            return self._within(*self._homes[node])
        tensor = self.constants.get(node, value(node))
        if node in self.inputs or node in self.constants:
            return Place(node.name), tensor.stride()
        return Place(base_of(node).name, tensor.storage_offset() * tensor.itemsize), tensor.stride()

    def _layout(self, node: Node, name: str, strides: tuple[int, ...]) -> Layout:
        return layout_of(value(node), name)._replace(strides=strides)

    def _kernel_step(self, kernel: Kernel) -> Step:
        call, results = self._calls[kernel.node], _results(kernel.node)
        names = (output.name for output in call.outputs)
        nodes = kernel.arguments() | dict(zip(names, results, strict=True))
        operands, places = dict(call.operands), {}
        for key, layout in call.operands.items():
            if layout:
                node = nodes[layout.name]
                places[key], strides = self._locate(node)
                if node in self._homes:
                    operands[key] = self._layout(node, layout.name, strides).viewed_as(layout.shape)
        written = tuple(self._locate(one)[0].buffer for one in results)
        return Step(call._replace(operands=operands), places, written)

    def _copy_steps(self, copy: Node) -> Iterator[Step]:
        for part, axis, start in _parts(copy):
            if self._homes.get(part) != (copy, axis, start):
                source, strides = self._locate(part)
                target, target_strides = self._within(copy, axis, start)
                layouts = (
                    self._layout(part, "input", strides),
                    self._layout(part, "out", target_strides),
                )
                yield Step(copy_into(*layouts), dict(a=source, y=target), (target.buffer,))

    def as_list(self) -> KernelList:
        steps: list[Step] = []
        for member in self._members:
            kernel = as_kernel(member)
            steps += [self._kernel_step(kernel)] if kernel else self._copy_steps(member)
        buffers = [one.name for one in (*self.inputs, *self.outputs)]
        constants: dict[Hashable, Tensor] = {one.name: it for one, it in self.constants.items()}
        layouts = [layout_of(value(one), "output") for one in self.outputs]
        return KernelList(steps, buffers, layouts, constants)


def _replace(module: GraphModule, members: list[Node], reader: Node) -> KernelList | None:
    stretch = _Stretch(module, members)
    if not stretch.inputs:
        return None
    made = stretch.as_list()
    call = insert(reader, kernel_list.operator, made.number, stretch.inputs)
    keep_strides(call)
    for index, output in enumerate(stretch.outputs):
        views, new = _views(output)[1:], insert(reader, getitem, call, index)
        output.replace_all_uses_with(new)
        for view in sorted(views):
            if view < reader:
                reader.prepend(view)
    for result in reversed(stretch.results):
        for one in reversed(_views(result)):
            erase_if_unused(one)
    return made


def gather(module: GraphModule) -> list[KernelList]:
    """The caller must keep the lists for as long as the graph may run."""
    with fake_execution(module.graph):
        made = [_replace(module, *stretch) for stretch in _stretches(module.graph)]
    module.graph.eliminate_dead_code()
    module.recompile()
    return [one for one in made if one]
