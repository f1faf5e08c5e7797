"""Reading and editing the graph. Each edit keeps the fake values of the nodes that it touches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import getitem
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.fx import Graph, Node, map_arg
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from lamina.torch import _private
from lamina.torch._operators.registry import PASSES

aten = torch.ops.aten
CAST = torch.ops.prims.convert_element_type.default

# Each key is an operator, or the name of one of ours. Its rules are tried in turn, until one
# gives True to say that the node is gone or settled; one that only edits it gives False.
Rules: TypeAlias = Mapping[Any, Sequence[Callable[[Any], bool]]]

_RUNNING = ("running_mean", "running_var")

# What tells the partitioner whether a node runs forward, backward, or both.
_REGION = ("partitioner_tag", "recompute", "ac_graph_id")
_INHERITED = (*_REGION, "custom", "stack_trace", "nn_module_stack", "fwd_nn_module_stack", "seq_nr")


def value(argument: Any) -> Any:
    return map_arg(argument, lambda node: node.meta.get("val"))


def example(argument: Any) -> Any:
    """As `value`, of one argument in Dynamo's graph."""
    return argument.meta.get("example_value") if isinstance(argument, Node) else argument


def are_equal(first: Any, second: Any) -> bool:
    """Of sizes, whatever values the dynamic ones take."""
    if isinstance(first, Sequence):
        first, second = tuple(first), tuple(second)
    return statically_known_true(sym_eq(first, second))


def is_call(node: Any, *targets: Any) -> bool:
    return isinstance(node, Node) and node.op == "call_function" and node.target in targets


def is_backward(node: Node) -> bool:
    return node.meta.get("partitioner_tag") == "is_backward"


def is_pointwise(node: Node) -> bool:
    return torch.Tag.pointwise in getattr(node.target, "tags", ()) and not node.is_impure()


def is_view(node: Node) -> bool:
    """One of the parts of a split is one too."""
    maker = node.all_input_nodes[0] if node.target is getitem else node
    return getattr(maker.target, "is_view", False) or is_call(maker, aten._unsafe_view.default)


def base_of(node: Node) -> Node:
    return base_of(node.all_input_nodes[0]) if is_view(node) else node


def maker_of(tensor: Node) -> Node:
    """The node that gave the tensor its memory, perhaps as one of several results."""
    base: Any = base_of(tensor)
    return base.args[0] if base.target is getitem else base


def shares_an_input(node: Node) -> bool:
    """The graph may overwrite an input as its forward pass ends, so a copy of one must stay."""
    return base_of(node).op != "call_function"


def factor_of(node: Any) -> float | None:
    """If the node multiplies a tensor by a number of ordinary size, and keeps its type."""
    if not is_call(node, aten.mul.Tensor) or type(node.args[1]) not in (int, float):
        return None
    is_ordinary = 2**-20 < abs(node.args[1]) < 2**20
    return node.args[1] if is_ordinary and value(node.args[0]).dtype == value(node).dtype else None


def inverse_of(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=lambda axis: order[axis] % len(order))


def in_one_region(first: Node, second: Node) -> bool:
    return all(first.meta.get(key) == second.meta.get(key) for key in _REGION)


@contextmanager
def fake_execution(graph: Graph) -> Iterator[None]:
    values = [node.meta.get("val") for node in graph.nodes]
    with (
        _private.detect_fake_mode(values),
        _private.enable_python_dispatcher(),
        _private.without_autocast(),
        torch.no_grad(),
    ):
        yield


def refresh(node: Node) -> None:
    function: Any = node.target
    node.meta["val"] = function(*value(node.args), **value(node.kwargs))
    for stale in ("tensor_meta", "eager_input_vals"):
        node.meta.pop(stale, None)
    for user in node.users:
        if user.target is getitem:
            refresh(user)


def keep_strides(node: Node) -> None:
    """Inductor then gives the node's inputs the strides that they have now."""
    node.meta["eager_input_vals"] = value(node.args), value(node.kwargs)


def _inherit(node: Node, model: Node) -> None:
    node.meta.update({key: model.meta[key] for key in _INHERITED if key in model.meta})


def insert(
    before: Node, target: Any, *arguments: Any, like: Node | None = None, **options: Any
) -> Node:
    """The new node runs in the region of like, or else in that of the node it comes before."""
    with before.graph.inserting_before(before):
        node = before.graph.call_function(target, arguments, options)
    _inherit(node, like or before)
    refresh(node)
    return node


def inline(before: Node, function: Callable[..., Any], *inputs: Node | None) -> Any:
    """Inserts what a function of tensors does, in the operators that Inductor compiles."""
    present = [node for node in inputs if node is not None]

    def call(*tensors: Tensor) -> Any:
        remaining = iter(tensors)
        return function(*[node and next(remaining) for node in inputs])

    # A node that is given twice must still make two inputs.
    examples = [one.detach() if isinstance(one, Tensor) else one for one in value(present)]
    traced = make_fx(call, _private.decompositions())(*examples).graph
    traced.eliminate_dead_code()
    copies = dict(zip(traced.find_nodes(op="placeholder"), present, strict=True))
    with before.graph.inserting_before(before):
        results = before.graph.graph_copy(traced, copies)
    for node in set(copies.values()) - set(present):
        _inherit(node, before)
    return results


def erase_if_unused(node: Node) -> None:
    """Then the same for its inputs, so that a count of users is never stale."""
    if node.users or node.op != "call_function" or node.is_impure() or node._erased:
        return
    inputs = node.all_input_nodes
    node.graph.erase_node(node)
    for one in inputs:
        erase_if_unused(one)


def replace(old: Node, new: Node) -> bool:
    """Gives True, for a rule to return."""
    old.replace_all_uses_with(new, lambda user: user is not new)
    erase_if_unused(old)
    return True


class Kernel:
    """A call of one of Lamina's operators, whose arguments go by name.

    Autograd wraps a call that updates running statistics. That one reads like any other, but lacks
    those two arguments.
    """

    def __init__(self, node: Node, operator: Any) -> None:
        self.node, self.operator = node, operator
        self.name: str = operator.name().removeprefix("lamina::")
        self.is_wrapped = node.target is not operator

    def __getitem__(self, name: str) -> Any:
        return self.arguments()[name]

    def arguments(self) -> dict[str, Any]:
        description = PASSES[self.name]
        given = () if self.is_wrapped else self.node.args
        absent = dict.fromkeys(description.types) | description.defaults
        named = {name: one for name, one in self.node.kwargs.items() if name in absent}
        return absent | dict(zip(description.types, given, strict=False)) | named

    def update(self, **changes: Any) -> None:
        before = self.node.all_input_nodes
        if self.is_wrapped:
            self.node.kwargs = {**self.node.kwargs, **changes}
        else:
            self.node.args, self.node.kwargs = tuple((self.arguments() | changes).values()), {}
        refresh(self.node)
        for one in before:
            erase_if_unused(one)

    def result(self, index: int = 0) -> Node:
        if isinstance(value(self.node), Tensor):
            return self.node
        for user in self.node.users:
            if user.args[1] == index:
                return user
        return insert(self.node.next, getitem, self.node, index, like=self.node)

    def written(self) -> dict[str, tuple[Node, int]]:
        """Of a wrapped call: each running statistic, and the place of its new value among the
        results. For a view it gives the whole tensor."""
        bases: Any = self.node.kwargs.get("_all_bases", ())
        first = len(value(self.node)) - len(bases)
        places: Any = {name: self.node.kwargs.get(f"_{name}_base_index") for name in _RUNNING}
        return {name: (bases[i], first + i) for name, i in places.items() if i is not None}

    def writes_to_a_view(self) -> bool:
        keys = [f"_{name}_{key}" for name in _RUNNING for key in ("size", "slice_dim")]
        return any(key in self.node.kwargs for key in keys)

    def is_batched(self) -> bool:
        """Of a convolution, which may also take a single image."""
        return value(self.node)[0].dim() == len(self["stride"]) + 2

    def reach(self, operand: Node) -> bool:
        """Moves the call down to just after the operand, unless a result is needed sooner."""
        if operand < self.node:
            return True
        results = list(self.node.users)
        if any(user <= operand for result in results for user in result.users):
            return False
        for node in (*results, self.node):
            operand.append(node)
        return True


def as_kernel(node: Any, *names: str) -> Kernel | None:
    if not isinstance(node, Node) or node.op != "call_function":
        return None
    operator: Any = node.args[0] if node.target is _private.AUTO_FUNCTIONALIZED else node.target
    if getattr(operator, "namespace", None) != "lamina":
        return None
    kernel = Kernel(node, operator)
    return kernel if kernel.name in (names or PASSES) else None


def source_of(node: Any, *names: str) -> Kernel | None:
    """The kernel whose first result the node is."""
    if is_call(node, getitem):
        return as_kernel(node.args[0], *names) if node.args[1] == 0 else None
    return as_kernel(node, *names)


def sole_source(node: Any, user: Node, *names: str) -> Kernel | None:
    """The same, if the user alone reads it, and so may be fused into it."""
    kernel = source_of(node, *names)
    return kernel if kernel and len(node.users) == 1 and in_one_region(kernel.node, user) else None


def kernels_of(graph: Graph) -> list[Kernel]:
    return [kernel for node in graph.nodes if (kernel := as_kernel(node))]


def apply_rules(graph: Graph, rules: Rules) -> None:
    """From the first node to the last. A rule takes a `Kernel` for an operator of ours."""
    for node in list(graph.nodes):
        if node.op == "call_function" and not node._erased:
            kernel = as_kernel(node)
            any(
                rule(kernel or node)
                for rule in rules.get(kernel.name if kernel else node.target, ())
            )
