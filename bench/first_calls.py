"""What first calls cost on a CUDA GPU: python -m bench.first_calls [calls] [steps] [sizes]

calls  Each convolution row runs in a new process with an empty kernel cache, several rows at a
       time. Then one process runs them all, from the caches that those left.
steps  The first eager training step of two networks, each in a new process with an empty cache.
sizes  How many calls on a new batch or image size compile. This also runs in the CUDA simulator.
"""

import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

import torch

from bench import models
from bench.contest import WORKLOADS, Case, Row
from bench.suites import networks
from bench.suites.conv import PASSES, arguments, output_size
from lamina.torch.functional import relu

_ROWS = [
    {**row, "local": suite == "local"}
    for suite in ("conv_dense", "conv_grouped", "local")
    for row in WORKLOADS[suite]
]
_FORK = multiprocessing.get_context("fork")  # this process never touches the device

Result = TypeVar("Result")


def _in_new_process(function: Callable[..., Result], *given: Any) -> Result:
    with ProcessPoolExecutor(1, _FORK) as process:
        return process.submit(function, *given).result()


def _passes(row: Row, device: str) -> dict[str, tuple[Any, ...]]:
    def tensor(*shape: int) -> torch.Tensor:
        zeros = torch.zeros(shape, dtype=torch.bfloat16, device=device)
        return zeros if row["local"] else zeros.contiguous(memory_format=torch.channels_last)

    side = output_size(row)
    positions = (side, side) if row["local"] else ()
    x = tensor(row["n"], row["c"], row["hw"], row["hw"])
    w = tensor(*positions, row["k"], row["c"] // row.get("groups", 1), row["r"], row["r"])
    return arguments(row, x, w, tensor(row["n"], row["k"], side, side))


def _call_seconds(rows: list[Row], caches: str) -> list[float]:
    os.environ["LAMINA_CACHE_DIR"] = caches
    relu(torch.zeros(1, device="cuda"))  # loads the driver and NVRTC, once in a process
    seconds = []
    for row in rows:
        os.environ["LAMINA_CACHE_DIR"] = os.path.join(caches, row["name"])
        passes = _passes(row, "cuda")
        for name, values in passes.items():
            # PyTorch's first request for this much memory is no part of the cost.
            room = 4 * passes["forward"][0].nbytes + 4 * values[0].nbytes + (1 << 30)
            torch.empty(room, dtype=torch.uint8, device="cuda")
            torch.cuda.synchronize()
            start = time.perf_counter()
            PASSES[name].launch(values)
            seconds.append(time.perf_counter() - start)
    return seconds


def calls(caches: str) -> None:
    with ProcessPoolExecutor(max(1, (os.cpu_count() or 1) // 2), _FORK) as pool:
        parts = [pool.submit(_in_new_process, _call_seconds, [row], caches) for row in _ROWS]
        cold = [seconds for part in parts for seconds in part.result()]
    warm = _in_new_process(_call_seconds, _ROWS, caches)
    names = [f"{row['name']} {name}" for row in _ROWS for name in PASSES]
    for label, times in (("cold", cold), ("warm", warm)):
        slowest = sorted(zip(times, names, strict=True), reverse=True)[:5]
        listed = ", ".join(f"{call} {1e3 * seconds:.1f}" for seconds, call in slowest)
        print(f"{label}: median {1e3 * statistics.median(times):.1f} ms; the slowest: {listed}")


def _step_seconds(row: Row, cache: str) -> float:
    os.environ["LAMINA_CACHE_DIR"] = cache
    step = networks.eager_step(Case("networks_eager", row, "bf16", "nhwc", "cuda", False, False))
    torch.cuda.synchronize()
    start = time.perf_counter()
    step()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def steps(caches: str) -> None:
    for row in models.HEADLINE:
        if row["name"] in ("resnet50-training", "unet-training"):
            seconds = _in_new_process(_step_seconds, row, os.path.join(caches, row["name"]))
            print(f"{row['name']}: the first step takes {seconds:.1f} s")


def _compiling_share(key: str, cache: str) -> float:
    """Of the calls as one size of each row steps down to its half, in sixteenths."""
    os.environ["LAMINA_CACHE_DIR"] = cache
    os.mkdir(cache)
    compiled = []
    for row in _ROWS:
        if row["local"] and key == "hw":  # its filter fixes the image's size
            continue
        sizes = dict.fromkeys(row[key] * sixteenths // 16 for sixteenths in range(16, 7, -1))
        for smaller in ({**row, key: size} for size in sizes):
            if output_size(smaller) < 1:
                break
            for name, values in _passes(smaller, "meta").items():
                before = len(os.listdir(cache))
                PASSES[name].planner(torch.device("cuda", 0), *values)()
                if smaller != row:
                    compiled.append(len(os.listdir(cache)) > before)
    return statistics.mean(compiled)


def sizes(caches: str) -> None:
    for key, name in (("n", "batch"), ("hw", "image")):
        share = _in_new_process(_compiling_share, key, os.path.join(caches, key))
        print(f"{share:.0%} of the calls on a new {name} size need a new kernel")


def main() -> None:
    parts = {part.__name__: part for part in (calls, steps, sizes)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as caches:
            parts[name](caches)


if __name__ == "__main__":
    main()
