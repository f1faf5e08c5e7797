"""Processes that run the cases: all at once to compile, then one at a time to measure.

What a process has compiled stays in it, and a crash or a hang costs one case, not the run.
"""

import contextlib
import gc
import multiprocessing
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, wait
from typing import Any

import torch

from bench import machine, measure
from bench.contest import Case
from lamina import _core


def _serve(connection: Connection, device: str, threads: int | None) -> None:
    """Answers a request with each of its results and then None; or with an exception, and ends."""
    gc.freeze()  # the inherited objects would make every collection slow
    # A fork makes Lamina use its own threads, which would fight PyTorch's. Those are safe here,
    # as the parent has never started them, and they are what users get.
    _core.use_torch_threads()
    try:
        machine.open_device(device, threads)
        while True:
            function, arguments = connection.recv()
            results = function(*arguments)
            for result in results if isinstance(results, Iterator) else [results]:
                if result is not None:
                    connection.send(result)
            if device != "cpu":
                torch.cuda.synchronize()
                torch.cuda.empty_cache()
            connection.send(None)
    except Exception as error:
        first_line = str(error).partition("\n")[0]
        connection.send(ChildProcessError(f"{type(error).__name__}: {first_line}"))


class Worker:
    def __init__(self, device: str, threads: int | None) -> None:
        self._settings = device, threads
        self._start()

    def _start(self) -> None:
        self.connection, theirs = multiprocessing.Pipe()
        context = multiprocessing.get_context("fork")  # the parent never touches the device
        self._process = context.Process(target=_serve, args=(theirs, *self._settings))
        self._process.start()
        theirs.close()

    def stop(self) -> None:
        self._process.kill()
        self._process.join()

    def ask(self, function: Callable[..., Any], *arguments: Any) -> None:
        with contextlib.suppress(BrokenPipeError):  # `answers` tells what happened
            self.connection.send((function, arguments))

    def answers(self, deadline: float) -> Iterator[Any]:
        """Raises ChildProcessError or TimeoutError, after starting a new process."""
        try:
            while True:
                if not self.connection.poll(max(deadline - time.monotonic(), 0)):
                    raise TimeoutError("ran out of time")
                try:
                    answer = self.connection.recv()
                except (EOFError, ConnectionError):
                    raise ChildProcessError("the process died") from None
                if isinstance(answer, ChildProcessError):
                    raise answer
                if answer is None:
                    return
                yield answer
        except (ChildProcessError, TimeoutError):
            self.stop()
            self._start()
            raise


def _urgency(case: Case) -> int:
    """What takes longest starts first: compiling whole networks and a windowed sum's gradient."""
    if case.suite.startswith("networks"):
        return 0
    if case.suite == "maps" and case.row["map"] in ("contrast_norm", "response_norm"):
        return 0
    return 1 if case.suite in ("maps", "local") else 2


def prepare_all(workers: list[Worker], cases: list[Case], deadline: float) -> dict[int, Worker]:
    """Which worker has prepared which case. Cases that fail or are cut off are left out."""
    waiting = sorted(range(len(cases)), key=lambda index: _urgency(cases[index]))
    idle, owners = list(workers), {}
    busy: dict[Connection, tuple[Worker, int]] = {}
    while busy or (waiting and time.monotonic() < deadline):
        while idle and waiting and time.monotonic() < deadline:
            worker, index = idle.pop(), waiting.pop(0)
            worker.ask(measure.prepare, cases[index])
            busy[worker.connection] = worker, index
        ready: list[Any] = wait(list(busy), max(deadline - time.monotonic(), 0))
        for connection in ready or list(busy):
            worker, index = busy.pop(connection)
            with contextlib.suppress(ChildProcessError, TimeoutError):
                list(worker.answers(deadline))
                owners[index] = worker
            idle.append(worker)
    return owners
