"""Turns a pass into an operator, `torch.ops.lamina.NAME`, and a function that calls it cheaply.

The dispatcher costs tens of microseconds for an operator written in Python. So a plain eager call
goes straight to the launcher, and only what needs the operator takes it: compilation, tracing,
function transforms, modes, subclasses and lazy views.

Exported programs name these operators. So an operator keeps its name, its results and their
layouts, and gains only parameters with defaults.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch.utils.flop_counter import register_flop_formula

from lamina import _devices
from lamina._core import DISPATCHER
from lamina._passes.call import Call
from lamina._passes.layout import Layout
from lamina.torch._allocators import release_workspace
from lamina.torch._autocast import autocast
from lamina.torch._launch import Pass
from lamina.torch._operators import autograd
from lamina.torch._operators.rules import Rules
from lamina.torch._private import is_intercepted, is_profiling, profiled_as, without_autocast
from lamina.torch._settings import bridge

_library = torch.library.Library("lamina", "DEF")

_SCHEMA_TYPES = {
    Layout: "Tensor",
    Layout | None: "Tensor?",
    Sequence[int]: "SymInt[]",
    int: "SymInt",
    float: "float",
    float | None: "float?",
    bool: "bool",
    str: "str",
}

PASSES: dict[str, Pass] = {}  # by the operator's name


def clear_plan_cache() -> None:
    """As `lamina.clear_plan_cache`, and also this thread's workspace."""
    release_workspace()
    _devices.clear_plan_cache()


def needs_dispatcher(arguments: tuple[Any, ...]) -> bool:
    return is_intercepted() or bridge.route(arguments) == DISPATCHER


def _schema(kernel: Pass, rules: type[Rules]) -> str:
    parameters = []
    for name, kind in kernel.types.items():
        parameter = f"{_SCHEMA_TYPES[kind]} {name}"
        if name in rules.written:
            parameter = parameter.replace("Tensor", f"Tensor({'abc'[rules.written.index(name)]}!)")
        if name in kernel.defaults:
            parameter += f"={kernel.defaults[name]}".replace("()", "[]")
        parameters.append(parameter)
    return f"({', '.join(parameters)}) -> {rules.results}"


def _map(operator: Any, rules: type[Rules], info: Any, dims: Any, *arguments: Any) -> Any:
    return rules.vmap(operator, info.batch_size, dims, *arguments)


def _under_autocast(operator: Any, *arguments: Any) -> Any:
    cast = [autocast(one) for one in arguments]
    with without_autocast():
        return operator(*cast)


def _register(name: str, kernel: Pass, rules: type[Rules]) -> Any:
    _library.define(name + _schema(kernel, rules), tags=[torch.Tag.pt2_compliant_tag])
    overloads = getattr(torch.ops.lamina, name)
    operator = overloads.default
    for key in ("CPU", "CUDA"):
        _library.impl(name, lambda *arguments: kernel.launch(arguments), key)
        if rules.follows_autocast:
            _library.impl(name, partial(_under_autocast, operator), "Autocast" + key)
    recorder = autograd.dispatcher_kernel(name, operator, len(kernel.tensors), rules)
    _library.impl(name, recorder, "Autograd", with_keyset=True)
    torch.library.register_fake(operator, kernel.fake, lib=_library)
    torch.library.register_vmap(operator, partial(_map, operator, rules), lib=_library)
    if rules.flops:
        register_flop_formula(overloads)(rules.flops)
    return operator


def define(name: str, describe: Callable[..., Call], rules: type[Rules]) -> Callable[..., Any]:
    kernel = PASSES[name] = Pass(describe, rules.precision)
    operator, tensors = _register(name, kernel, rules), len(kernel.tensors)
    record = autograd.recording(name, kernel.launch_before_gradients(operator), tensors, rules)
    launch_or_route, is_grad_enabled = kernel.launch_or_route, torch.is_grad_enabled

    def call(*arguments: Any) -> Any:
        if is_intercepted():
            return operator(*arguments)
        if not is_profiling():
            return directly(arguments)
        with profiled_as(operator.name(), arguments[:tensors]):
            return directly(arguments)

    def directly(arguments: tuple[Any, ...]) -> Any:
        result = launch_or_route(arguments, is_grad_enabled())
        if type(result) is not int:
            return result
        if result != DISPATCHER:
            return record(*arguments)
        kernel.require_readable(arguments)
        return operator(*arguments)

    return call
