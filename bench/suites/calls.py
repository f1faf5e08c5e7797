"""The cost of one eager call on a tiny tensor."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from bench.contest import Case, Contest, Suite, error_between
from lamina.torch import functional

# Each function's arguments after the input.
_ARGUMENTS: dict[str, Callable[[Case], tuple[Any, ...]]] = {
    "conv2d": lambda case: (case.random(2, 2, 3, 3), case.random(2)),
    "max_pool2d": lambda _: (2,),
    "local_response_norm": lambda _: (3,),
    "softmax": lambda _: (-1,),
    "relu": lambda _: (),
}


def _contest(case: Case, op: str, recording: bool) -> Contest:
    name = case.row["name"]
    arguments = (case.random(1, 2, 4, 4).requires_grad_(recording), *_ARGUMENTS[name](case))
    ours = partial(getattr(functional, name), *arguments)
    peer = partial(getattr(torch.nn.functional, name), *arguments)
    return Contest(
        op,
        ours,
        {"pytorch": peer},
        lambda: error_between(ours(), peer()),
        # A shared CPU's speed drifts within milliseconds; a GPU's launch queue is short.
        eager_calls=1000 if case.device == "cpu" else 50,
        report_each_call=True,
    )


def _contests(case: Case) -> Iterator[Contest]:
    yield _contest(case, "without autograd", False)
    yield _contest(case, "with autograd", True)


SUITE = Suite(lambda _: [{"name": name} for name in _ARGUMENTS], _contests)
