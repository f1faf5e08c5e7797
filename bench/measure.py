"""From a case to its figures."""

import csv
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from bench.contest import TOLERANCES, Case, Contest, Form
from bench.machine import set_precision
from bench.results import Figure
from bench.suites import SUITES
from bench.timing import peak_bytes, race


@functools.cache
def _recorded_times() -> list[dict[str, str]]:
    with (Path(__file__).parent / "recorded" / "h100-peers.csv").open() as file:
        return list(csv.DictReader(file))


def _recorded_peers(figure: Figure) -> dict[str, float]:
    return {
        line["peer"]: float(line["us"]) / 1e6
        for line in _recorded_times()
        if figure.key == tuple(line[column] for column in ("suite", "name", "op", "type", "layout"))
    }


def is_recorded(suite: str, name: str, type: str, layout: str) -> bool:
    columns = ("suite", "name", "type", "layout")
    wanted = [suite, name, type, layout]
    return any([line[column] for column in columns] == wanted for line in _recorded_times())


def _contests(case: Case) -> Iterator[Contest]:
    torch.manual_seed(0)
    set_precision(case.type)
    if SUITES[case.suite].strict_products:
        torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.benchmark = not case.recorded
    if case.compile:
        torch._dynamo.config.recompile_limit = 1000  # the rows share their functions
    return SUITES[case.suite].contests(case)


def prepare(case: Case) -> None:
    """Compiles what the case needs. It times nothing, so other processes may use the device."""
    suite = SUITES[case.suite]
    if not suite.runs_ahead or not (case.on_gpu or (case.compile and suite.compiles_peers)):
        return
    for contest in _contests(case):
        for form in contest.ahead or [contest.ours]:
            form()


def _on_one_thread(forms: list[Form]) -> list[float]:
    """Microseconds, without the flush, which takes one thread as long as a run. Lamina follows
    PyTorch's number of threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        for form in forms:
            form()
        return [1e6 * seconds for seconds in race(forms, "cpu", eager_calls=1)]
    finally:
        torch.set_num_threads(threads)


def _measure(case: Case, contest: Contest, figure: Figure, machine: dict[str, Any]) -> None:
    error = contest.check()
    if not error <= TOLERANCES[case.type] * contest.tolerance_scale:
        raise ArithmeticError(f"wrong result: the relative error is {error:.2g}")
    recorded = _recorded_peers(figure) if case.recorded else {}
    peers = {} if recorded else contest.peers
    forms = [contest.ours, *peers.values()]
    if not contest.check_runs_all:
        for form in forms:
            form()
    scale = 1e6 / (contest.eager_calls if contest.report_each_call else contest.own_runs or 1)
    # A target on the CPU is set against eager PyTorch, however far that is from the best peer.
    steady = 1 if case.on_gpu or "torch.compile" not in peers else 2
    ours, *others = race(
        forms, case.device, contest.eager_calls, contest.own_runs, steady, contest.separate_pools
    )
    times = recorded or dict(zip(peers, others, strict=True))

    figure.us = ours * scale
    figure.peer = min(times, key=times.__getitem__)
    figure.peer_us = times[figure.peer] * scale
    figure.eager_us = times.get("pytorch", 0) * scale
    live = f"without {contest.peer_left_out}" if contest.peer_left_out else "side by side"
    figure.peer_timing = "recorded" if recorded else live
    figure.floor_us = 1e6 * max(
        contest.bytes / machine["bytes_per_second"],
        contest.flops / machine["flops_per_second"][case.type],
    )
    if not case.on_gpu:
        figure.fma_percent = 100 * contest.flops / ours / machine["flops_per_second"]["fp32"]
    if contest.on_one_thread_too:
        figure.one_thread_us, figure.peer_one_thread_us = _on_one_thread(
            [contest.ours, peers[figure.peer]]
        )
        return
    if contest.memory:
        figure.peak_mib, figure.peer_peak_mib = (size / 2**20 for size in contest.memory())
        return
    peak = peak_bytes(contest.ours, case.device)
    figure.peak_mib = peak / 2**20
    if needed := contest.operand_bytes + contest.result_bytes:
        figure.memory_factor = (contest.operand_bytes + peak) / needed
    if peers:
        figure.peer_peak_mib = peak_bytes(peers[figure.peer], case.device) / 2**20


def measure(case: Case, machine: dict[str, Any]) -> Iterator[Figure]:
    for contest in _contests(case):
        figure = Figure(case.suite, case.row["name"], contest.op, case.type, case.layout)
        figure.kind, figure.kernel = contest.kind, contest.kernel
        if case.recorded and not _recorded_peers(figure):
            continue
        try:
            _measure(case, contest, figure, machine)
        except (ArithmeticError, ValueError) as error:
            figure.failure = str(error).splitlines()[0]
        yield figure
