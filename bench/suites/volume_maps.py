"""Pooling, resizing and norms of volumes, against eager PyTorch and torch.compile."""

from collections.abc import Callable, Iterator
from functools import partial

from torch import Tensor
from torch.nn import functional as stock

from bench.contest import WORKLOADS, Case, Contest, Suite, layer_contests
from bench.suites import norms
from lamina.torch import functional

# Each takes either side's functions, then the input.
_LAYERS: dict[str, Callable[..., Tensor]] = {
    "max_pool": lambda f, x: f.max_pool3d(x, 2),
    "overlapping_max_pool": lambda f, x: f.max_pool3d(x, 3, 2, 1),
    "avg_pool": lambda f, x: f.avg_pool3d(x, 2),
    "global_avg_pool": lambda f, x: f.adaptive_avg_pool3d(x, 1),
    "upsample_nearest": lambda f, x: f.interpolate(x, scale_factor=2),
    "resize_trilinear": lambda f, x: f.interpolate(x, scale_factor=2, mode="trilinear"),
}


def _contests(case: Case) -> Iterator[Contest]:
    row = case.row
    sides = [row[side] if case.on_gpu else row[side] // 2 for side in "dhw"]
    x = case.random(case.batch, row["c"], *sides)
    if "kind" in row:
        yield from norms.contests_on(case, x)
        return
    ours, peer = (partial(_LAYERS[row["map"]], functions) for functions in (functional, stock))
    y = ours(x)
    contests = layer_contests(case, row["map"], ours, {"pytorch": peer}, [x], y.shape)
    for passes, contest in enumerate(contests, 1):
        contest.bytes = passes * (x.nbytes + y.nbytes)
    del y
    yield from contests


SUITE = Suite(lambda _: WORKLOADS["volume_maps"], _contests, compiles_peers=True)
