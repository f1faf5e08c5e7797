"""Symbolic tracing, in which each public function is one node of the graph.

`torch.fx.wrap` would miss a function that was imported by name.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from torch.fx import Proxy

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def find_tracer(values: Iterable[Any]) -> Any:
    for value in values:
        if isinstance(value, Proxy):
            return value.tracer
    return None


def as_node(
    tracer: Any, function: Callable[..., Any], arguments: Any, options: Mapping[str, Any]
) -> Any:
    return tracer.create_proxy("call_function", function, arguments, options)


def one_node(body: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    @wraps(body)
    def function(*arguments: Any, **options: Any) -> Any:
        if tracer := find_tracer((*arguments, *options.values())):
            return as_node(tracer, function, arguments, options)
        return body(*arguments, **options)

    return function
