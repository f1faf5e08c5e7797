"""The sweep's convolutions as jobs: python -m bench.survey.sweep_jobs cpu|cuda > jobs.txt

Each layer gives one pass, in one of the sweep's two formats. The order is random, so that any first
part is a fair sample.
"""

import random
import sys
from collections.abc import Iterator
from typing import Any

import torch

from bench.contest import Row
from bench.suites import CPU_ORDER, GPU_ORDER, sweep
from bench.suites.conv import PASSES


def _layer(row: Row) -> str:
    """A transposed convolution has the passes of the layer whose gradient it is."""
    x, w, _, stride, pad, *others = row["arguments"]
    (n, c, *size), (k, _, *taps) = x["shape"], w["shape"]
    dilation, groups = others[-2:]
    if "transpose" in row["function"]:
        groups, dilation = dilation, groups
        call, shapes = sweep.bind(row, torch.nn.functional)
        _, c, *size = call(*[torch.empty(shape, device="meta") for shape in shapes]).shape

    def axes(values: Any, added: int) -> str:
        return "x".join(map(str, [added, *values] if len(values) == 1 else values))

    return (
        f"n={n * row['times']},c={c},hw={axes(size, 1)},k={k},r={axes(taps, 1)},groups={groups},"
        f"stride={axes(stride, 1)},pad={axes(pad, 0)},dilation={axes(dilation, 1)}"
    )


def _jobs(on_gpu: bool, draw: random.Random) -> Iterator[str]:
    formats = [one[1:] for one in (GPU_ORDER if on_gpu else CPU_ORDER) if one[0] == "sweep"]
    rows = [row for row in sweep.SUITE.rows(on_gpu) if row["function"].startswith("conv")]
    for row in draw.sample(rows, len(rows)):
        kind, layout = draw.choice(formats)
        layout = "nchw" if row["function"].endswith("1d") else layout  # PyTorch has no other
        yield f"{_layer(row)},type={kind},layout={layout},pass={draw.choice([*PASSES])}"


if __name__ == "__main__":
    if sys.argv[1:] not in (["cpu"], ["cuda"]):
        sys.exit(__doc__)
    print(*_jobs(sys.argv[1] == "cuda", random.Random(sweep.SEED)), sep="\n")
