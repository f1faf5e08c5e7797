"""References, and one small example of each function."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import torch
from torch.nn import functional

import lamina
from lamina.torch import functional as ours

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


stock = SimpleNamespace(
    **{name: getattr(functional, name, local_conv2d) for name in ours.__all__},
)

# The shapes of the tensors, and the other arguments.
EXAMPLES = {
    "conv1d": ([(2, 4, 7), (2, 2, 3), (2,)], dict(stride=2, padding=1, groups=2)),
    "conv2d": ([(2, 2, 5, 4), (3, 2, 2, 3), (3,)], dict(padding="same", dilation=(1, 2))),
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
}
CONVOLUTIONS = [name for name in EXAMPLES if "conv" in name]


def example(name, device, dtype=torch.float64, requires_grad=False):
    """Our function, PyTorch's, and their tensors."""
    shapes, options = EXAMPLES[name]
    tensors = [torch.randn(shape).to(device, dtype) for shape in shapes]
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
