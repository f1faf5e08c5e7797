"""Doing without a batch norm's kernel, once its mean and variance are known."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from lamina.torch._compiler.graphs import Kernel, inline, replace, value


def count_of(norm: Kernel) -> int:
    """The values of each channel, or 0 if `replace_norm` cannot take this norm."""
    images = value(norm["input"])
    if norm["kind"] != "batch" or not norm["training"] or norm.writes_to_a_view():
        return 0
    count = images.numel() // images.shape[1]
    varies = any(
        isinstance(x, (Node, torch.SymInt)) for x in (count, norm["momentum"], norm["eps"])
    )
    return 0 if varies else count


def inverse_std_of(norm: Kernel, variance: Node) -> Node:
    return inline(norm.node, lambda one: (one + norm["eps"]).rsqrt(), variance)


def _updated(momentum: float, count: int, mean: Tensor, variance: Tensor, *running: Tensor) -> Any:
    pairs = zip(running, (mean, variance * (count / (count - 1))), strict=True)
    return [(old * (1 - momentum) + new * momentum).to(old.dtype) for old, new in pairs]


def replace_norm(norm: Kernel, variance: Node, *results: Node) -> bool:
    """results are its output, mean and inverse_std, and its mask if it has one."""
    by_place = dict(enumerate(results))
    if running := norm.written():
        old, places = zip(*running.values(), strict=True)
        update = partial(_updated, norm["momentum"], count_of(norm))
        by_place |= zip(places, inline(norm.node, update, results[1], variance, *old), strict=True)
    for part in list(norm.node.users):
        replace(part, by_place[part.args[1]])  # type: ignore[index]
    return True
