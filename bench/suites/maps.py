"""The memory-bound operations, against eager PyTorch and torch.compile."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from bench.contest import WORKLOADS, Case, Contest, Row, Suite, layer_contests
from lamina.torch import functional


class _Map(NamedTuple):
    call: Callable[[Any, Tensor], Tensor]  # takes either package's functional module
    saved: int  # how many tensors of the input's size the backward pass has to read again


_MAPS = {
    "lrn": _Map(lambda f, x: f.local_response_norm(x, 5, 1e-4, 0.75, 2.0), 1),
    "max_pool": _Map(lambda f, x: f.max_pool2d(x, 3, 2), 0),
    "softmax": _Map(lambda f, x: f.softmax(x, 1), 1),
    "relu": _Map(lambda f, x: f.relu(x), 1),
}


def _rows(_: bool) -> list[Row]:
    return [{**row, "map": name} for row in WORKLOADS["maps"] for name in _MAPS]


def _contests(case: Case) -> Iterator[Contest]:
    row, name = case.row, case.row["map"]
    call, saved = _MAPS[name]
    x = case.random(case.batch, row["c"], row["hw"], row["hw"])
    y = call(functional, x)
    peers: dict = {"pytorch": lambda x: call(torch.nn.functional, x)}
    forward, both = layer_contests(case, name, lambda x: call(functional, x), peers, [x], y.shape)
    forward.bytes = x.nbytes + y.nbytes
    both.bytes = 2 * forward.bytes + saved * x.nbytes
    forward.shape_class = both.shape_class = name
    yield from (forward, both)


SUITE = Suite(_rows, _contests)
