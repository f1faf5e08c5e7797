"""Turning the weights into constants, when the caller has promised with `freezing` that they are.

Dynamo does this itself only under Inductor's global setting, as it never sees a back end's options.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.nn import Parameter

from lamina.torch import _private
from lamina.torch._compiler import model_guards
from lamina.torch._compiler.graphs import example
from lamina.torch._stand_in import call_by_name


def _is_running_statistic(node: Node) -> bool:
    """Other buffers may hold a model's state, which changes from call to call."""
    return all(
        user.target is call_by_name and user.args[0] == "batch_norm" and user.args[1] is not node
        for user in node.users
    )


def _is_weight(node: Node, given: Any) -> bool:
    """A parameter that the caller passes, such as a latent under optimisation, is an input."""
    model = _private.model_on_the_way(_private.source_of_input(node))
    if model is None or type(given) not in (Tensor, Parameter):
        return False
    is_fixed = all(isinstance(size, int) for size in example(node).shape)
    return is_fixed and (isinstance(given, Parameter) or _is_running_statistic(node))


def _hold(module: GraphModule, weights: dict[Node, Tensor]) -> None:
    """Makes those inputs attributes, so that Dynamo no longer fetches them. It holds aliases, since
    a parameter can be given other memory, of another type or layout."""
    graph, models = module.graph, dict[Any, None]()
    first = next(node for node in graph.nodes if node.op != "placeholder")
    for node, weight in weights.items():
        name = f"frozen_{node.name}"
        if isinstance(weight, Parameter):
            with torch.inference_mode(weight.is_inference()):
                module.register_parameter(name, Parameter(weight.detach(), weight.requires_grad))
        else:
            module.register_buffer(name, weight.detach())
        models[_private.tie_to_graph(module, name, _private.source_of_input(node))] = None
        with graph.inserting_before(first):
            held = graph.get_attr(name)
        held.meta = dict(node.meta)
        node.replace_all_uses_with(held)
        graph.erase_node(node)
    module.recompile()
    for model in models:
        with suppress(AttributeError):  # then this version of Dynamo keeps its own
            model_guards.condense(model, weights.values())


def compile_frozen(
    compile: Callable[..., Callable[..., Any]], module: GraphModule, inputs: Sequence[Any]
) -> Callable[..., Any]:
    """The result serves these very weights, and another model compiles its own."""
    given = dict(zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True))
    weights = {node: one for node, one in given.items() if _is_weight(node, one)}
    _hold(module, weights)
    return compile(module, [one for node, one in given.items() if node not in weights])


def applies(settings: dict[str, Any]) -> bool:
    promised = settings.get("freezing", _private.inductor_config.freezing)
    return promised and not torch.is_grad_enabled()
