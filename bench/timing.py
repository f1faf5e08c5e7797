"""Timing several forms of one job in turn, and weighing their memory."""

import contextlib
import ctypes
import functools
import gc
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch

from bench.contest import Form
from lamina.torch._allocators import release_workspace

# Starts one run, and returns the function that tells its seconds once the device is idle.
Stopwatch = Callable[[], Callable[[], float]]

_GPU_SECONDS = 0.003  # for each form
_HOST_SECONDS = 0.15  # with its flushes
_FEWEST_ROUNDS = 3
_MOST_ROUNDS = 25
_LONGEST_SPIN_SECONDS = 0.3


def _synchronize(device: str) -> None:
    if device != "cpu":
        torch.cuda.synchronize()


@functools.cache
def _flush_buffer(device: str) -> torch.Tensor:
    if device != "cpu":
        size = 4 * torch.cuda.get_device_properties(device).L2_cache_size
    else:
        caches = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
        size = 2048 * max((int(path.read_text().strip("K\n")) for path in caches), default=32768)
    return torch.zeros(size // 4, device=device)


def _replay(form: Form, device: str) -> Stopwatch:
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()  # torch.cuda.graph would also collect garbage, which takes far longer
    try:
        form()
    finally:
        graph.capture_end()

    def run() -> Callable[[], float]:
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        _flush_buffer(device).zero_()
        start.record()
        graph.replay()
        end.record()
        return lambda: start.elapsed_time(end) / 1e3

    return run


def _running_threads() -> int:
    count = 0
    for status in Path("/proc/self/task").glob("*/stat"):
        with contextlib.suppress(OSError):  # it has ended
            count += status.read_text().rpartition(") ")[2].startswith("R")
    return count


def _let_threads_rest() -> None:
    """PyTorch's spin for about 10 ms after their work, on the cores that another pool needs."""
    deadline = time.monotonic() + _LONGEST_SPIN_SECONDS
    while _running_threads() > 1 and time.monotonic() < deadline:
        time.sleep(0.002)


def _host_clock(form: Form, device: str, eager_calls: int, separate_pools: bool) -> Stopwatch:
    def run() -> Callable[[], float]:
        if not eager_calls:
            _flush_buffer(device).add_(1)
        if separate_pools:
            _let_threads_rest()
        _synchronize(device)
        start = time.perf_counter()
        for _ in range(eager_calls or 1):
            form()
        _synchronize(device)
        seconds = time.perf_counter() - start
        return lambda: seconds

    return run


def race(
    forms: list[Form],
    device: str,
    eager_calls: int = 0,
    own_runs: int = 0,
    steady: int = 1,
    separate_pools: bool = False,
) -> list[float]:
    """The median seconds of each form, which must have run once already. The forms take turns.

    The first steady forms run every round, and the others only if they are near the best peer.
    With separate_pools, the forms have threads of their own. Each run then waits until all threads
    sleep, which is no part of the budget. Waking them is erratic, so one round never settles it.
    """
    calls = 1 if own_runs else eager_calls
    graphs = device != "cpu" and not calls
    budget = _GPU_SECONDS * (own_runs or 1) if graphs or own_runs else _HOST_SECONDS
    watches = [
        _replay(f, device) if graphs else _host_clock(f, device, calls, separate_pools)
        for f in forms
    ]

    times: dict[int, list[float]] = {index: [] for index in range(len(forms))}

    def run(chosen: list[int], rounds: int) -> None:
        readings = [(index, watches[index]()) for _ in range(rounds) for index in chosen]
        _synchronize(device)
        for index, read in readings:
            times[index].append(read())

    if graphs:
        run(list(times), 1)  # the first replay uploads the graph
        times = {index: [] for index in times}
    start = time.perf_counter()
    run(list(times), 1)
    first = [readings[0] for readings in times.values()]
    flush = (
        0 if graphs or separate_pools else (time.perf_counter() - start - sum(first)) / len(forms)
    )
    # One round settles runs that take seconds, and peers that are far from the best.
    best = min(first[1:], default=0)
    close = [index for index in times if index < steady or first[index] < 2 * best]
    slowest = max(first[index] for index in close)
    if slowest < 1 or separate_pools:
        rounds = round(budget / (slowest + flush))
        run(close, min(max(rounds, _FEWEST_ROUNDS), _MOST_ROUNDS) - 1)
    return [statistics.median(readings) for readings in times.values()]


def peak_bytes(form: Form, device: str) -> int:
    """Runs the form once: the most that it holds beyond its inputs, results included."""
    if device != "cpu":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        form()
        return torch.cuda.max_memory_allocated() - before
    release_workspace()
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        form()
    events = [one for one in profile.kineto_results.events() if one.name() == "[memory]"]
    held = peak = 0
    for event in sorted(events, key=lambda one: one.start_ns()):
        held += event.nbytes()
        peak = max(peak, held)
    return peak


def resident_bytes(start: Callable[[], Form]) -> int:
    """The most resident memory that a form adds to the process in its second run, with all that it
    has kept since it was started. It is 0 where the system cannot tell."""
    high_water = Path("/proc/self/clear_refs")
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    if not trim or not high_water.exists():
        return 0

    def peak_during(form: Form) -> int:
        while gc.collect():  # an earlier row's network goes in several steps
            pass
        trim(0)
        high_water.write_text("5")  # which resets it
        form()
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    before, form = peak_during(lambda: None), start()
    form()
    return peak_during(form) - before
