"""Holds the planner's estimates against recorded times: python -m bench.survey.fit [times.csv]

It needs no GPU, since the simulator plays an H100 to the planner. It prints each family's wins, how
much the planner's choices lose, and the rates for src/gpu/lib/rates.hpp. Each rate is fitted to the
jobs that it limits. A new rate changes some choices, so rebuild and repeat until they settle.
"""

import argparse
import math
import os
import re
import statistics
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from bench.survey import records

_RATES = Path(__file__).parents[2] / "src" / "gpu" / "lib" / "rates.hpp"
_UNITS = 132  # of the H100 that the times are from
# Shorter jobs are mostly their launch, and longer ones mostly their work.
_SHORT_US, _LONG_US = 5, 20


class Choice(NamedTuple):
    """What the planner takes for one job, among the candidates that were timed."""

    estimate_us: float
    time_us: float
    best_us: float
    bytes: int


def _bytes(job: str) -> int:
    """Of the layer's three tensors."""
    usual = {"stride": "1", "pad": "0", "dilation": "1", "groups": "1"}
    fields = usual | dict(part.partition("=")[::2] for part in job.split(","))
    n, c, k, groups = (int(fields[key]) for key in ("n", "c", "k", "groups"))
    pairs = [(fields[key].split("x") * 2)[:2] for key in ("hw", "r", "stride", "pad", "dilation")]
    axes = [[int(pair[axis]) for pair in pairs] for axis in (0, 1)]
    positions = math.prod((x + 2 * p - (r - 1) * d - 1) // s + 1 for x, r, s, p, d in axes)
    filters = k * c // groups * axes[0][1] * axes[1][1] * (positions if "local" in fields else 1)
    elements = n * (c * axes[0][0] * axes[1][0] + k * positions) + filters
    return elements * (2 if fields["type"].endswith("16") else 4)


def _choices(times: records.Times, build: Path) -> list[Choice]:
    simulated = os.environ | {
        "LD_LIBRARY_PATH": str(build / "simulator"),
        "LAMINA_CACHE_DIR": os.devnull,
        "LAMINA_SIM_MODE": "dry",
        "LAMINA_SIM_SMS": str(_UNITS),
    }
    command = [str(build / "bin" / "lamina"), "bench", "conv", "--device=cuda", "--compile-only"]
    estimates = defaultdict(list)
    for row in records.bench(command, list(times), simulated):
        if time_us := times[row["job"]].get(row["candidate"]):
            estimates[row["job"]].append((float(row["estimate_us"]), time_us))
    return [
        Choice(*min(pairs), min(times[job].values()), _bytes(job))
        for job, pairs in estimates.items()
    ]


def _fitted_rates(choices: list[Choice]) -> dict[str, float]:
    found = re.findall(r"constexpr double (\w+) = ([\d.e-]+);", _RATES.read_text())
    rates = {name: float(value) for name, value in found}
    launch_us = 1e6 * rates["launch_seconds"]

    def speedup(lowest_share: float, highest_share: float) -> float:
        """Over the estimates, among the long jobs of which memory takes such a share."""
        bytes_per_us = rates["memory_bytes_per_unit_second"] * _UNITS / 1e6
        return statistics.median(
            (one.estimate_us - launch_us) / (one.time_us - launch_us)
            for one in choices
            if one.estimate_us > _LONG_US
            and lowest_share <= one.bytes / bytes_per_us / one.estimate_us < highest_share
        )

    late_us = [one.time_us - one.estimate_us for one in choices if one.estimate_us < _SHORT_US]
    return {
        "launch_seconds": (launch_us + statistics.median(late_us)) / 1e6,
        "cycles_per_second": rates["cycles_per_second"] * speedup(0, 0.3),
        "memory_bytes_per_unit_second": rates["memory_bytes_per_unit_second"]
        * speedup(0.7, math.inf),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("times", type=Path, nargs="?", default=records.RECORDED)
    parser.add_argument("--build", type=Path, default=Path("build"), help="with the simulator")
    options = parser.parse_args()
    times = records.read(options.times)

    timed = Counter(name for one in times.values() for name in {*map(records.family_of, one)})
    wins = Counter(records.family_of(min(one, key=one.__getitem__)) for one in times.values())
    for family, count in sorted(timed.items()):
        print(f"{family:20} wins {wins[family]:3} of {count:3}")
    choices = _choices(times, options.build)
    losses = [one.time_us / one.best_us for one in choices]
    mean, worst = statistics.geometric_mean(losses), max(losses)
    print(
        f"In {len(losses)} jobs, the choice takes {mean:.3f}x the best time; at worst {worst:.2f}x."
    )
    for name, value in _fitted_rates(choices).items():
        print(f"{name} = {value:.3g}")


if __name__ == "__main__":
    main()
