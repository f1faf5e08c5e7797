"""References, and one small example of each function."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import torch
from torch import fft
from torch.nn import functional

import lamina
import lamina.torch

ROOT = Path(__file__).parents[2]


def local_conv2d(x, w, bias=None, stride=1, padding=0, dilation=1, groups=1):
    """Convolves with each position's filter, and keeps that position."""
    p, q = w.shape[:2]
    positions = [
        functional.conv2d(x, w[i, j], None, stride, padding, dilation, groups)[..., i, j]
        for i in range(p)
        for j in range(q)
    ]
    y = torch.stack(positions, -1).unflatten(-1, (p, q))
    return y if bias is None else y + bias


def local_response_norm(x, size, alpha=1e-4, beta=0.75, k=1.0, blocked=False):
    if not blocked:
        return functional.local_response_norm(x, size, alpha, beta, k)
    blocks = x.split(size, 1)
    return torch.cat([b * (k + alpha / size * b.square().sum(1, True)) ** -beta for b in blocks], 1)


def window_sums(x, size):
    padded = functional.pad(x, [size // 2, (size - 1) // 2] * 2)
    return functional.avg_pool2d(padded, size, 1, divisor_override=1)


def response_norm(x, size, alpha=1e-4, beta=0.75, k=1.0, contrast=False):
    v = x - window_sums(x, size) / window_sums(torch.ones_like(x), size) if contrast else x
    return x * (k + alpha / size**2 * window_sums(v * v, size)) ** -beta


def channel_max_pool(x, kernel_size, stride=None):
    return x.unfold(-3, kernel_size, stride or kernel_size).max(-1).values


def centered(transform, default=(-2, -1)):
    def call(x, dim=default):
        return fft.fftshift(transform(fft.ifftshift(x, dim), dim=dim, norm="ortho"), dim)

    return call


def fft_conv1d(x, kernel):
    length = x.shape[-1]
    taps = range(min(length, kernel.shape[-1]))
    return sum(kernel[..., j, None] * functional.pad(x, (j, 0))[..., :length] for j in taps)


def sense_normal(x, maps, mask):
    mask = mask.unsqueeze(-3) if mask.dim() > 2 else mask
    sampled = mask * centered(fft.fft2)(maps * x.unsqueeze(-3))
    return (maps.conj() * centered(fft.ifft2)(sampled)).sum(-3)


def patch_pixels(corners, patch_shape, image_shape):
    """For each pixel of each patch, a row that picks it from a flat image, or else nothing."""
    (p, q), (h, w) = patch_shape[-2:], image_shape[-2:]
    steps = partial(torch.arange, device=corners.device)
    rows = (corners[:, 0, None] + steps(p))[..., None] == steps(h)
    columns = (corners[:, 1, None] + steps(q))[..., None] == steps(w)
    return rows[:, :, None, :, None] & columns[:, None, :, None, :]


def gather_patches(image, corners, probe):
    picks = patch_pixels(corners, probe.shape, image.shape)
    return probe * (picks * image[..., None, None, None, :, :]).sum((-2, -1))


def scatter_patches(patches, corners, probe, shape):
    picks = patch_pixels(corners, patches.shape, shape)
    return (picks * (probe.conj() * patches)[..., None, None]).sum((-5, -4, -3)).sum_to_size(shape)


def with_variants(**functions):
    """Adds the calls that do not fit an example's form: tensors first, then options."""
    f = SimpleNamespace(**functions)

    def there_and_back(image, probe):
        corners = torch.arange(6, device=image.device).view(3, 2) % 4 - 1
        patches = f.gather_patches(image, corners, probe)
        return f.scatter_patches(patches, corners, probe.flip(-1), image.shape)

    def inference(x, w, b):
        mean = torch.arange(3, dtype=w.dtype, device=w.device)
        return f.batch_norm(x, mean, mean + 0.5, w, b)

    f.batch_norm_inference = inference
    f.batch_norm_training = lambda x, w, b: f.batch_norm(x, None, None, w, b, True)
    f.instance_norm_training = lambda x, w, b: f.instance_norm(x, None, None, w, b)
    f.group_norm_of_two = lambda x, w, b: f.group_norm(x, 2, w, b)
    f.causal_filter = f.fft_conv1d
    f.patches_there_and_back = there_and_back
    f.vdot_of_parts = lambda x: f.vdot(x[..., 1:].flatten(), x[..., :-1].flatten())
    return f


def public(module):
    return {name: getattr(module, name) for name in module.__all__}


ours = with_variants(
    **public(lamina.torch) | public(lamina.torch.functional) | public(lamina.torch.fft),
    conv2d_relu=partial(lamina.torch.functional.conv2d, activation="relu"),
)
stock = with_variants(
    **{name: getattr(functional, name, None) for name in lamina.torch.functional.__all__}
    | {name: getattr(fft, name, None) for name in lamina.torch.fft.__all__}
    | dict(
        abs=torch.abs,
        multiply=torch.multiply,
        vdot=torch.vdot,
        norm=lambda x, p, dim: torch.linalg.vector_norm(x, p, dim),
        conv2d_relu=lambda *inputs, **options: functional.conv2d(*inputs, **options).relu(),
        local_conv2d=local_conv2d,
        local_response_norm=local_response_norm,
        response_norm=response_norm,
        contrast_norm=partial(response_norm, contrast=True),
        channel_max_pool=channel_max_pool,
        centered_fft2=centered(fft.fft2),
        centered_ifft2=centered(fft.ifft2),
        centered_fftn=centered(fft.fftn, None),
        centered_ifftn=centered(fft.ifftn, None),
        rfilter2=lambda x, h: fft.irfft2(fft.rfft2(x) * h, x.shape[-2:]),
        fft_conv1d=fft_conv1d,
        sense_normal=sense_normal,
        gather_patches=gather_patches,
        scatter_patches=scatter_patches,
        filter2=lambda x, h: fft.ifft2(fft.fft2(x) * h),
        project_modulus2=lambda x, modulus: fft.ifft2(fft.fft2(x).sgn() * modulus),
    )
)

# The shapes of the tensors, and the other arguments.
LAYERS = {
    "conv1d": ([(2, 4, 7), (2, 2, 3), (2,)], dict(stride=2, padding=1, groups=2)),
    "conv2d": ([(2, 2, 5, 4), (3, 2, 2, 3), (3,)], dict(padding="same", dilation=(1, 2))),
    "conv3d": (
        [(2, 2, 3, 3, 2), (3, 2, 2, 2, 1), (3,)],
        dict(stride=(2, 1, 1), padding=(1, 0, 1)),
    ),
    "conv_transpose3d": (
        [(1, 2, 2, 2, 2), (2, 2, 3, 1, 2), (2,)],
        dict(stride=(2, 1, 2), padding=(1, 0, 0), output_padding=(1, 0, 0)),
    ),
    "conv_transpose2d": (
        [(2, 2, 3, 2), (2, 2, 3, 2), (4,)],
        dict(stride=2, padding=(1, 0), output_padding=1, groups=2),
    ),
    "local_conv2d": ([(2, 2, 4, 3), (2, 2, 3, 2, 3, 2), (3, 2, 2)], dict(stride=2, padding=1)),
    "max_pool2d": ([(2, 2, 5, 6)], dict(kernel_size=3, stride=2, ceil_mode=True)),
    "local_response_norm": ([(2, 5, 2, 3)], dict(size=4, alpha=0.5)),
    "softmax": ([(2, 3, 2, 4)], dict(dim=1)),
    "log_softmax": ([(2, 3, 2, 4)], dict(dim=-1)),
    "relu": ([(2, 3, 2, 4)], {}),
    "conv2d_relu": ([(2, 2, 3, 4), (3, 2, 2, 3), (3,)], {}),
    "avg_pool2d": ([(2, 2, 4, 5)], dict(kernel_size=3, stride=2, padding=1)),
    "adaptive_avg_pool2d": ([(2, 2, 3, 5)], dict(output_size=(2, 3))),
    "max_pool1d": ([(2, 3, 7)], dict(kernel_size=3, stride=2, padding=1)),
    "max_pool3d": ([(2, 2, 3, 4, 3)], dict(kernel_size=2, stride=(1, 2, 1), padding=(1, 0, 0))),
    "avg_pool3d": ([(2, 2, 3, 2, 3)], dict(kernel_size=2, stride=(2, 1, 1), padding=(1, 0, 0))),
    "channel_max_pool": ([(2, 5, 2, 3)], dict(kernel_size=3, stride=2)),
    "interpolate": ([(2, 2, 2, 3)], dict(scale_factor=2, mode="bilinear")),
    "contrast_norm": ([(2, 2, 3, 4)], dict(size=3, alpha=0.5)),
    "batch_norm_training": ([(2, 3, 2, 4), (3,), (3,)], {}),
    "batch_norm_inference": ([(2, 3, 2, 4), (3,), (3,)], {}),
    "instance_norm_training": ([(2, 3, 2, 4), (3,), (3,)], {}),
    "group_norm_of_two": ([(2, 4, 2, 3), (4,), (4,)], {}),
    "silu": ([(2, 3, 2, 2)], {}),
    "elu": ([(2, 3, 2, 2)], dict(alpha=0.5)),
    "tanh": ([(2, 3, 2, 2)], {}),
    "abs": ([(2, 3, 2, 2)], {}),
}
COMPLEX = {
    "fft2": ([(2, 3, 4)], dict(norm="forward")),
    "fftshift": ([(2, 3, 4)], dict(dim=(1, -1))),
    "filter2": ([(2, 3, 4), (3, 1)], {}),
    "project_modulus2": ([(2, 3, 4), (3, 1)], {}),
    "irfft2": ([(2, 3, 3)], dict(s=(3, 5))),
    "rfft2": ([(2, 3, 4)], {}),
    "rfilter2": ([(2, 3, 4), (3, 1)], {}),
    "causal_filter": ([(2, 2, 5), (2, 3)], {}),
    "sense_normal": ([(2, 3, 2), (2, 3, 1), (3, 1)], {}),
    "patches_there_and_back": ([(3, 4), (2, 3)], {}),
    "multiply": ([(2, 3, 4), (3, 1)], {}),
    "norm": ([(2, 3, 4)], dict(p=3, dim=1)),
    "vdot_of_parts": ([(2, 3, 4)], {}),
}
# Which of their tensors are complex, unless all are.
COMPLEX_PLACES = dict(
    project_modulus2=[0], rfft2=[], rfilter2=[1], causal_filter=[], sense_normal=[0, 1]
)
EXAMPLES = LAYERS | COMPLEX
CONVOLUTIONS = [name for name in EXAMPLES if "conv" in name]


def example(name, device, dtype=torch.float64, requires_grad=False):
    """Our function, PyTorch's, and their tensors."""
    shapes, options = EXAMPLES[name]
    tensors = [torch.randn(shape).to(device, dtype) for shape in shapes]
    if name in COMPLEX:
        for place in COMPLEX_PLACES.get(name, range(len(tensors))):
            tensors[place] = torch.complex(tensors[place], torch.randn_like(tensors[place]))
    return (
        lambda *inputs: getattr(ours, name)(*inputs, **options),
        lambda *inputs: getattr(stock, name)(*inputs, **options),
        [tensor.requires_grad_(requires_grad) for tensor in tensors],
    )


def output_and_gradients(function, tensors):
    output = function(*tensors)
    weights = torch.linspace(-1, 2, output.numel()).to(output).view(output.shape)
    return output, torch.autograd.grad(output, tensors, weights)


def run_python(*arguments, package=Path(lamina.__file__).parents[1], **environment):
    """The output of a new interpreter that finds this lamina."""
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env={**os.environ, "PYTHONPATH": f"{package}:{ROOT}", **environment},
        capture_output=True,
        text=True,
        timeout=280,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
