"""Both passes of an operation with one axis ten times as long, against ten runs of the original."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from bench.contest import Case, Contest, Form, Row, Suite, error_between
from lamina.torch import fft, functional


class _Operation(NamedTuple):
    call: Callable[..., Tensor]
    # As in einsum, a letter for each axis of each input. A digit is a size that stays.
    inputs: str
    sizes: dict[str, int]
    is_complex: bool = False


def _fused(x: Tensor, w: Tensor, bias: Tensor, residual: Tensor) -> Tensor:
    return functional.conv2d(x, w, bias, padding=1, residual=residual, activation="silu")


def _normalised(norm: Callable[..., Tensor], *options: int | None) -> Callable[..., Tensor]:
    return lambda x, weight, bias: norm(x, *options, weight, bias, activation="silu")


def _patches(image: Tensor, probes: Tensor) -> Tensor:
    places = torch.arange(len(probes), device=image.device)
    corners = torch.stack([37 * places % image.shape[0], 59 * places % image.shape[1]], 1)
    patches = fft.gather_patches(image, corners, probes)
    return fft.scatter_patches(patches, corners, probes, image.shape)


_IMAGES = dict(n=2, c=32, h=32, w=32)
_VOLUMES = dict(n=1, c=16, d=12, h=16, w=16)
_FRAMES = dict(n=4, h=128, w=128)
_OPERATIONS = {
    "fused_conv": _Operation(_fused, "nchw kc33 k nkhw", _IMAGES | dict(k=32)),
    "linear": _Operation(
        partial(functional.linear, activation="gelu"), "nc kc k", dict(n=256, c=256, k=256)
    ),
    "conv3d": _Operation(
        partial(functional.conv3d, padding=1), "ncdhw kc333", _VOLUMES | dict(k=16)
    ),
    "depthwise3d": _Operation(
        lambda x, w: functional.conv3d(x, w, padding=1, groups=len(w)), "ncdhw c1333", _VOLUMES
    ),
    "conv_transpose3d": _Operation(
        partial(functional.conv_transpose3d, stride=2), "ncdhw ck222", _VOLUMES | dict(k=16)
    ),
    "max_pool3d": _Operation(lambda x: functional.max_pool3d(x, 3, 2, 1), "ncdhw", _VOLUMES),
    "avg_pool3d": _Operation(lambda x: functional.avg_pool3d(x, 3, 2, 1), "ncdhw", _VOLUMES),
    "trilinear": _Operation(
        partial(functional.interpolate, scale_factor=2, mode="trilinear"), "ncdhw", _VOLUMES
    ),
    "group_norm": _Operation(_normalised(functional.group_norm, 4), "nchw c c", _IMAGES),
    "instance_norm": _Operation(
        _normalised(functional.instance_norm, None, None), "nchw c c", _IMAGES
    ),
    "layer_norm": _Operation(
        lambda x, w, b: functional.layer_norm(x, w.shape, w, b), "nc c c", dict(n=256, c=512)
    ),
    "rfft2": _Operation(fft.rfft2, "nhw", _FRAMES),
    "rfilter2": _Operation(lambda x, h: fft.rfilter2(x, h[:, None]), "nhw h", _FRAMES),
    "fft_conv1d": _Operation(fft.fft_conv1d, "ncw cw", dict(n=2, c=16, w=2048)),
    "centered_fftn": _Operation(fft.centered_fftn, "dhw", dict(d=32, h=32, w=32), True),
    "sense_normal": _Operation(
        lambda x, maps: fft.sense_normal(x, maps, torch.ones_like(x.real[0])),
        "nhw nchw",
        dict(n=1, c=8, h=64, w=64),
        True,
    ),
    "patches": _Operation(_patches, "hw npq", dict(h=256, w=256, n=32, p=32, q=32), True),
}
ROWS: list[Row] = [
    {"name": f"{name}-{axis}", "operation": name, "axis": axis}
    for name, operation in _OPERATIONS.items()
    for axis in operation.sizes
]


def _inputs(case: Case, times: int) -> list[Tensor]:
    operation, axis = _OPERATIONS[case.row["operation"]], case.row["axis"]
    sizes = operation.sizes | {axis: times * operation.sizes[axis]}
    shapes = [[sizes.get(one) or int(one) for one in axes] for axes in operation.inputs.split()]
    tensors = [case.random(*shape) for shape in shapes]
    return [torch.complex(x, x.flip(-1)) for x in tensors] if operation.is_complex else tensors


def _both_passes(case: Case, inputs: list[Tensor]) -> Form:
    leaves = [one.detach().requires_grad_() for one in inputs]

    def run() -> tuple[Tensor, ...]:
        output = _OPERATIONS[case.row["operation"]].call(*leaves)
        return output.detach(), *torch.autograd.grad(output, leaves, output.detach())

    return run


def _as_reals(tensors: tuple[Tensor, ...]) -> list[Tensor]:
    return [torch.view_as_real(x.resolve_conj()) if x.is_complex() else x for x in tensors]


def _contests(case: Case) -> Iterator[Contest]:
    """The reference is Lamina in float64. Other suites hold each operation to PyTorch's results."""
    inputs = _inputs(case, 10)
    large, small = _both_passes(case, inputs), _both_passes(case, _inputs(case, 1))

    def ten_runs() -> None:
        for _ in range(10):
            small()

    def check() -> float:
        wide = [one.to(torch.promote_types(one.dtype, torch.float64)) for one in inputs]
        return error_between(_as_reals(large()), _as_reals(_both_passes(case, wide)()))

    yield Contest("forward+backward", large, {"Lamina in ten runs": ten_runs}, check)


SUITE = Suite(lambda _: ROWS, _contests, worst_first=True)
