"""Foreseeing an eager network's kernels, while a GPU compiles the one that it needs now.

Another thread runs what is likely to come on tensors without memory, and has `_compilers` plan the
passes that it meets: the gradients of this call, and the layers that follow in the running model.
No code of the user's runs, so the inputs of those layers are guesses. A wrong one only costs time
on another core, and their gradients wait until a real call has shown the input.
"""

import contextlib
import copy
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from lamina.torch import _compilers, _private

_PATIENCE = 0.02  # seconds. A plan that takes longer is compiling.

# While `passes` is set, the fake kernels add their passes and arguments to it.
state = threading.local()
_guessed: set[tuple[int, torch.Size]] = set()  # the ids of layers, and the shapes of their inputs


def is_running() -> bool:
    """In this thread."""
    return hasattr(state, "passes")


def _without_memory(argument: Any, dtype: torch.dtype | None = None) -> Any:
    if not isinstance(argument, Tensor):
        return argument
    shape, strides, dtype = argument.shape, argument.stride(), dtype or argument.dtype
    twin = torch.empty_strided(shape, strides, dtype=dtype, device="meta")
    return twin.requires_grad_(argument.requires_grad)


@contextlib.contextmanager
def _planning(device: torch.device, for_gradients: bool) -> Iterator[None]:
    passes = state.passes = []
    try:
        yield
    finally:
        del state.passes
    for kernel, arguments in passes:
        _compilers.start(kernel.planner(device, *arguments), for_gradients)


def _rehearse(call: Callable[[], Any], device: torch.device) -> Tensor:
    """Returns the call's first result."""
    with _planning(device, for_gradients=False):
        results = call()
    return results if isinstance(results, Tensor) else results[0]


def _rehearse_gradients(result: Tensor, inputs: Sequence[Any], device: torch.device) -> None:
    leaves = [one for one in inputs if isinstance(one, Tensor) and one.requires_grad]
    with _planning(device, for_gradients=True):
        _private.gradients(result, leaves, _without_memory(result.detach()))


def _twin_of(layer: Module, kind: type[Module], dtype: torch.dtype) -> Module:
    """Under autocast, a convolution's weights have the type of its input by the time it runs."""
    twin = copy.copy(layer)
    twin.__class__ = kind
    cast = dtype if hasattr(layer, "in_channels") else None
    twin._parameters = {key: _without_memory(one, cast) for key, one in layer._parameters.items()}
    twin._buffers = {key: _without_memory(one) for key, one in layer._buffers.items()}
    vars(twin)["inplace"] = False
    return twin


def _joined(like: Tensor, channels: int) -> Tensor:
    shape, strides = [like.shape[0], channels, *like.shape[2:]], like.stride()
    order = sorted(range(like.dim()), key=lambda axis: -strides[axis])
    joined = torch.empty_permuted(shape, order, dtype=like.dtype, device="meta")
    return joined.requires_grad_(like.requires_grad)


def _guess_input(layer: Any, seen: list[Tensor]) -> Tensor:
    """Layers other than convolutions take the last tensor. One that halves its channels under a
    window is taken for a decoder's, which reads a concatenation with an earlier, larger tensor."""
    last = seen[-1]
    if not hasattr(layer, "in_channels"):
        return last
    channels, area = layer.in_channels, last[0, 0].numel()
    if channels == 2 * layer.out_channels and layer.kernel_size > layer.stride:
        for skip in reversed(seen):
            if 2 * skip.shape[1] == channels and skip[0, 0].numel() > area:
                return _joined(skip, channels)
    alike = (one for one in reversed(seen) if one.shape[1] == channels)
    return next(alike, _joined(last, channels))


def _rehearse_layers(model: Module, first: Module, x: Tensor, device: torch.device) -> None:
    """The model's layers from the first on, in the order of their definition."""
    from lamina.torch._convert import ORIGINALS, REPLACEMENTS  # which imports this module

    # Stock layers reach Lamina only under `enable`, which then takes them all.
    kinds = {ours: ours for ours in ORIGINALS} if type(first) in ORIGINALS else REPLACEMENTS
    if type(first) not in kinds or (id(first), x.shape) in _guessed:
        return
    layers, seen = [*model.modules()], [x]
    for layer in layers[layers.index(first) :]:
        if type(layer) not in kinds:
            continue
        with contextlib.suppress(Exception):  # the guess does not suit the layer
            input, twin = _guess_input(layer, seen), _twin_of(layer, kinds[type(layer)], x.dtype)
            _guessed.add((id(layer), input.shape))
            seen.append(_without_memory(_rehearse(partial(twin.forward, input), device)))


def _look_ahead(
    operator: Callable[..., Any] | None,
    arguments: list[Any],
    running: list[Module],
    device: torch.device,
) -> None:
    # An error comes again at the real call, as it should.
    with contextlib.suppress(Exception), torch.set_grad_enabled(operator is not None):
        if operator:
            _rehearse_gradients(_rehearse(partial(operator, *arguments), device), arguments, device)
        if running and hasattr(running[0], "in_channels"):
            _rehearse_layers(running[-1], running[0], arguments[0], device)


@contextlib.contextmanager
def while_compiling(
    arguments: tuple[Any, ...], operator: Callable[..., Any] | None
) -> Iterator[None]:
    """Rehearses if its body takes long, or if other kernels are compiling, in which case this one
    may be ready because it was foreseen. operator is given if autograd records the call."""
    twins, running = [*map(_without_memory, arguments)], _private.running_modules()
    patience = 0 if _compilers.are_busy() else _PATIENCE
    timer = threading.Timer(patience, _look_ahead, (operator, twins, running, arguments[0].device))
    if not torch.is_anomaly_enabled():  # its checks would fail without values, and say so
        with contextlib.suppress(RuntimeError):  # Python is ending, and starts no more threads
            timer.start()
    try:
        yield
    finally:
        if patience:
            timer.cancel()
