"""The fused convolutions of real networks' blocks, against the same layers without an epilogue;
and linear layers, against PyTorch's."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from bench.contest import WORKLOADS, Case, Contest, Form, Suite, error_between, widened
from bench.suites import conv
from lamina._passes import fused_conv
from lamina.torch._launch import Pass

_FORWARD = Pass(fused_conv.forward)
_BACKWARD_DATA = Pass(fused_conv.backward_data)
_LINEAR = Pass(fused_conv.linear)
_LINEAR_BACKWARD_DATA = Pass(fused_conv.linear_backward_data)
_LINEAR_BACKWARD_FILTER = Pass(fused_conv.linear_backward_filter)

_SLOPE = 0.01  # PyTorch's, for leaky ReLU
_ACTIVATIONS = ("relu", "leaky_relu", "silu", "gelu")


class _Words(frozenset[str]):
    """An epilogue, as `lamina bench conv --fuse` spells it."""

    @property
    def activation(self) -> str:
        return next((name for name in _ACTIVATIONS if name in self), "none")

    @property
    def totals(self) -> str:
        return "image" if "image_totals" in self else "channel" if "totals" in self else ""

    @property
    def summed_axes(self) -> tuple[int, ...]:
        return (2, 3) if self.totals == "image" else (0, 2, 3)

    def activate(self, value: Tensor) -> Tensor:
        return value if self.activation == "none" else getattr(F, self.activation)(value)


def _or(tensor: Tensor | None, absent: float) -> Any:
    """It broadcasts over images, if it has a value for each channel."""
    if tensor is None:
        return absent
    return widened(tensor if tensor.dim() == 4 else tensor[..., None, None])


def _contest(
    op: str, fused: Pass, values: tuple[Any, ...], plain: Form, expected: Form, flops: float
) -> Contest:
    ours = partial(fused.launch, values)
    tensors = [one for one in (*values, *ours()) if isinstance(one, Tensor)]
    return Contest(
        op,
        ours,
        {"Lamina without the epilogue": plain},
        lambda: error_between([one for one in ours() if one.numel()], expected()),
        flops=flops,
        bytes=sum(tensor.nbytes for tensor in tensors),
        kernel=fused.plan(*values).name,
        ahead=[ours, plain],
    )


def _forward(
    case: Case, op: str, words: _Words, plain_values: tuple[Any, ...], y: Tensor
) -> Contest:
    x, w, _, *geometry, _ = plain_values
    plain = partial(conv.PASSES["forward"].launch, plain_values)
    scale, shift = (
        widened(case.random(y.shape[1])) if word in words else None for word in ("scale", "shift")
    )
    residual = y if "residual" in words else None
    save = "value" if "saved" in words else ""

    def expected() -> list[Tensor]:
        value = widened(plain()) * _or(scale, 1) + _or(shift, 0) + _or(residual, 0)
        results = [words.activate(value), *[value] * bool(save)]
        if words.totals:
            variance, mean = torch.var_mean(results[0], words.summed_axes, correction=0)
            results.append(torch.stack([mean, variance]))
        return results

    values = (x, w, scale, shift, residual, *geometry, words.activation, _SLOPE, save, words.totals)
    return _contest(op, _FORWARD, values, plain, expected, 2 * y.numel() * w[0].numel())


def _backward_data(case: Case, words: _Words, plain_values: tuple[Any, ...], x: Tensor) -> Contest:
    dy, w, *geometry, _ = plain_values
    plain = partial(conv.PASSES["backward_data"].launch, plain_values)
    n, channels = x.shape[:2]
    other = case.random(*x.shape) if "residual" in words else None
    z = case.random(*x.shape) if words & {"saved", "mask"} else None
    saved = z
    if z is not None and "mask" in words:
        bits = (z > 0).movedim(1, -1).unflatten(-1, (-1, 8)) << torch.arange(8, device=z.device)
        saved = bits.sum(-1).to(torch.uint8).movedim(-1, 1)
    statistic = (n, channels) if words.totals == "image" else (channels,)
    shapes = (statistic, statistic, (channels,), (channels,))
    norm = [x, *(widened(case.random(*one)) for one in shapes)] if "norm" in words else [None] * 5

    def expected() -> list[Tensor]:
        norm_input, mean, inverse_std, weight, bias = norm
        deviation = _or(norm_input, 0) - _or(mean, 0)
        gate = _or(z, 0)
        if z is None:
            gate = torch.addcmul(_or(bias, 0), deviation, _or(inverse_std, 1) * _or(weight, 1))
        gate = gate.detach().requires_grad_()
        (dx,) = torch.autograd.grad(words.activate(gate), gate, widened(plain()) + _or(other, 0))
        return [dx, torch.stack([one.sum(words.summed_axes) for one in (dx, dx * deviation)])]

    values = (dy, w, other, saved, *norm, *geometry, words.activation, _SLOPE, words.totals)
    flops = 2 * dy.numel() * w[0].numel()
    return _contest("backward_data", _BACKWARD_DATA, values, plain, expected, flops)


def _block_contests(case: Case) -> Iterator[Contest]:
    row, n = case.row, case.batch
    x = case.random(n, row["c"], row["hw"], row["hw"])
    w = case.random(row["k"], row["c"] // row.get("groups", 1), row["r"], row["r"])
    y = case.random(n, row["k"], conv.output_size(row), conv.output_size(row))
    plain = conv.arguments(row, x, w, y)
    for op in ("inference", "forward"):
        if op in row:
            yield _forward(case, op, _Words(row[op].split("+")), plain["forward"], y)
    if "backward_data" in row:
        words = _Words(row["backward_data"].split("+"))
        yield _backward_data(case, words, plain["backward_data"], x)


def _linear_contests(case: Case) -> Iterator[Contest]:
    row = case.row
    rows = case.batch * row["tokens"]
    x, w, dy = (
        case.random(rows, row["c"]),
        case.random(row["k"], row["c"]),
        case.random(rows, row["k"]),
    )
    passes = {
        "forward": (_LINEAR, (x, w, None, None, None, "none", 0.0, "", ""), x, w.T),
        "backward_data": (_LINEAR_BACKWARD_DATA, (dy, w, *[None] * 7, "none", 0.0, ""), dy, w),
        "backward_filter": (_LINEAR_BACKWARD_FILTER, (x, dy), dy.T, x),
    }

    def error(ours: Form, peer: Form) -> float:
        results = ours()
        return error_between(results if isinstance(results, Tensor) else results[0], peer())

    for op, (one, values, left, right) in passes.items():
        ours, peer = partial(one.launch, values), partial(torch.mm, left, right)
        yield Contest(
            op,
            ours,
            {"pytorch": peer},
            partial(error, ours, peer),
            flops=2 * rows * w.numel(),
            bytes=x.nbytes + w.nbytes + dy.nbytes,
            kernel=one.plan(*values).name,
        )


BLOCKS = Suite(lambda _: WORKLOADS["conv_blocks"], _block_contests)
LINEAR = Suite(lambda _: WORKLOADS["linear"], _linear_contests)
