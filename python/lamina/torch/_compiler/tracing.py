"""Keeping a model in one graph where an older Dynamo would break it for no good reason.

A tensor never equals a string, but Dynamo cannot trace that question. diffusers' video autoencoders
ask it of their kept frames inside a loop, so most of their layers would not be compiled at all.
"""

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import torch

from lamina.torch import _private


def _compare(
    answer: bool, usual: Callable[..., Any], tracer: Any, operands: Any, named: Any
) -> Any:
    if isinstance(operands[1].value, str):
        return _private.variables.ConstantVariable.create(answer)
    return usual(tracer, operands, named)


def allow_comparisons_with_strings() -> None:
    """It must run before Dynamo does, and so reaches every back end."""
    if torch.__version__ >= "2.16":
        return
    with suppress(AttributeError):
        variables = _private.variables
        for question, answer in [(operator.eq, False), (operator.ne, True)]:
            builtin = variables.BuiltinVariable(question)
            key = question, variables.TensorVariable, variables.ConstantVariable
            handler = partial(_compare, answer, builtin._handle_insert_op_in_graph)
            builtin.call_function_handler_cache[key] = handler
