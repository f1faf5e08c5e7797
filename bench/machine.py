"""The device under test: its name, its settings and its ceilings."""

import platform
import re
from functools import partial
from pathlib import Path
from typing import Any

import torch

import lamina
from bench.contest import DTYPES, Form
from bench.timing import race


def open_device(device: str, threads: int | None) -> None:
    if threads:
        torch.set_num_threads(threads)
    if device != "cpu":
        torch.cuda.set_device(torch.device(device).index or 0)
        torch.cuda.set_stream(torch.cuda.Stream())  # the default stream cannot be captured


def set_precision(type: str) -> None:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = type == "tf32"


def _hardware(device: str) -> str:
    if device != "cpu":
        return torch.cuda.get_device_name()
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    vectors = torch.backends.cpu.get_cpu_capability()
    return (
        f"{model[1] if model else platform.machine()}, {vectors}, {torch.get_num_threads()} threads"
    )


def _rate(work: float, form: Form, device: str) -> float:
    form()
    return work / race([form], device)[0]


def _matrix_rate(device: str, type: str) -> float:
    set_precision(type)
    options: dict[str, Any] = {"device": device, "dtype": DTYPES[type]}
    if device != "cpu":
        a = torch.randn(8192, 8192, **options)
        return _rate(2 * len(a) ** 3, partial(torch.mm, a, a.T), device)
    # Which library comes closer to the peak depends on who made the processor.
    a = torch.randn(1536, 1536, **options)
    x = torch.randn(8, 256, 30, 30, **options).to(memory_format=torch.channels_last)
    w = torch.randn(256, 256, 3, 3, **options).to(memory_format=torch.channels_last)
    return max(
        _rate(2 * len(a) ** 3, partial(torch.mm, a, a), device),
        _rate(2 * 8 * 28 * 28 * w.numel(), partial(torch.conv2d, x, w), device),
    )


def describe(device: str, types: list[str]) -> dict[str, Any]:
    """Measures the bytes per second of a streaming kernel, and each type's FLOPs per second."""
    source = torch.randn(2**25 if device == "cpu" else 2**28, device=device)
    stream = partial(torch.neg, source, out=source if device == "cpu" else source.clone())
    peers = f"PyTorch {torch.__version__}"
    if device != "cpu":
        version = torch.backends.cudnn.version() or 0
        peers += f", cuDNN {version // 10000}.{version // 100 % 100}"
    return {
        "device": torch.device(device).type,
        "hardware": _hardware(device),
        "software": f"Lamina {lamina.__version__}, {peers}",
        "bytes_per_second": round(_rate(2 * source.nbytes, stream, device)),
        "flops_per_second": {type: round(_matrix_rate(device, type)) for type in types},
    }
