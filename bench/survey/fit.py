"""Holds the planner's estimates against recorded times: python -m bench.survey.fit

It needs no GPU, since the simulator plays an H100 to the planner. It prints each family's wins, and
how much the planner's choices lose. A CPU's times must come from this machine.

With --refit FILE it also fits each `constexpr double` of that source file, and writes the new
values there. To learn what a constant does, it changes it a little, rebuilds, and asks the planner
again. A fit is one step of Gauss and Newton's method, so repeat it until the error settles.
New constants may favour candidates that were never timed, so time the jobs again before you commit.
"""

import argparse
import math
import os
import re
import statistics
import subprocess
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from bench.survey import records

_UNITS = 132  # of the H100 that the times are from
_CONSTANT = re.compile(r"^((?:inline )?constexpr double (\w+) = )([\d.e+-]+);", re.MULTILINE)
_CLOSE = 1.15
_NUDGE = 0.05  # this and the errors below are logarithms of ratios
_USUAL_ERROR = 0.05  # larger ones count in proportion, and not as their squares
_RELUCTANCE = 0.15  # keeps a constant that the times say little about where it is
_COMMON_SHARE = 0.5  # how much an error counts if all of a job's candidates have it

Constants = dict[str, float]


def _estimates(times: records.Times, build: Path, device: str) -> records.Times:
    """Of the candidates that were timed, and that the planner still offers."""
    simulated = os.environ | {
        "LD_LIBRARY_PATH": str(build / "simulator"),
        "LAMINA_CACHE_DIR": os.devnull,
        "LAMINA_SIM_MODE": "dry",
        "LAMINA_SIM_SMS": str(_UNITS),
    }
    command = [str(build / "bin" / "lamina"), "bench", "conv", f"--device={device}"]
    found: records.Times = {}
    for row in records.bench([*command, "--compile-only"], list(times), simulated):
        if row["candidate"] in times[row["job"]]:
            found.setdefault(row["job"], {})[row["candidate"]] = float(row["estimate_us"])
    return found


def _log_ratios(layout: records.Times, above: records.Times, below: records.Times) -> np.ndarray:
    """One for each candidate of layout, or 0 where it is missing. An error that a job's candidates
    share changes no choice, so part of it is taken out."""
    ratios = []
    for job, names in layout.items():
        known = [name for name in names if name in above.get(job, ())]
        own = {name: math.log(above[job][name] / below[job][name]) for name in known}
        common = (1 - _COMMON_SHARE) * statistics.fmean(own.values() or [0])
        ratios += [own.get(name, common) - common for name in names]
    return np.array(ratios)


def _step(errors: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """The change in each constant's logarithm that best cancels the errors."""
    step = np.zeros(slopes.shape[1])
    for _ in range(20):
        weighted = slopes.T * _USUAL_ERROR / np.maximum(abs(errors + slopes @ step), _USUAL_ERROR)
        stiffness = weighted @ slopes + _RELUCTANCE**2 * np.eye(len(step))
        step = np.linalg.solve(stiffness, -weighted @ errors)
    return step / max(1, 2 * abs(step).max())  # the slopes hold only nearby


def _fitted(
    times: records.Times, constants: Constants, estimates_with: Callable[[Constants], records.Times]
) -> Constants:
    before = estimates_with(constants)
    slopes = [
        _log_ratios(before, estimates_with(constants | {name: value * math.exp(_NUDGE)}), before)
        for name, value in constants.items()
    ]
    step = _step(_log_ratios(before, before, times), np.stack(slopes, axis=1) / _NUDGE)
    return {
        name: float(f"{value * math.exp(change):.3g}")
        for (name, value), change in zip(constants.items(), step, strict=True)
    }


def _refit(source: Path, times: records.Times, build: Path, device: str) -> None:
    text = source.read_text()
    constants = {name: float(value) for _, name, value in _CONSTANT.findall(text)}
    if not constants:
        raise SystemExit(f"--refit: {source} has no line such as `constexpr double name = 1.5;`")

    def rebuild(values: Constants) -> None:
        source.write_text(_CONSTANT.sub(lambda line: f"{line[1]}{values[line[2]]:.6g};", text))
        command = ["cmake", "--build", str(build), "--target", "lamina"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    def estimates_with(values: Constants) -> records.Times:
        rebuild(values)
        return _estimates(times, build, device)

    try:
        fitted = _fitted(times, constants, estimates_with)
    finally:
        source.write_text(text)
    rebuild(fitted)
    for name, value in fitted.items():
        print(f"{name:32} {constants[name]:9.3g} -> {value:.3g}")


def _report(times: records.Times, build: Path, device: str) -> None:
    estimates = _estimates(times, build, device)
    errors = [
        abs(math.log(estimate / times[job][name]))
        for job, own in estimates.items()
        for name, estimate in own.items()
    ]
    chosen = {job: min(own, key=own.__getitem__) for job, own in estimates.items()}
    losses = {job: times[job][name] / min(times[job].values()) for job, name in chosen.items()}
    poor = sorted((job for job in losses if losses[job] > _CLOSE), key=losses.__getitem__)
    for job in poor:
        best = min(times[job], key=times[job].__getitem__)
        print(f"{losses[job]:.2f}x: {chosen[job]} for {best} in {job}")
    timed, error = sum(map(len, times.values())), math.expm1(statistics.fmean(errors))
    print(f"{len(errors)} of {timed} candidates are still offered, and estimated to {error:.1%}.")
    mean, worst = statistics.geometric_mean(losses.values()), max(losses.values())
    print(
        f"In {len(losses)} jobs, the choice takes {mean:.3f}x the best time; at worst {worst:.2f}x."
    )
    print(f"It is within {_CLOSE}x in {1 - len(poor) / len(losses):.0%} of them.")


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.survey.fit", description=__doc__)
    add = parser.add_argument
    add("times", type=Path, nargs="?", default=records.RECORDED)
    add("--build", type=Path, default=Path("build"), help="with the simulator")
    add("--device", default="cuda", choices=["cuda", "cpu"], help="that the times are from")
    add("--family", default="", help="only the candidates whose names start with this")
    add("--refit", type=Path, metavar="FILE", help="such as src/gpu/lib/rates.hpp")
    options = parser.parse_args()
    times = records.read(options.times, options.family)
    if not times:
        parser.error(f"{options.times} has no time for such a candidate")

    timed = Counter(name for one in times.values() for name in {*map(records.family_of, one)})
    wins = Counter(records.family_of(min(one, key=one.__getitem__)) for one in times.values())
    for family, count in sorted(timed.items()):
        print(f"{family:20} wins {wins[family]:3} of {count:3}")
    _report(times, options.build, options.device)
    if options.refit:
        _refit(options.refit, times, options.build, options.device)
        _report(times, options.build, options.device)


if __name__ == "__main__":
    main()
