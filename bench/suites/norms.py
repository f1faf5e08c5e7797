"""Norms with their activations, against eager PyTorch and torch.compile."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as stock

from bench.contest import (
    WORKLOADS,
    Case,
    Contest,
    Row,
    Suite,
    error_between,
    layer_contests,
    widened,
)
from lamina._passes import norm
from lamina.torch._launch import Pass

FORWARD, BACKWARD = Pass(norm.forward), Pass(norm.backward)
_GROUPS, _EPS, _SLOPE = 32, 1e-5, 0.01


def shape_of(case: Case) -> tuple[int, ...]:
    """Where a CPU's batch cannot shrink enough, its images do."""
    side = case.row["hw"] if case.on_gpu or case.row["n"] >= 16 else case.row["hw"] // 4
    return case.batch, case.row["c"], side, side


def as_normalised(row: Row, images: Tensor) -> Tensor:
    """A layer norm goes over the channels."""
    return images.permute(0, 2, 3, 1) if row["kind"] == "layer" else images


def parameters(x: Tensor) -> list[Tensor]:
    """A weight and a bias as under autocast."""
    wide = torch.promote_types(x.dtype, torch.float32)
    return [
        torch.linspace(low, low + 1, x.shape[1], dtype=wide, device=x.device) for low in (0.5, -0.5)
    ]


def forward_arguments(row: Row, x: Tensor, w: Tensor, b: Tensor) -> tuple[Any, ...]:
    options = 0.1, _EPS, row["activation"], _SLOPE, "", False
    return x, w, b, None, None, None, None, row["kind"], _GROUPS, 1, True, *options


def backward_arguments(
    row: Row, dy: Tensor, x: Tensor, w: Tensor, b: Tensor, mean: Tensor, inverse_std: Tensor
) -> tuple[Any, ...]:

    options = row["kind"], _GROUPS, 1, True, _EPS, row["activation"], _SLOPE, True, True, False
    return dy, x, w, b, mean, inverse_std, None, None, None, None, *options


def floor_bytes(row: Row, x: Tensor) -> tuple[int, int]:
    """Of the forward pass, and of both. Each reads its inputs twice, unless it goes by rows."""
    reads = 1 if row["kind"] == "layer" else 2
    return (reads + 1) * x.nbytes, (3 * reads + 2) * x.nbytes


class _Ours(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, row: Row, x: Tensor, w: Tensor, b: Tensor) -> Any:
        y, mean, inverse_std, _ = FORWARD.launch(forward_arguments(row, x, w, b))
        ctx.row = row
        ctx.save_for_backward(x, w, b, mean, inverse_std)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Any:
        return None, *BACKWARD.launch(backward_arguments(ctx.row, dy, *ctx.saved_tensors))[:3]


def _ours(row: Row, x: Tensor, w: Tensor, b: Tensor) -> Any:
    y = _Ours.apply(row, as_normalised(row, x), w, b)
    return y.permute(0, 3, 1, 2) if row["kind"] == "layer" else y


def _stock_norm(row: Row, x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    if row["kind"] == "batch":
        return stock.batch_norm(x, None, None, w, b, True, 0.1, _EPS)
    if row["kind"] == "instance":
        return stock.instance_norm(x, weight=w, bias=b, eps=_EPS)
    # These take only parameters of the input's type, and widening the input would cost far more.
    w, b = w.to(x.dtype), b.to(x.dtype)
    if row["kind"] == "group":
        return stock.group_norm(x, _GROUPS, w, b, _EPS)
    return stock.layer_norm(as_normalised(row, x), w.shape, w, b, _EPS).permute(0, 3, 1, 2)


def _peer(row: Row) -> Callable[..., Tensor]:
    name = row["activation"]
    activate = (lambda z: z) if name == "none" else getattr(stock, name)
    return lambda x, w, b: activate(_stock_norm(row, x, w, b))


def _gradient_error(case: Case, inputs: list[Tensor]) -> float:
    """Within rounding of a corner either slope is right, so dy is 0 there."""
    wide = [widened(one) for one in inputs]
    dy = case.random(*wide[0].shape) * (_stock_norm(case.row, *wide).abs() > 1e-3)

    def gradients(function: Callable[..., Tensor], tensors: list[Tensor]) -> Any:
        leaves = [one.detach().requires_grad_() for one in tensors]
        return torch.autograd.grad(function(*leaves), leaves, dy.to(leaves[0].dtype))

    return error_between(
        gradients(partial(_ours, case.row), inputs), gradients(_peer(case.row), wide)
    )


def contests_on(case: Case, x: Tensor) -> Iterator[Contest]:
    row, inputs = case.row, [x, *parameters(x)]
    contests = layer_contests(
        case, "", partial(_ours, row), {"pytorch": _peer(row)}, inputs, x.shape
    )
    contests[1].check = partial(_gradient_error, case, inputs)
    kernel = FORWARD.plan(*forward_arguments(row, as_normalised(row, x), *inputs[1:])).name
    for contest, size in zip(contests, floor_bytes(row, x), strict=True):
        contest.bytes, contest.kernel = size, kernel
    yield from contests


def _contests(case: Case) -> Iterator[Contest]:
    return contests_on(case, case.random(*shape_of(case)))


SUITE = Suite(lambda _: WORKLOADS["norms"], _contests, compiles_peers=True)
