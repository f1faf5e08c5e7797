"""Real and 3-D transforms and imaging steps against torch.fft, and scipy.fft against itself."""

import random
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss

import lamina.torch
from bench.contest import WORKLOADS, Case, Contest, Form, Row, Suite, error_between
from lamina.torch import fft

_SAMPLE_SEED = 1
_SAMPLED_FOR_EACH_KIND = 3
_SAMPLED_POINTS = 2**24  # in all, about

_COMPLEX = torch.complex64


class _Work(NamedTuple):
    ours: Callable[..., Any]
    peer: Callable[..., Any]
    inputs: list[Tensor]
    tolerance_scale: float = 1


def _centered(transform: Callable[..., Tensor], x: Tensor, dim: tuple[int, ...]) -> Tensor:
    return torch.fft.fftshift(transform(torch.fft.ifftshift(x, dim), dim=dim, norm="ortho"), dim)


def _rfft2(case: Case, size: list[int]) -> _Work:
    return _Work(fft.rfft2, torch.fft.rfft2, [case.random(case.batch, *size)])


def _rfilter2(case: Case, size: list[int]) -> _Work:
    def peer(x: Tensor, h: Tensor) -> Tensor:
        return torch.fft.irfft2(torch.fft.rfft2(x) * h, size)

    h = torch.fft.rfft2(case.random(*size), norm="ortho")
    return _Work(fft.rfilter2, peer, [case.random(case.batch, *size), h])


def _conv(case: Case, size: list[int]) -> _Work:
    """bfloat16 signals, and a float32 kernel as long as they are."""
    length = size[-1]

    def peer(x: Tensor, kernel: Tensor) -> Tensor:
        product = torch.fft.rfft(x.float(), 2 * length) * torch.fft.rfft(kernel, 2 * length)
        return torch.fft.irfft(product)[..., :length].to(x.dtype)

    inputs = [case.random(case.batch, *size).bfloat16(), case.random(*size)]
    return _Work(fft.fft_conv1d, peer, inputs, tolerance_scale=100)


def _centered3(case: Case, size: list[int]) -> _Work:
    x, dim = torch.randn(case.batch, *size, dtype=_COMPLEX, device=case.device), (1, 2, 3)
    return _Work(
        partial(fft.centered_fftn, dim=dim), partial(_centered, torch.fft.fftn, dim=dim), [x]
    )


def _sense(case: Case, size: list[int]) -> _Work:
    def peer(x: Tensor, maps: Tensor, mask: Tensor) -> Tensor:
        sampled = mask * _centered(torch.fft.fftn, maps * x[:, None], (-2, -1))
        return (maps.conj() * _centered(torch.fft.ifftn, sampled, (-2, -1))).sum(1)

    maps = torch.randn(case.batch, *size, dtype=_COMPLEX, device=case.device)
    mask = torch.rand(size[1:], device=case.device) < 0.3
    return _Work(fft.sense_normal, peer, [torch.randn_like(maps[:, 0]), maps, mask])


def _ptychography(case: Case, size: list[int], projects: bool = True) -> _Work:
    """The squared error in the patterns' moduli, and its gradients for the image and the probe."""
    side, width = size
    corners = torch.randint(side - width + 1, (case.batch, 2), device=case.device)
    within = torch.arange(width, device=case.device)
    rows, columns = corners[:, :1] + within, corners[:, 1:] + within
    pixels = (rows[:, :, None] * side + columns[:, None]).flatten()
    moduli = width * torch.rand(case.batch, width, width, device=case.device)

    def through_autograd(image: Tensor, probe: Tensor) -> Any:
        error = mse_loss(
            lamina.torch.abs(fft.fft2(fft.gather_patches(image, corners, probe))), moduli
        )
        return error.detach(), *torch.autograd.grad(error, (image, probe))

    def by_projection(image: Tensor, probe: Tensor) -> Any:
        waves = fft.gather_patches(image, corners, probe)
        residual = fft.project_modulus2(waves.detach(), moduli, residual=True)
        error = lamina.torch.norm(residual) ** 2 / case.batch
        halves = torch.autograd.grad(waves, (image, probe), residual)
        return error, *(2 / case.batch * half for half in halves)

    def peer(image: Tensor, probe: Tensor) -> Any:
        waves = torch.fft.fft2(image.flatten().index_select(0, pixels).view_as(moduli) * probe)
        error = mse_loss(waves.abs(), moduli)
        return error.detach(), *torch.autograd.grad(error, (image, probe))

    leaf = partial(torch.randn, dtype=_COMPLEX, device=case.device, requires_grad=True)
    ours = by_projection if projects else through_autograd
    return _Work(ours, peer, [leaf(side, side), leaf(width, width)], tolerance_scale=10)


_KINDS: dict[str, Callable[[Case, list[int]], _Work]] = {
    "rfft2": _rfft2,
    "rfilter2": _rfilter2,
    "fft_conv1d": _conv,
    "centred 3-D": _centered3,
    "sense_normal": _sense,
    "ptychography": _ptychography,
    "ptychography, all autograd": partial(_ptychography, projects=False),
}


def _listed(results: Any) -> list[Tensor]:
    """As real tensors."""
    listed = results if isinstance(results, tuple) else [torch.as_tensor(results)]
    return [torch.view_as_real(one) if one.is_complex() else one for one in listed]


def _error(ours: Form, peer: Form) -> float:
    return error_between(_listed(ours()), _listed(peer()))


def _within(context: Any, form: Form) -> Any:
    with context:
        return form()


def _contests(case: Case) -> Iterator[Contest]:
    kind = case.row["kind"]
    work = _KINDS[kind](case, case.row["size"])
    ours, peer = partial(work.ours, *work.inputs), partial(work.peer, *work.inputs)
    moved = sum(one.nbytes for one in (*work.inputs, *_listed(ours())))
    yield Contest(
        kind,
        ours,
        {"pytorch": peer},
        partial(_error, ours, peer),
        bytes=moved,
        tolerance_scale=work.tolerance_scale,
    )


def _sample(_on_gpu: bool) -> list[Row]:
    """Sizes of any kind, so most are odd or have a large prime factor."""
    between = random.Random(_SAMPLE_SEED).randint
    sizes: dict[str, Callable[[], list[int]]] = {
        "rfft2": lambda: [between(40, 700), between(40, 700)],
        "rfilter2": lambda: [between(40, 700), between(40, 700)],
        "fft_conv1d": lambda: [between(64, 1024), between(300, 12000)],
        "centred 3-D": lambda: [between(40, 200) for _ in range(3)],
        "sense_normal": lambda: [between(4, 32), between(100, 400), between(100, 400)],
        "ptychography": lambda: [between(400, 1500), between(48, 200)],
    }
    rows = []
    for kind, draw in sizes.items():
        for _ in range(_SAMPLED_FOR_EACH_KIND):
            size = draw()
            points = size[1] ** 2 if kind == "ptychography" else int(np.prod(size))
            name = f"{kind.split()[0]}-{'x'.join(map(str, size))}"
            rows.append(dict(name=name, kind=kind, n=max(_SAMPLED_POINTS // points, 1), size=size))
    return rows


def _scipy_contests(case: Case) -> Iterator[Contest]:
    """Both sides get PyTorch's thread count as their workers."""
    import scipy.fft

    real = case.random(*case.row["size"]).numpy()
    axes = tuple(range(-case.row["axes"], 0))
    options = dict(axes=axes, workers=torch.get_num_threads())
    lengths = dict(s=real.shape[-len(axes) :])
    for name, x, more in [
        ("fftn", real + 1j * real[::-1], {}),
        ("rfftn", real, {}),
        ("irfftn", scipy.fft.rfftn(real, axes=axes), lengths),
    ]:
        peer = partial(getattr(scipy.fft, name), x, **options, **more)
        ours = partial(_within, scipy.fft.set_backend(lamina.scipy_fft, only=True), peer)
        yield Contest(name, ours, {"scipy": peer}, partial(_error, ours, peer))


SUITE = Suite(lambda _: WORKLOADS["transforms"], _contests)
SAMPLE = Suite(_sample, _contests)
SCIPY = Suite(lambda on_gpu: [] if on_gpu else WORKLOADS["scipy_fft"], _scipy_contests)
