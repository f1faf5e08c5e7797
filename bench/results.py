"""The current figures: for each machine a CSV file, and a JSON file that describes the machine."""

import csv
import dataclasses
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import geometric_mean
from typing import Any, TypeVar

RESULTS = Path(__file__).parent / "results"

Item = TypeVar("Item")


@dataclasses.dataclass
class Figure:
    suite: str
    name: str
    op: str
    type: str
    layout: str
    us: float = 0  # here and below, 0 means not measured
    peer_us: float = 0
    floor_us: float = 0
    peak_mib: float = 0
    peer_peak_mib: float = 0
    peer: str = ""  # its fastest form
    peer_timing: str = ""  # "side by side", "recorded", or side by side "without" some peer
    kind: str = ""
    kernel: str = ""
    failure: str = ""
    eager_us: float = 0  # of plain PyTorch
    fma_percent: float = 0  # on a CPU, the direct method's FLOPs as a share of the float32 peak
    memory_factor: float = 0  # all that a run holds at its peak, over its operands and results
    one_thread_us: float = 0
    peer_one_thread_us: float = 0

    @property
    def key(self) -> tuple[str, ...]:
        return self.suite, self.name, self.op, self.type, self.layout

    @property
    def ratio(self) -> float:
        return self.peer_us / self.us


def grouped(items: Iterable[Item], key: Callable[[Item], Any]) -> dict[Any, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def mean(figures: Iterable[Figure], score: Callable[[Figure], float] = lambda f: f.ratio) -> float:
    return geometric_mean(map(score, figures))


_COLUMNS = {field.name: field.type for field in dataclasses.fields(Figure)}


class Results:
    """One machine's figures. A new figure replaces the old one of its key, and is saved at once."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.machine: dict[str, Any] = json.loads(path.with_suffix(".json").read_text())
        self._figures: dict[tuple[str, ...], Figure] = {}
        if path.exists():
            with path.open() as file:
                for line in csv.DictReader(file):
                    values: dict[str, Any] = {
                        name: float(line.get(name) or 0) if kind is float else line[name]
                        for name, kind in _COLUMNS.items()
                    }
                    figure = Figure(**values)
                    self._figures[figure.key] = figure

    @classmethod
    def for_machine(cls, folder: Path, machine: dict[str, Any]) -> "Results":
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / ("-".join(re.findall(r"[a-z0-9]+", machine["hardware"].lower())) + ".json")
        rates = json.loads(path.read_text())["flops_per_second"] if path.exists() else {}
        merged = {**machine, "flops_per_second": rates | machine["flops_per_second"]}
        path.write_text(json.dumps(merged, indent=2) + "\n")
        return cls(path.with_suffix(".csv"))

    @classmethod
    def all_in(cls, folder: Path) -> list["Results"]:
        """GPUs first."""
        found = [cls(path) for path in sorted(folder.glob("*.csv"))]
        return sorted(found, key=lambda one: one.machine["device"] == "cpu")

    @property
    def name(self) -> str:
        return self._path.stem

    @property
    def figures(self) -> list[Figure]:
        return list(self._figures.values())

    def add(self, figure: Figure) -> None:
        self._figures[figure.key] = figure
        partial = self._path.with_suffix(".partial")
        with partial.open("w", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow([*_COLUMNS, "ratio"])
            for one in self.figures:
                values = [*dataclasses.astuple(one), one.ratio if one.us else 0]
                writer.writerow([v if isinstance(v, str) else _number(v) for v in values])
        partial.replace(self._path)


def _number(value: float) -> str:
    return f"{value:.2f}" if value else ""
