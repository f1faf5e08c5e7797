"""Times each candidate for some jobs: python -m bench.survey.timing jobs.txt times.csv

`lamina bench conv` does the work, and checks each result. Compiling takes far longer than timing,
so every core first compiles a few jobs at a time, and one process then times them.
"""

import argparse
import csv
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.survey import records

_JOBS_IN_A_BATCH = 3
# Any values will do: they spare the command from measuring the ceilings, which are not recorded.
_CEILINGS = ("--gbps=1", "--tflops=bf16=1,tf32=1,fp32=1")


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", type=Path)
    parser.add_argument("times", type=Path)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--lamina", default="build/bin/lamina", help="the command")
    parser.add_argument("--seconds", type=float, default=3600, help="no compiling starts later")
    parser.add_argument("--within", default="2", help="of the best estimate, to be timed at all")
    return parser.parse_args()


def main() -> None:
    options = _arguments()
    jobs = options.jobs.read_text().split()
    command = [options.lamina, "bench", "conv", f"--device={options.device}"]
    command.append(f"--within={options.within}")
    deadline = time.monotonic() + options.seconds

    def compiled(first: int) -> list[str]:
        if time.monotonic() > deadline:
            return []
        batch = jobs[first : first + _JOBS_IN_A_BATCH]
        records.bench([*command, "--compile-only"], batch, os.environ | {"LAMINA_NUM_THREADS": "1"})
        return batch

    with ThreadPoolExecutor(os.cpu_count()) as compilers:
        batches = list(compilers.map(compiled, range(0, len(jobs), _JOBS_IN_A_BATCH)))
    ready = [job for batch in batches for job in batch]
    with options.times.open("w") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(records.COLUMNS)
        for row in records.bench([*command, "--ms=2", *_CEILINGS], ready):
            if row["status"] == "ok":
                writer.writerow([row[column] for column in records.COLUMNS])
            else:
                print(row["job"], row["candidate"], row["status"], file=sys.stderr)


if __name__ == "__main__":
    main()
