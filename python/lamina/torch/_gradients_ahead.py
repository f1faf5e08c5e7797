"""Compiling the kernels of a layer's gradients while the forward pass goes on.

A GPU compiles each new kernel for about a second, and two thirds of a network's are for gradients.
To learn which, another thread runs the operator and its backward pass on tensors without memory.
"""

import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch
from torch import Tensor

# While `passes` is set, the fake kernels add their passes and arguments to it.
rehearsal = threading.local()


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_name_prefix="lamina-compiler")


def _without_memory(argument: Any) -> Any:
    if not isinstance(argument, Tensor):
        return argument
    twin = torch.empty_strided(
        argument.shape, argument.stride(), dtype=argument.dtype, device="meta"
    )
    return twin.requires_grad_(argument.requires_grad)


def _passes_of_gradients(operator: Callable[..., Any], arguments: list[Any]) -> list[Any]:
    results = operator(*arguments)
    result = results if isinstance(results, Tensor) else results[0]
    leaves = [one for one in arguments if isinstance(one, Tensor) and one.requires_grad]
    found = rehearsal.passes = []
    try:
        torch.autograd.grad(result, leaves, torch.empty_like(result), allow_unused=True)
    finally:
        del rehearsal.passes
    return found


def _rehearse(operator: Callable[..., Any], arguments: list[Any], device: torch.device) -> None:
    with contextlib.suppress(Exception):  # it comes again in the real backward pass, as it should
        for kernel, given in _passes_of_gradients(operator, arguments):
            _threads().submit(kernel.planner(device, *given))


def start(operator: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    if torch.is_anomaly_enabled():  # its checks would fail without values, and say so
        return
    twins = [*map(_without_memory, arguments)]
    with contextlib.suppress(RuntimeError):  # Python is ending, and starts no more threads
        _threads().submit(_rehearse, operator, twins, arguments[0].device)
