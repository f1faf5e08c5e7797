"""Turning the weights into constants, when the caller has promised with `freezing` that they are.

Dynamo does this itself only under Inductor's global setting, as it never sees a back end's options.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, GraphModule, Node
from torch.nn import Parameter

from lamina.torch import _private
from lamina.torch._compiler.graphs import example
from lamina.torch._stand_in import call_by_name


def _is_running_statistic(node: Node, given: Tensor) -> bool:
    """Other buffers may hold a model's state, which changes from call to call."""
    return _private.belongs_to_a_module(given) and all(
        user.target is call_by_name and user.args[0] == "batch_norm" and user.args[1] is not node
        for user in node.users
    )


def _is_weight(node: Node, given: Any) -> bool:
    if _private.source_of_input(node) is None or type(given) not in (Tensor, Parameter):
        return False
    is_fixed = all(isinstance(size, int) for size in example(node).shape)
    return is_fixed and (isinstance(given, Parameter) or _is_running_statistic(node, given))


def _holding(module: GraphModule, weights: dict[Node, Tensor]) -> GraphModule:
    """A copy in which those inputs are attributes. Dynamo goes on reading the original."""
    graph, copies = Graph(), dict[Node, Node]()
    for node in module.graph.find_nodes(op="placeholder"):
        if node not in weights:
            copies[node] = _private.copy_input(graph, node)
    for node, weight in weights.items():
        name = f"frozen_{node.name}"
        if isinstance(weight, Parameter):
            module.register_parameter(name, weight)
        else:
            module.register_buffer(name, weight)
        _private.tie_to_graph(module, name, _private.source_of_input(node))
        copies[node] = graph.get_attr(name)
        copies[node].meta = dict(node.meta)
    graph.output(graph.graph_copy(module.graph, copies))
    return _private.with_graph(module, graph)


def compile_frozen(
    compile: Callable[..., Callable[..., Any]], module: GraphModule, inputs: Sequence[Any]
) -> Callable[..., Any]:
    """The result serves these very weights, and another model compiles its own."""
    given = dict(zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True))
    weights = {node: one for node, one in given.items() if _is_weight(node, one)}
    if not weights:
        return compile(module, inputs)
    kept = [place for place, node in enumerate(given) if node not in weights]
    compiled = compile(_holding(module, weights), [inputs[place] for place in kept])
    return lambda *arguments: compiled(*[arguments[place] for place in kept])


def applies(settings: dict[str, Any]) -> bool:
    promised = settings.get("freezing", _private.inductor_config.freezing)
    return promised and not torch.is_grad_enabled()
