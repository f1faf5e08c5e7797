"""Locally connected layers, against the ways to write one in PyTorch."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from bench.contest import WORKLOADS, Case, Contest, Suite, layer_contests
from bench.suites.conv import PASSES, arguments, output_size
from lamina.torch.functional import local_conv2d


def _as_images(products: Tensor, w: Tensor) -> Tensor:
    """From (p * q, n, k)."""
    return products.permute(1, 2, 0).contiguous().unflatten(2, w.shape[:2])


def _multiply(windows: Tensor, w: Tensor) -> Tensor:
    return _as_images(torch.bmm(windows, w.flatten(3).flatten(0, 1).transpose(1, 2)), w)


def view_bmm(x: Tensor, w: Tensor, stride: int, padding: int) -> Tensor:
    taps = w.shape[-1]
    windows = functional.pad(x, [padding] * 4).unfold(2, taps, stride).unfold(3, taps, stride)
    return _multiply(windows.permute(2, 3, 0, 1, 4, 5).flatten(3).flatten(0, 1), w)


def unfold_bmm(x: Tensor, w: Tensor, stride: int, padding: int) -> Tensor:
    return _multiply(functional.unfold(x, w.shape[-1], 1, padding, stride).permute(2, 0, 1), w)


def bmm_per_tap(x: Tensor, w: Tensor, stride: int, padding: int) -> Tensor:
    p, q, k, _, _, s = w.shape
    pixels = functional.pad(x, [padding] * 4).permute(2, 3, 0, 1).contiguous()
    filters = w.permute(4, 5, 0, 1, 3, 2).flatten(2, 3).flatten(0, 1).contiguous()
    total = x.new_zeros(p * q, len(x), k)
    for tap, matrices in enumerate(filters.unbind()):
        window = pixels[tap // s :: stride, tap % s :: stride][:p, :q]
        total = total.baddbmm_(window.flatten(0, 1), matrices)
    return _as_images(total, w)


def _contests(case: Case) -> Iterator[Contest]:
    row, size = case.row, output_size(case.row)
    x = case.random(case.batch, row["c"], row["hw"], row["hw"])
    w = case.random(size, size, row["k"], row["c"], row["r"], row["r"])
    dy = case.random(case.batch, row["k"], size, size)
    geometry = {"stride": row["stride"], "padding": row["pad"]}
    forms = {"view+bmm": view_bmm, "unfold+bmm": unfold_bmm, "bmm per tap": bmm_per_tap}
    peers: dict = {name: partial(form, **geometry) for name, form in forms.items()}
    kernels = [PASSES[op].plan(*values).name for op, values in arguments(row, x, w, dy).items()]

    contests = layer_contests(case, "", partial(local_conv2d, **geometry), peers, [x, w], dy.shape)
    for passes, contest in zip((1, 3), contests, strict=True):
        contest.flops = passes * 2 * dy.numel() * w.shape[3:].numel()
        contest.bytes = passes * (x.nbytes + w.nbytes + dy.nbytes)
        # Both passes read x, w and dy, and give y, dx and dw.
        contest.operand_bytes = x.nbytes + w.nbytes + (dy.nbytes if passes > 1 else 0)
        contest.result_bytes = contest.operand_bytes if passes > 1 else dy.nbytes
        contest.kernel = " ".join(kernels[:passes])
        yield contest


SUITE = Suite(lambda _: WORKLOADS["local"], _contests, compiles_peers=True)
