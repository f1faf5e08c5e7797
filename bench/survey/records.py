"""The file of times, with one row for each candidate of each job, and the command that fills it."""

import csv
import re
import subprocess
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

RECORDED = Path(__file__).parents[1] / "recorded" / "h100-candidates.csv"
COLUMNS = ("job", "candidate", "time_us")

Times = dict[str, dict[str, float]]  # microseconds, by job and candidate


def read(path: Path, prefix: str) -> Times:
    """Of the candidates whose names start with the prefix."""
    times: Times = defaultdict(dict)
    with path.open() as file:
        for row in csv.DictReader(file):
            if row["candidate"].startswith(prefix):
                times[row["job"]][row["candidate"]] = float(row["time_us"])
    return times


def family_of(candidate: str) -> str:
    """Its name without the tiling, or the pass that finishes an epilogue."""
    return re.split(r"/|_\d", candidate.removesuffix("+epilogue"))[0]


def bench(
    command: Sequence[str], jobs: Sequence[str], environment: Mapping[str, str] | None = None
) -> list[dict[str, str]]:
    """The rows that `lamina bench conv` prints, each with its job. command holds other flags."""
    shapes = [f"name={index},{job}" for index, job in enumerate(jobs)]
    whole = [*command, "--csv", "--hide-refusals", "--shape", *shapes]
    output = subprocess.run(whole, capture_output=True, text=True, env=environment).stdout
    return [row | {"job": jobs[int(row["name"])]} for row in csv.DictReader(output.splitlines())]
