"""Turns a pass into an operator, `torch.ops.lamina.NAME`, and a function that calls it cheaply.

The dispatcher costs tens of microseconds for an operator written in Python. So a plain eager call
goes straight to the launcher, and only what needs the operator takes it: compilation, tracing,
function transforms, modes, subclasses and lazy views.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch._C import (
    _are_functorch_transforms_active,
    _is_torch_function_mode_enabled,
    _is_tracing,
    _len_torch_dispatch_stack,
)
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction
from torch.compiler import is_compiling

from lamina import _devices
from lamina._core import DISPATCHER
from lamina._passes.call import Call
from lamina._passes.layout import Layout
from lamina.torch._launch import Pass, bridge, held_plans, release_workspace

Gradients = tuple[torch.Tensor | None, ...]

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
    """As `lamina.clear_plan_cache`, and also the operators' plans and this thread's workspace."""
    held_plans.release()
    release_workspace()
    _devices.clear_plan_cache()


def is_intercepted() -> bool:
    return (
        is_compiling()
        or _len_torch_dispatch_stack() > 0
        or _are_functorch_transforms_active()
        or _is_torch_function_mode_enabled()
        or _is_tracing()
        or forward_ad._current_level >= 0
    )


def needs_dispatcher(arguments: tuple[Any, ...]) -> bool:
    return is_intercepted() or bridge.route(arguments) == DISPATCHER


class Rules:
    """What an operator needs besides its pass. By default it has no derivative."""

    results = "Tensor"
    differentiable_results = 1  # the leading ones
    written: tuple[str, ...] = ()  # the tensors that the pass changes

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        """Keeps what backward needs, besides ctx.parameters: the arguments after the tensors."""

    # Takes ctx and the gradients of those results. Returns the gradients of the leading inputs.
    backward: Callable[..., Gradients] | None = None
    # Takes the operator, the mapped axis's size, its place in each argument, and the arguments.
    vmap: Callable[..., tuple[Any, Any]]


def _autograd_function(
    name: str, base: type, run: Callable[[tuple[Any, ...]], Any], tensors: int, rules: type[Rules]
) -> Callable[..., Any]:
    save, more = rules.save, rules.differentiable_results - 1

    def forward(ctx: Any, *arguments: Any) -> Any:
        output = run(arguments)
        ctx.parameters = arguments[tensors:]
        save(ctx, arguments, output)
        return output

    def backward(ctx: Any, grad: torch.Tensor | None, *others: Any) -> tuple[Any, ...]:
        if rules.backward is None:
            raise NotImplementedError(f"lamina: {name} has no derivative")
        grads = () if grad is None else rules.backward(ctx, grad, *others[:more])
        return grads + (None,) * (len(ctx.needs_input_grad) - len(grads))

    def jvp(ctx: Any, *_: Any) -> Any:
        raise NotImplementedError(f"lamina: {name} has no forward-mode derivative")

    methods = {method.__name__: staticmethod(method) for method in (forward, backward, jvp)}
    function: Any = type("Lamina" + name.title().replace("_", ""), (base,), methods)
    # The base class's own apply would repeat the checks of needs_dispatcher.
    return super(_SingleLevelFunction, function).apply


def _register_autograd(name: str, operator: Any, tensors: int, rules: type[Rules]) -> None:
    """`torch.library.register_autograd` fails under `torch.func.grad`, and gives zeros under `jvp`.

    This kernel records one level at a time instead, as those of PyTorch's own operators do.
    """

    def below_autograd(arguments: tuple[Any, ...]) -> Any:
        # A Function turns both modes off, but outer transforms still have to record.
        *arguments, (keys, reverse_mode, forward_mode) = arguments  # type: ignore[assignment]
        with (
            torch.set_grad_enabled(reverse_mode),
            forward_ad._set_fwd_grad_enabled(forward_mode),
            torch._C._AutoDispatchBelowAutograd(),
        ):
            return operator.redispatch(keys & torch._C._after_autograd_keyset, *arguments)

    class WithoutState(rules):  # type: ignore[valid-type, misc]
        @staticmethod
        def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
            ctx.parameters = ctx.parameters[:-1]
            rules.save(ctx, arguments[:-1], output)

    apply = _autograd_function(name, _SingleLevelFunction, below_autograd, tensors, WithoutState)

    def kernel(keys: Any, *arguments: Any) -> Any:
        state = (keys, torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled())
        with enable_single_level_autograd_function():
            return apply(*arguments, state)

    _library.impl(name, kernel, "Autograd", with_keyset=True)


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


def define(name: str, describe: Callable[..., Call], rules: type[Rules]) -> Callable[..., Any]:
    kernel = PASSES[name] = Pass(describe)
    launch, tensors = kernel.launch, len(kernel.tensors)
    _library.define(name + _schema(kernel, rules), tags=[torch.Tag.pt2_compliant_tag])
    operator = getattr(torch.ops.lamina, name).default

    for key in ("CPU", "CUDA"):
        _library.impl(name, lambda *arguments: launch(arguments), key)
    torch.library.register_fake(operator, kernel.fake, lib=_library)
    torch.library.register_vmap(operator, partial(_map, operator, rules), lib=_library)
    _register_autograd(name, operator, tensors, rules)
    record = _autograd_function(name, torch.autograd.Function, launch, tensors, rules)
    launch_or_route, is_grad_enabled = kernel.launch_or_route, torch.is_grad_enabled

    def call(*arguments: Any) -> Any:
        if is_intercepted():
            return operator(*arguments)
        result = launch_or_route(arguments, is_grad_enabled())
        if type(result) is not int:
            return result
        return operator(*arguments) if result == DISPATCHER else record(*arguments)

    return call


def _map(operator: Any, rules: type[Rules], info: Any, dims: Any, *arguments: Any) -> Any:
    return rules.vmap(operator, info.batch_size, dims, *arguments)
