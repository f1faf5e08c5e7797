"""Showing what the compiler's back end makes of a model."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from logging.handlers import BufferingHandler
from typing import Any

import torch
from torch import Tensor

from lamina.torch._private import tree_leaves

# Tracing must run, to give its reasons, and the CPU's kernels must show in the profile.
_OPTIONS = {"fx_graph_cache": False, "cpp.enable_kernel_profile": True}
_ENOUGH_RECORDS = 1 << 30


@contextmanager
def _reasons() -> Iterator[list[logging.LogRecord]]:
    log, handler = logging.getLogger("lamina"), BufferingHandler(_ENOUGH_RECORDS)
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.DEBUG)
    try:
        yield handler.buffer
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


@contextmanager
def _leaving_unchanged(model: torch.nn.Module, gpus: set[torch.device]) -> Iterator[None]:
    buffers = [(one, one.clone()) for one in model.buffers()]
    try:
        with torch.random.fork_rng(gpus):
            yield
    finally:
        with torch.no_grad():
            for buffer, before in buffers:
                buffer.copy_(before)


def _step(compiled: Callable[..., Any], inputs: Any, options: Any, leaves: list[Tensor]) -> None:
    results = tree_leaves(compiled(*inputs, **options))
    outputs = [one for one in results if isinstance(one, Tensor) and one.requires_grad]
    if outputs and leaves:
        torch.autograd.grad(outputs, leaves, [one.detach() for one in outputs], allow_unused=True)


def _part(name: str) -> tuple[str, str] | None:
    """Who runs an event of the profile, and what it is."""
    if name.startswith("lamina::"):
        return "Lamina", name.removeprefix("lamina::")
    if name.startswith("aten::"):
        return "PyTorch", name.removeprefix("aten::")
    if name.startswith("triton_") or "cpp_fused" in name:
        return "Inductor", name.partition("fused_")[2].rstrip("0123456789").strip("_") or "copies"
    return None


def _parts(events: Iterable[Any]) -> Iterator[tuple[tuple[str, str], Any]]:
    for event in events:
        if part := _part(event.name):
            yield part, event
        else:
            yield from _parts(event.cpu_children)


def _table(events: Iterable[Any], on_gpu: bool) -> list[str]:
    times = defaultdict(list)
    on_host = torch.autograd.DeviceType.CPU
    roots = [one for one in events if one.cpu_parent is None and one.device_type == on_host]
    for part, event in _parts(roots):
        times[part].append(event.device_time_total if on_gpu else event.cpu_time_total)
    whole = sum(map(sum, times.values()))
    lines = [f"{'ms':>9} {'share':>6} {'calls':>6}  {'run by':<9} work"]
    for (owner, work), each in sorted(times.items(), key=lambda row: -sum(row[1])):
        if (time := sum(each)) > 0:
            lines.append(f"{time / 1e3:9.3f} {time / whole:6.1%} {len(each):6}  {owner:<9} {work}")
    return [*lines, f"{whole / 1e3:9.3f} in all, {'on the GPU' if on_gpu else 'on the CPU'}"]


def report(model: torch.nn.Module, *inputs: Any, **options: Any) -> None:
    """Compiles the model with Lamina's back end, and prints the parts of one run and their times.

    inputs and options are the arguments of the model. The run has a backward pass if the outputs
    need gradients. The model is left as it was.

    Raises:
        TypeError: model is not a `torch.nn.Module`.
    """
    from lamina.torch._compiler import backend  # which imports the compiler

    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model: expected a torch.nn.Module, got {type(model).__name__}")
    tensors = [*model.parameters(), *tree_leaves((inputs, options))]
    tensors = [one for one in tensors if isinstance(one, Tensor)]
    gpus = {one.device for one in tensors if one.is_cuda}
    compiled = torch.compile(model, backend=partial(backend, options=_OPTIONS))
    step = partial(_step, compiled, inputs, options, [one for one in tensors if one.requires_grad])
    with _leaving_unchanged(model, gpus), _reasons() as records:
        step()
        with torch.profiler.profile() as profile:
            step()
        reasons = dict.fromkeys(record.getMessage() for record in records)
    lines = _table(profile.events() or (), bool(gpus))
    lines += ["", "Inductor compiles the operations that Lamina lacks or cannot fuse."]
    print("\n".join([*lines, *reasons]))
