"""Recording an operator's calls for autograd, from its rules."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from lamina.torch import _private
from lamina.torch._operators.rules import Rules
from lamina.torch._private import is_any_autocast_enabled, without_autocast


def _apply_of(name: str, base: type, *methods: Callable[..., Any]) -> Callable[..., Any]:
    members = {method.__name__: staticmethod(method) for method in methods}
    function: Any = type("Lamina" + name.title().replace("_", ""), (base,), members)
    # The base class's own apply would repeat the checks of is_intercepted.
    return super(_private.SingleLevelFunction, function).apply


def _backward_of(name: str, rules: type[Rules]) -> Callable[..., tuple[Any, ...]]:
    more = rules.differentiable_results - 1

    def backward(ctx: Any, grad: Tensor | None, *others: Any) -> tuple[Any, ...]:
        if rules.backward is None:
            raise NotImplementedError(f"lamina: {name} has no derivative")
        if grad is None and all(one is None for one in others[:more]):
            grads: tuple[Any, ...] = ()
        elif is_any_autocast_enabled():  # a gradient keeps the type that its forward pass had
            with without_autocast():
                grads = rules.backward(ctx, grad, *others[:more])
        else:
            grads = rules.backward(ctx, grad, *others[:more])
        return grads + (None,) * (len(ctx.needs_input_grad) - len(grads))

    return backward


def recording(
    name: str, launch: Callable[[tuple[Any, ...]], Any], tensors: int, rules: type[Rules]
) -> Callable[..., Any]:
    """Launches a pass on plain tensors, and records it."""
    save = rules.save

    def forward(ctx: Any, *arguments: Any) -> Any:
        output = launch(arguments)
        ctx.parameters = arguments[tensors:]
        save(ctx, arguments, output)
        return output

    return _apply_of(name, torch.autograd.Function, forward, _backward_of(name, rules))


def dispatcher_kernel(
    name: str, operator: Any, tensors: int, rules: type[Rules]
) -> Callable[..., Any]:
    """`torch.library.register_autograd` fails under `torch.func.grad`, and gives zeros under `jvp`.

    This kernel records one level at a time instead, as those of PyTorch's own operators do.
    """

    def forward(ctx: Any, *arguments_and_state: Any) -> Any:
        *arguments, (keys, reverse_mode, forward_mode, ctx.duals) = arguments_and_state
        # A Function turns both modes off, but outer transforms still have to record.
        with (
            torch.set_grad_enabled(reverse_mode),
            _private.set_forward_grad_enabled(forward_mode),
            _private.below_autograd(),
        ):
            output = operator.redispatch(keys & _private.keys_after_autograd, *arguments)
        ctx.parameters = tuple(arguments[tensors:])
        rules.save(ctx, tuple(arguments), output)
        if ctx.duals:
            ctx.save_for_forward(*arguments[:tensors])
        return output

    def jvp(ctx: Any, *tangents: Any) -> Any:
        primals = [one if one is None else unpack_dual(one).primal for one in ctx.saved_tensors]
        arguments = [*primals, *ctx.parameters]
        with _private.set_forward_grad_enabled(True):  # for the outer transforms again
            terms = [rules.tangent(operator, arguments, i, tangents[i]) for i in ctx.duals]
            return reduce(torch.add, terms)

    apply = _apply_of(name, _private.SingleLevelFunction, forward, _backward_of(name, rules), jvp)

    def kernel(keys: Any, *arguments: Any) -> Any:
        duals = [place for place, one in enumerate(arguments[:tensors]) if _has_tangent(one)]
        state = keys, torch.is_grad_enabled(), _private.is_forward_grad_enabled(), duals
        with _private.allow_single_level_functions():
            return apply(*arguments, state)

    return kernel


def _has_tangent(tensor: Tensor | None) -> bool:
    return tensor is not None and unpack_dual(tensor).tangent is not None
