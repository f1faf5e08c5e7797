"""Threads that make plans for a GPU before they are needed, and so compile kernels side by side.

Nobody waits for them. A call that needs a kernel which is under way waits for that one, inside the
library; and one that comes before the threads do compiles it as usual.
"""

import atexit
import contextlib
import itertools
import os
import threading
from functools import cache, partial
from queue import PriorityQueue
from typing import Any

_MOST_THREADS = 16

_waiting: PriorityQueue[tuple[bool, int, partial[Any]]] = PriorityQueue()
_numbers = itertools.count()
_asked: set[int] = set()
_python_ends = threading.Event()
atexit.register(_python_ends.set)


def _work() -> None:
    while not _python_ends.is_set():
        plan = _waiting.get()[-1]
        with contextlib.suppress(Exception):  # it comes again at the real call, as it should
            plan()
        _waiting.task_done()


@cache
def _start_threads() -> None:
    """They are daemons, so that exit waits for no plan that has yet to start."""
    for _ in range(min(max(len(os.sched_getaffinity(0)) - 1, 1), _MOST_THREADS)):
        threading.Thread(target=_work, name="lamina-compiler", daemon=True).start()


def start(plan: partial[Any], for_gradients: bool = False) -> None:
    """Takes what `Pass.planner` returns. The kernels of gradients can wait for the others."""
    if (key := hash(repr(plan.args))) not in _asked:  # networks repeat their layers
        _asked.add(key)
        _start_threads()
        _waiting.put((for_gradients, next(_numbers), plan))


def are_busy() -> bool:
    return _waiting.unfinished_tasks > 0
