"""Functions that have PyTorch's names, and so must do all that PyTorch's do.

Each runs on Lamina's kernels where it can, and hands any other call to PyTorch. An ordinary eager
call is simply tried, since a pass refuses what it cannot do before it writes anything. A call is
examined beforehand only where a refusal would come too late, or not at all: under the compiler,
an exporter or a tracer, in forward mode, and with a subclass of `Tensor`.
"""

import logging
from collections.abc import Callable, Container, Mapping
from functools import wraps
from inspect import cleandoc
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from lamina._core import MAX_RANK
from lamina.torch import _private, _rehearsal
from lamina.torch._compile_cache import allow_in_cached_graphs
from lamina.torch._fx import Parameters, Result, as_node, find_tracer
from lamina.torch._private import is_intercepted
from lamina.torch._tensors import why_unreadable

REAL = frozenset((torch.float16, torch.bfloat16, torch.float32, torch.float64))
INEXACT = REAL | {torch.complex64, torch.complex128}

_PLAIN_TENSORS = (Tensor, torch.nn.Parameter, *_private.TRACED_TENSORS)
_are_ordinary = frozenset(
    (
        Tensor,
        torch.nn.Parameter,
        int,
        float,
        complex,
        bool,
        str,
        tuple,
        list,
        type(None),
        torch.dtype,
    )
).issuperset

_REFUSALS = (TypeError, ValueError, RuntimeError)  # the last from the shape of a nested tensor

_ERRORS = """

Raises:
    ValueError: PyTorch refuses the shapes or the options too. The error has both messages, and is
        also caught as a `RuntimeError`.
    TypeError: The same, for a type.
"""

_log = logging.getLogger("lamina")


class BadValue(ValueError, RuntimeError, IndexError):
    """Both libraries refuse the call. This is caught as Lamina's error or as PyTorch's would be."""


class BadType(TypeError, RuntimeError, ValueError):
    """The same, for an argument of the wrong type."""


class _StandIn(NamedTuple):
    ours: Callable[..., Any]
    stock: Callable[..., Any]
    dtypes: Container[torch.dtype]


_STAND_INS: dict[str, _StandIn] = {}


def stands_in_for(
    stock: Callable[..., Any], dtypes: Container[torch.dtype] = REAL
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """stock takes the same arguments, and returns `NotImplemented` if only Lamina has the option.

    The decorated function takes tensors of the dtypes, and refuses a call by raising `TypeError` or
    `ValueError`. What PyTorch can do must be refused in Python: the compiler makes no plans.
    """

    def decorate(ours: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        name = ours.__name__
        _STAND_INS[name] = _StandIn(ours, stock, dtypes)

        @wraps(ours)
        def function(*arguments: Any, **options: Any) -> Any:
            values = (*arguments, *options.values()) if options else arguments
            if not is_intercepted() and _are_ordinary(map(type, values)):
                try:
                    return ours(*arguments, **options)
                except _REFUSALS as refusal:
                    return _after_refusal(name, arguments, options, refusal)
            if tracer := find_tracer(values):
                return as_node(tracer, function, arguments, options)
            if reason := _who_wants_pytorchs(values):
                result = _offer(name, arguments, options, reason)
                if result is not NotImplemented:
                    return result
            if is_dynamo_compiling():
                admit_to_graphs()
            return call_by_name(name, *arguments, **options)

        function.__doc__ = cleandoc(ours.__doc__ or "") + _ERRORS
        return function

    return decorate


def without(stock: Callable[..., Any], **defaults: Any) -> Callable[..., Any]:
    """PyTorch's function, for one that has these further options."""

    def call(*arguments: Any, **options: Any) -> Any:
        if any(options.pop(name, default) != default for name, default in defaults.items()):
            return NotImplemented
        return stock(*arguments, **options)

    return call


def without_hand_over(name: str) -> Callable[..., Any]:
    """Our function of that name, which raises its refusals."""
    return _STAND_INS[name].ours


def log_hand_over(name: str, reason: object) -> None:
    if not _rehearsal.is_running():
        _log.debug("%s went to PyTorch: %s", name, str(reason))


def call_by_name(name: str, /, *arguments: Any, **options: Any) -> Any:
    """One node for Dynamo, which cannot catch an operator's refusal. Autograd traces through it."""
    if reason := _why_unsuitable(_tensors(*arguments, *options.values()), _STAND_INS[name].dtypes):
        result = _offer(name, arguments, options, reason)
        if result is not NotImplemented:
            return result
    try:
        return _STAND_INS[name].ours(*arguments, **options)
    except _REFUSALS as refusal:
        return _after_refusal(name, arguments, options, refusal)


def call_stock_by_name(name: str, /, *arguments: Any, **options: Any) -> Any:
    """The same, with PyTorch's function if it has the options."""
    result = _STAND_INS[name].stock(*arguments, **options)
    return call_by_name(name, *arguments, **options) if result is NotImplemented else result


@_private.run_while_tracing
def admit_to_graphs() -> None:
    """Not at import, since that would import the compiler."""
    allow_in_cached_graphs(call_by_name)
    allow_in_cached_graphs(call_stock_by_name)


def _tensors(*values: Any) -> list[Tensor]:
    return [one for one in values if isinstance(one, Tensor)]


def _who_wants_pytorchs(values: tuple[Any, ...]) -> str | None:
    if _private.is_exporting() or torch.jit.is_tracing():  # Dynamo 2.11 knows only this spelling
        return "the graph may run where Lamina is not"
    if _private.is_forward_mode():
        return "PyTorch's forward-mode derivatives take fewer passes"
    if not is_dynamo_compiling() and _private.may_override_functions():
        return "a TorchFunctionMode may override it"
    return _why_overridden(_tensors(*values))


def _why_overridden(tensors: list[Tensor]) -> str | None:
    plain = all(type(one) in _PLAIN_TENSORS for one in tensors)
    return None if plain else "a subclass of Tensor may override it"


def _why_unsuitable(tensors: list[Tensor], dtypes: Container[torch.dtype]) -> str | None:
    for tensor in tensors:
        if reason := why_unreadable(tensor):
            return f"a tensor {reason}"
        if tensor.dtype not in dtypes or tensor.device != tensors[0].device:
            return "a tensor has a type or a device that does not suit"
        if tensor.dim() > MAX_RANK or not _has_elements(tensor):
            return "a tensor has too many axes, or may be empty"
    return _why_overridden(tensors)


def _has_elements(tensor: Tensor) -> bool:
    if isinstance(tensor.numel(), int):
        return tensor.numel() > 0
    # A size may depend on the data. Only the compiler needs this module, which is slow to import.
    from torch.fx.experimental.symbolic_shapes import guard_or_false

    return guard_or_false(tensor.numel() > 0)


def _hand_over(name: str, arguments: Any, options: Mapping[str, Any], reason: object) -> Any:
    result = _STAND_INS[name].stock(*arguments, **options)
    if result is not NotImplemented and not is_dynamo_compiling():
        log_hand_over(name, reason)
    return result


def _offer(name: str, arguments: Any, options: Mapping[str, Any], reason: str) -> Any:
    """Ours take some types that PyTorch's do not, so a refusal is not the end."""
    try:
        return _hand_over(name, arguments, options, reason)
    except torch.OutOfMemoryError:
        raise
    except _REFUSALS:
        return NotImplemented


def _after_refusal(
    name: str, arguments: Any, options: Mapping[str, Any], refusal: Exception
) -> Any:
    tensors = _tensors(*arguments, *options.values())
    if not isinstance(refusal, (TypeError, ValueError)) and not any(map(why_unreadable, tensors)):
        raise refusal
    try:
        result = _hand_over(name, arguments, options, refusal)
    except (MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        kind = BadType if isinstance(refusal, TypeError) else BadValue
        raise kind(f"{refusal}\nPyTorch refuses the call too: {error}") from None
    if result is NotImplemented:
        raise refusal
    return result
