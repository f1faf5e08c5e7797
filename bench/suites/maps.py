"""The memory-bound layers: against eager PyTorch and torch.compile, and at ten times the batch."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as stock

from bench.contest import WORKLOADS, Case, Contest, Row, Suite, error_between, layer_contests
from lamina.torch import functional


class _Peer:
    """`torch.nn.functional`, and the layers that it lacks as a PyTorch user would write them."""

    def __getattr__(self, name: str) -> Any:
        return getattr(stock, name)

    def response_norm(self, x: Tensor, size: int) -> Tensor:
        return x * (1 + 1e-4 * stock.avg_pool2d(x * x, size, 1, size // 2)) ** -0.75

    def contrast_norm(self, x: Tensor, size: int) -> Tensor:
        v = x - stock.avg_pool2d(x, size, 1, size // 2, count_include_pad=False)
        return x * (1 + 1e-4 * stock.avg_pool2d(v * v, size, 1, size // 2)) ** -0.75

    def channel_max_pool(self, x: Tensor, size: int, stride: int) -> Tensor:
        return stock.max_pool3d(x.unsqueeze(1), (size, 1, 1), (stride, 1, 1)).squeeze(1)


class _Map(NamedTuple):
    call: Callable[..., Tensor]  # takes either side's functions, then the tensors
    # How often each pass must read a tensor of the input's size, besides its own input.
    forward_reads: int = 0
    backward_reads: int = 0


_MAPS = {
    "lrn": _Map(lambda f, x: f.local_response_norm(x, 5, 1e-4, 0.75, 2.0), backward_reads=1),
    "response_norm": _Map(lambda f, x: f.response_norm(x, 5), backward_reads=1),
    "contrast_norm": _Map(lambda f, x: f.contrast_norm(x, 5), backward_reads=1),
    "max_pool": _Map(lambda f, x: f.max_pool2d(x, 3, 2)),
    "avg_pool": _Map(lambda f, x: f.avg_pool2d(x, 3, 2)),
    "channel_max_pool": _Map(lambda f, x: f.channel_max_pool(x, 4, 2)),
    "upsample_nearest": _Map(lambda f, x: f.interpolate(x, scale_factor=2)),
    "resize_bilinear": _Map(lambda f, x: f.interpolate(x, x.shape[-1] * 3 // 2, mode="bilinear")),
    "softmax": _Map(lambda f, x: f.softmax(x, 1), backward_reads=1),
    "elu": _Map(lambda f, x: f.elu(x), backward_reads=1),
    # Each pass needs its sums before it can write anything, so it reads its inputs twice.
    "batch_norm": _Map(lambda f, x, w, b, *running: f.batch_norm(x, *running, w, b, True), 1, 3),
    # No target counts this one, but `convert` needs to know where it wins.
    "relu": _Map(lambda f, x: f.relu(x), backward_reads=1),
}


def layer(name: str, functions: Any, x: Tensor) -> tuple[Callable[..., Tensor], list[Tensor]]:
    """The layer as a function of the tensors that get gradients, and those tensors."""
    call = _MAPS[name].call
    if name != "batch_norm":
        return lambda x: call(functions, x), [x]
    wide = torch.promote_types(x.dtype, torch.float32)
    w, b, mean, variance = (x.new_full(x.shape[1:2], one, dtype=wide) for one in (1.5, 0.5, 0, 1))
    return lambda x, w, b: call(functions, x, w, b, mean, variance), [x, w, b]


def floor_bytes(name: str, x: Tensor, y: Tensor) -> tuple[int, int]:
    """Of the forward pass, and of both."""
    _, forward_reads, backward_reads = _MAPS[name]
    forward = (1 + forward_reads) * x.nbytes + y.nbytes
    return forward, forward + (1 + backward_reads) * x.nbytes + y.nbytes


def shape_of(case: Case) -> tuple[int, ...]:
    return case.batch, case.row["c"], case.row["hw"], case.row["hw"]


def rows(shapes: list[Row], with_relu: bool = False) -> list[Row]:
    return [{**row, "map": name} for row in shapes for name in _MAPS if with_relu or name != "relu"]


def _contests(case: Case) -> Iterator[Contest]:
    name, x = case.row["map"], case.random(*shape_of(case))
    (ours, inputs), (peer, _) = layer(name, functional, x), layer(name, _Peer(), x)
    y = ours(*inputs)
    contests = layer_contests(case, name, ours, {"pytorch": peer}, inputs, y.shape)
    for contest, size in zip(contests, floor_bytes(name, x, y), strict=True):
        contest.bytes, contest.kind = size, name
    del y
    yield from contests


def _scaling(case: Case) -> Iterator[Contest]:
    """Both passes on ten times the batch, against ten runs on its tenths."""
    name, x = case.row["map"], case.random(*shape_of(case))
    ours, (_, *parameters) = layer(name, functional, x)
    dy = case.random(*ours(x, *parameters).shape)
    floor = floor_bytes(name, x, dy)[1]
    # Equal tenths have the statistics of the whole.
    x, dy = torch.cat([x] * 10), torch.cat([dy] * 10)

    def run(parts: int) -> list[Tensor]:
        gradients = []
        for images, grad in zip(x.chunk(parts), dy.chunk(parts), strict=True):
            leaves = [one.detach().requires_grad_() for one in (images, *parameters)]
            gradients.append(torch.autograd.grad(ours(*leaves), leaves, grad)[0])
        return gradients

    yield Contest(
        f"{name} forward+backward",
        partial(run, 1),
        {"Lamina in ten runs": partial(run, 10)},
        lambda: error_between(run(1)[0][-1].clone(), run(10)[-1][-1]),
        bytes=10 * floor,
    )


SUITE = Suite(lambda _: rows(WORKLOADS["maps"], with_relu=True), _contests, compiles_peers=True)
SCALING = Suite(lambda _: rows(WORKLOADS["maps"][:1]), _scaling, runs_ahead=False)
