"""The device under test: its name, its settings and its ceilings."""

import ctypes
import os
import platform
import re
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch

import lamina
from bench.contest import DTYPES, Form
from bench.timing import race

_PEAK_TRIES = 12
_PEAK_ROUNDS = 2**24  # about 50 ms


def keep_freed_memory(keeps: bool = True) -> None:
    """glibc returns freed memory to the system whenever it happens to lie at the top of the heap.

    Faulting it in again can take longer than a layer, and chance decides which side pays.
    """
    trim_threshold, mmap_threshold = -1, -3
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 2**31 - 1 if keeps else 0)
        mallopt(mmap_threshold, 32 << 20)  # where glibc's own choice ends up


def open_device(device: str, threads: int | None) -> None:
    if threads:
        torch.set_num_threads(threads)
    if device == "cpu":
        keep_freed_memory()
    else:
        torch.cuda.set_device(torch.device(device).index or 0)
        torch.cuda.set_stream(torch.cuda.Stream())  # the default stream cannot be captured


def set_precision(type: str) -> None:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = type == "tf32"


def _hardware(device: str) -> str:
    if device != "cpu":
        return torch.cuda.get_device_name()
    facts = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", re.sub(r"\((R|TM)\)", "", facts))
    units = torch.backends.cpu.get_cpu_capability() + (", AMX" if "amx_bf16" in facts else "")
    return (
        f"{model[1] if model else platform.machine()}, {units}, {torch.get_num_threads()} threads"
    )


def onednn_takes(dtype: torch.dtype) -> bool:
    """Without instructions for a 16-bit type, PyTorch's convolutions fall back on plain loops."""
    if dtype == torch.bfloat16:
        return torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return dtype != torch.float16 or torch.ops.mkldnn._is_mkldnn_fp16_supported()


def _rate(work: float, form: Form, device: str) -> float:
    form()
    return work / race([form], device)[0]


def _fma_peak() -> float:
    """float32 FLOPs per second on all threads. It is the best of many tries, as a shared machine
    is often slower than it can be."""
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("fma_peak.cpp"), f"{folder}/fma_peak.so"
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
        subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", library], check=True)
        multiply_and_add = ctypes.CDLL(library).multiply_and_add
    multiply_and_add.argtypes, multiply_and_add.restype = [ctypes.c_int64], ctypes.c_int64
    rates, count = [], torch.get_num_threads()
    with ThreadPoolExecutor(count) as threads:
        for _ in range(_PEAK_TRIES):
            start = time.perf_counter()
            flops = sum(threads.map(multiply_and_add, [_PEAK_ROUNDS] * count))
            rates.append(flops / (time.perf_counter() - start))
    return max(rates)


def _matrix_rate(device: str, type: str) -> float:
    set_precision(type)
    size = 4096 if device == "cpu" else 8192
    a = torch.randn(size, size, device=device, dtype=DTYPES[type])
    return _rate(2 * size**3, partial(torch.mm, a, a.T), device)


def _arithmetic(device: str, types: list[str]) -> dict[str, float]:
    if device != "cpu":
        return {type: _matrix_rate(device, type) for type in types}
    peak = _fma_peak()
    rates = {"fp32": peak}
    for type in types:
        dtype = DTYPES[type]
        has_units = dtype.itemsize == 2 and onednn_takes(dtype)
        plain = peak / 2 if dtype == torch.float64 else peak
        rates[type] = max(plain, _matrix_rate(device, type)) if has_units else plain
    return rates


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
        "flops_per_second": {
            type: round(rate) for type, rate in _arithmetic(device, types).items()
        },
    }
