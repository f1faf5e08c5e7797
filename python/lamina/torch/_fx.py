"""Symbolic tracing, in which each public function is one node of the graph.

A function that is given a proxy hands itself to `as_node`. A decorator would slow every eager call,
and `torch.fx.wrap` misses a function that was imported by name.
"""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from torch.fx import Proxy


def as_node(function: Callable[..., Any], variables: Mapping[str, Any]) -> Any:
    """Records a call of the function, whose `locals()` on entry are the variables."""
    signature = inspect.signature(function)
    arguments = {name: variables[name] for name in signature.parameters}
    tracer = next(one.tracer for one in arguments.values() if isinstance(one, Proxy))
    call = signature.bind(**arguments)
    return tracer.create_proxy("call_function", function, call.args, call.kwargs)
