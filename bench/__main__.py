"""Runs the benchmark and merges its figures into the current results."""

import argparse
import os
import sys
import time
from fnmatch import fnmatch
from pathlib import Path

import lamina
from bench import machine, measure
from bench.contest import DTYPES, LAYOUTS, Case
from bench.results import RESULTS, Figure, Results
from bench.suites import CPU_ORDER, GPU_ORDER, SUITES
from bench.targets import speed
from bench.workers import Worker, prepare_all

_WORST_SHOWN = 40


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    add = parser.add_argument
    add("--device", help="cpu, cuda or cuda:N (default: LAMINA_DEVICE, or cuda if present)")
    add("--suite", nargs="+", choices=SUITES, help="default: all")
    add("--row", nargs="+", default=["*"], help="names or patterns, such as 'resnet-*' or lrn")
    add("--type", nargs="+", choices=DTYPES, help="default: each suite's published ones")
    add("--layout", nargs="+", choices=LAYOUTS, help="default: each suite's published ones")
    add("--recorded", action="store_true", help="use the peers' times recorded on an H100")
    add("--no-compile", action="store_true", help="leave torch.compile out of the peers")
    add("--threads", type=int, help="on the CPU, for both sides")
    add("--jobs", type=int, help="processes that compile ahead (default: by the number of cores)")
    add("--time-limit", type=float, default=86400, metavar="SECONDS", help="for the whole run")
    add("--case-limit", type=float, default=900, metavar="SECONDS", help="for measuring one row")
    add("--results", type=Path, default=RESULTS, metavar="DIR", help="default: bench/results")
    options = parser.parse_args()
    # Asking the driver here would spoil it for the forked workers.
    present = "cuda" if Path("/dev/nvidiactl").exists() else "cpu"
    options.device = options.device or os.environ.get("LAMINA_DEVICE") or present
    if options.device.partition(":")[0] not in ("cpu", "cuda"):
        parser.error(f"--device: PyTorch has no {options.device}; `lamina bench` times it alone")
    if options.recorded and options.device == "cpu":
        parser.error("--recorded: the times were recorded on a GPU")
    return options


def _cases(options: argparse.Namespace) -> list[Case]:
    on_gpu = options.device != "cpu"
    configurations = dict.fromkeys(
        (suite, type, layout)
        for suite, usual_type, usual_layout in (GPU_ORDER if on_gpu else CPU_ORDER)
        for type in options.type or [usual_type]
        for layout in options.layout or [usual_layout]
        if suite in (options.suite or SUITES)
        and not (options.recorded and suite not in ("conv_dense", "conv_grouped", "local", "maps"))
    )
    compile = not (options.recorded or options.no_compile)
    cases = [
        Case(suite, row, type, layout, options.device, options.recorded, compile)
        for suite, type, layout in configurations
        for row in SUITES[suite].rows(on_gpu)
        if any(fnmatch(row.get(key, ""), one) for one in options.row for key in ("name", "map"))
        and (not options.recorded or measure.is_recorded(suite, row["name"], type, layout))
    ]
    # cuDNN's search on the largest filters takes as long as whole suites do.
    return sorted(cases, key=lambda case: on_gpu and case.row.get("r", 0) > 15)


def _line(figure: Figure) -> str:
    heading = f"{figure.name:20} {figure.op:26} {figure.type} {figure.layout}"
    if figure.failure:
        return f"{heading} FAILED: {figure.failure}"
    return (
        f"{heading} {figure.us:9.1f} {figure.peer_us:9.1f} {figure.ratio:6.2f}x"
        f" {figure.floor_us:8.1f} {figure.peak_mib:6.0f}  {figure.kernel}"
    )


def _run(options: argparse.Namespace, workers: list[Worker]) -> int:
    """Returns the number of failures."""
    start = time.monotonic()
    deadline = start + options.time_limit
    workers[0].ask(_cases, options)  # this process must stay fit to fork, and listing runs PyTorch
    (cases,) = workers[0].answers(deadline)
    if not cases:
        sys.exit("no row matches the options")
    owners = prepare_all(workers, cases, start + options.time_limit / 2) if workers[1:] else {}
    workers[0].ask(machine.describe, options.device, sorted({case.type for case in cases}))
    (description,) = workers[0].answers(deadline)
    if options.recorded and "H100" not in description["hardware"]:
        raise ChildProcessError(
            f"--recorded: the times are an H100's, not {description['hardware']}'s"
        )
    results = Results.for_machine(options.results, description)
    print(f"{description['hardware']}; {description['software']}")
    print(f"Ready after {time.monotonic() - start:.0f} s. Times are in microseconds.")
    if options.recorded:
        print("The peers' times are recorded ones, not from this run.")
    print(f"{'':64} {'Lamina':>9} {'peer':>9} {'ratio':>7} {'floor':>8} {'MiB':>6}  kernel")

    failures, ranked = 0, []
    for index, case in enumerate(cases):
        worker = owners.get(index, workers[0])
        worker.ask(measure.measure, case, description)
        try:
            for figure in worker.answers(min(deadline, time.monotonic() + options.case_limit)):
                results.add(figure)
                failures += bool(figure.failure)
                if SUITES[case.suite].worst_first and figure.us:
                    ranked.append(figure)
                print(f"{time.monotonic() - start:4.0f} s {_line(figure)}", flush=True)
        except (ChildProcessError, TimeoutError) as error:
            if time.monotonic() >= deadline:
                print(f"The time limit leaves {len(cases) - index} of {len(cases)} cases undone.")
                break
            failures += 1
            print(f"{case} FAILED: {error}", flush=True)
    if ranked:
        print("The worst, first:", *map(_line, sorted(ranked, key=speed)[:_WORST_SHOWN]), sep="\n")
    print(f"Done after {time.monotonic() - start:.0f} s, with {failures} failures.")
    return failures


def main() -> int:
    options = _parse()
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")  # the workers fill the cores
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")
    cores = len(os.sched_getaffinity(0))
    jobs = options.jobs or (cores if options.device != "cpu" else max(cores // 3, 1))
    workers = [Worker(options.device, options.threads) for _ in range(jobs)]
    try:
        return 1 if _run(options, workers) else 0
    except (ChildProcessError, TimeoutError) as error:
        sys.exit(f"{error}\n{lamina.device_report()}")
    finally:
        for worker in workers:
            worker.stop()


if __name__ == "__main__":
    sys.exit(main())
