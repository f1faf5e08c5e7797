"""Whole networks: the compiler's back end against Inductor, and `enable` against eager PyTorch."""

import copy
import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
import torch._inductor.config
from torch import Tensor
from torch.nn import Module

import lamina.torch
from bench import models
from bench.contest import (
    DTYPES,
    MOST_TIMES_PYTORCHS_ERROR,
    TOLERANCES,
    Case,
    Contest,
    Form,
    Row,
    Suite,
)

_STEPS_WITHOUT_GRAPHS = 5
_MOST_BATCHES = 16
_HALF_SCALE = 2**-10  # or a sum over a U-Net's pixels overflows float16, in PyTorch too


@contextmanager
def _enabled() -> Iterator[None]:
    lamina.torch.enable()
    try:
        yield
    finally:
        lamina.torch.disable()


def _frozen() -> Any:
    """Only as a global setting does freezing reach the peer's weights."""
    return torch._inductor.config.patch(freezing=True)


class _Job:
    """One way to run a copy of the network. Training has autocast, and inference narrow weights."""

    def __init__(
        self,
        case: Case,
        network: Module,
        images: Tensor,
        backend: str | None = None,
        context: Callable[[], Any] = nullcontext,
        dtype: torch.dtype | None = None,
    ) -> None:
        self._training, self._dtype = case.row["training"], dtype or DTYPES[case.type]
        self._autocasts = self._training and self._dtype.itemsize == 2
        self._scales = case.type == "fp16"
        stored = torch.float32 if self._autocasts else self._dtype
        self.network, self._images = copy.deepcopy(network).to(stored), images.to(stored, copy=True)
        self._run: Callable[[Tensor], Tensor] = self.network
        self._context = context
        if backend:
            self._run = torch.compile(self.network, backend=backend, dynamic=False)
            self._context = context if self._training else _frozen
        parameters = self.network.parameters()
        # Any other rate would soon take float16 to infinity, on these gradients.
        self._optimiser = torch.optim.SGD(parameters, 0.0, momentum=0.9, fused=True)

    def _passes(self) -> Tensor:
        kind = self._images.device.type
        with self._context(), torch.set_grad_enabled(self._training):
            with torch.autocast(kind, self._dtype, self._autocasts, cache_enabled=False):
                output = self._run(self._images)
            if self._training:
                grad = output.detach().cos()
                output.backward(grad.mul_(_HALF_SCALE) if self._scales and grad.dim() > 2 else grad)
        return output.detach()

    def step(self) -> None:
        self._passes()
        if self._training:
            self._optimiser.step()
            self._optimiser.zero_grad()

    def results(self, state: dict[str, Tensor], images: Tensor) -> dict[str, Tensor]:
        """The output, every gradient and every buffer, after one run from that state."""
        if self._training:
            self.network.load_state_dict(state)
        self._images.copy_(images)
        found = {"output": self._passes(), **dict(self.network.named_buffers())}
        for name, parameter in self.network.named_parameters():
            if parameter.grad is not None:
                found[name], parameter.grad = parameter.grad, None
        return {name: one.to(torch.float64, copy=True) for name, one in found.items()}


def _times_pytorchs_error(case: Case, network: Module, images: Tensor, ours: _Job) -> float:
    """The worst of any tensor. A large batch fits a GPU only in strict float32, not in float64.

    The error of a tensor with a few elements varies severalfold from batch to batch. So while one
    looks too large, the squared errors of further batches are added.
    """
    exact_type = torch.float32 if case.on_gpu and case.type != "fp32" else torch.float64
    stock, exact = _Job(case, network, images), _Job(case, network, images, dtype=exact_type)
    state, squares = network.state_dict(), torch.zeros(())
    for _ in range(_MOST_BATCHES):
        # Around 0, the first running means would be little but their rounding errors.
        images = torch.randn_like(images) + 0.5
        with torch.backends.cudnn.flags(enabled=True, benchmark=False, allow_tf32=False):
            right = exact.results(state, images)
            torch.backends.cudnn.allow_tf32 = case.type == "tf32"
            theirs = stock.results(state, images)
        found = ours.results(state, images)
        errors = [
            torch.stack([(found[name] - one).norm(), (theirs[name] - one).norm(), one.norm()])
            for name, one in right.items()
        ]
        squares = squares + torch.stack(errors).square()
        our_error, their_error, size = squares.sqrt().T
        rounding = size * torch.finfo(DTYPES[case.type]).eps  # which PyTorch may escape by luck
        ratios = (our_error / torch.maximum(their_error, rounding)).where(our_error != 0, 0)
        if (worst := ratios.max().item()) <= MOST_TIMES_PYTORCHS_ERROR:
            break
        print(f"{case}: {[*right][ratios.argmax()]} has {worst:.1f} times PyTorch's error so far")
    return worst


def _network(case: Case) -> tuple[Module, Tensor]:
    row = case.row
    with torch.device(case.device):
        network = models.build(row["source"])
    models.expose_layers(network)
    for weight in network.parameters():  # a video decoder has filters of both ranks
        weight.data = weight.data.to(memory_format=case.memory_format(weight.dim()))
    return network.train(row["training"]), case.random(case.batch, *row["image"])


def _contest(case: Case, op: str, ours: _Job, forms: dict[str, Form], check: Any) -> Contest:
    scale = MOST_TIMES_PYTORCHS_ERROR / TOLERANCES[case.type]
    return Contest(
        op, ours.step, forms, check, tolerance_scale=scale, ahead=[*forms.values(), ours.step]
    )


_prepared: dict[str, list[Contest]] = {}  # a frozen network would be compiled again


def _compiled(case: Case) -> Iterator[Contest]:
    if str(case) in _prepared:
        yield from _prepared.pop(str(case))
        return
    network, images = _network(case)
    ours = _Job(case, network, images, "lamina")
    peers = {"torch.compile": _Job(case, network, images, "inductor").step} if case.compile else {}
    if not case.recorded and not (case.on_gpu and case.compile):
        peers["pytorch"] = _Job(case, network, images).step
    check = functools.cache(lambda: _times_pytorchs_error(case, network, images, ours))
    contests = [_contest(case, "step", ours, peers, check)]
    contests[0].peer_left_out = "" if case.compile else "torch.compile"
    if case.on_gpu and not case.recorded:
        eager = _contest(case, "step without graphs", ours, peers, check)
        eager.eager_calls, eager.report_each_call = _STEPS_WITHOUT_GRAPHS, True
        contests.append(eager)
    _prepared[str(case)] = contests
    yield from contests


def _eager(case: Case) -> Iterator[Contest]:
    network, images = _network(case)
    ours, stock = _Job(case, network, images, context=_enabled), _Job(case, network, images)
    check = functools.partial(_times_pytorchs_error, case, network, images, ours)
    yield _contest(case, "step", ours, {"pytorch": stock.step}, check)


def eager_step(case: Case) -> Form:
    return _Job(case, *_network(case), context=_enabled).step


def _rows(on_gpu: bool) -> list[Row]:
    return models.HEADLINE if on_gpu else models.ON_A_CPU


COMPILED = Suite(_rows, _compiled, compiles_peers=True, strict_products=True)
EAGER = Suite(_rows, _eager, strict_products=True)
SAMPLE = Suite(lambda _: models.sample(), _compiled, compiles_peers=True, strict_products=True)
