"""Turning each stretch of our kernels in a frozen graph into one list of plans, on a CPU.

It runs after Inductor has folded the constants, so each filter is known and can be packed once.
"""

from collections.abc import Container, Iterator
from operator import getitem
from typing import Any

from torch import Tensor
from torch.fx import Graph, GraphModule, Node, map_arg

from lamina._passes.conv import with_constant_filter
from lamina.torch._compiler.graphs import (
    Kernel,
    as_kernel,
    base_of,
    erase_if_unused,
    fake_execution,
    insert,
    is_view,
    keep_strides,
    value,
)
from lamina.torch._compiler.lowering import LAYERS
from lamina.torch._operators import kernel_list
from lamina.torch._operators.kernel_list import KernelList, Step
from lamina.torch._operators.registry import PASSES
from lamina.torch._tensors import layout_of


def _is_listable(kernel: Kernel) -> bool:
    """A list has no sizes to vary, and writes to none of its inputs."""
    tensors = [value(one) for one in kernel.node.all_input_nodes]
    return not kernel.operator._schema.is_mutable and all(
        isinstance(one, Tensor)
        and one.is_cpu
        and all(type(size) is int for size in (*one.shape, *one.stride(), one.storage_offset()))
        for one in tensors
    )


def _maker(tensor: Node) -> Node:
    base: Any = base_of(tensor)
    return base.args[0] if base.target is getitem else base


def _must_follow(node: Node, kernels: Container[Node]) -> bool:
    if is_view(node) or node.target is getitem:
        return False
    writes = node.op == "call_function" and node.is_impure()
    return writes or any(_maker(one) in kernels for one in node.all_input_nodes)


def _stretches(graph: Graph) -> Iterator[tuple[list[Kernel], Node]]:
    """Each comes with the first other node that must follow it."""
    kernels: dict[Node, Kernel] = {}
    for node in list(graph.nodes):
        if node._erased:  # with an earlier stretch
            continue
        if (kernel := as_kernel(node)) and _is_listable(kernel):
            kernels[node] = kernel
        elif _must_follow(node, kernels):
            yield [*kernels.values()], node
            kernels = {}


def _results(kernel: Kernel) -> list[Node]:
    results = value(kernel.node)
    return (
        [kernel.node] if isinstance(results, Tensor) else [*map(kernel.result, range(len(results)))]
    )


def _views(tensor: Node) -> list[Node]:
    """Itself and all its views."""
    return [tensor, *(one for user in tensor.users if is_view(user) for one in _views(user))]


def _step(kernel: Kernel, slots: list[Node], constants: dict[Node, Tensor]) -> Step:
    arguments = kernel.arguments()
    tensors = map_arg(arguments, lambda node: constants.get(node, value(node)))
    call = PASSES[kernel.name].describe(*tensors.values())
    if kernel.name in LAYERS and kernel["weight"] in constants:
        call = with_constant_filter(call)
    names = (output.name for output in call.outputs)
    nodes = arguments | dict(zip(names, _results(kernel), strict=True))

    def place(node: Node) -> tuple[int, int]:
        if node in slots:
            return slots.index(node), 0
        return slots.index(base_of(node)), value(node).storage_offset() * value(node).itemsize

    return Step(call, [place(nodes[one.name]) if one else (0, 0) for one in call.operands.values()])


def _replace(module: GraphModule, kernels: list[Kernel], reader: Node) -> KernelList | None:
    members = {kernel.node for kernel in kernels}
    operands = dict.fromkeys(one for kernel in kernels for one in kernel.node.all_input_nodes)
    inputs = [one for one in operands if one.op != "get_attr" and _maker(one) not in members]
    if not inputs:
        return None
    constants = {one: getattr(module, str(one.target)) for one in operands if one.op == "get_attr"}
    results = [one for kernel in kernels for one in _results(kernel)]
    outputs = [
        result
        for result in results
        if any(
            not is_view(user) and user not in members
            for one in _views(result)
            for user in one.users
        )
    ]
    slots = [*dict.fromkeys([*inputs, *outputs, *constants, *results])]
    steps = [_step(kernel, slots, constants) for kernel in kernels]
    layouts = [layout_of(value(one), "output") for one in outputs]
    made = KernelList(steps, layouts, [*constants.values()])

    call = insert(reader, kernel_list.operator, made.number, inputs)
    keep_strides(call)
    for index, output in enumerate(outputs):
        views, new = _views(output)[1:], insert(reader, getitem, call, index)
        output.replace_all_uses_with(new)
        for view in sorted(views):
            if view < reader:
                reader.prepend(view)
    for result in reversed(results):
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
