"""Convolution of volumes in its three passes, against cuDNN or oneDNN."""

import random
from collections.abc import Iterator

import torch

from bench.contest import WORKLOADS, Case, Contest, Row, Suite
from bench.suites import conv

_SAMPLE_SEED = 1
_SAMPLE_SIZE = 8
# torchvision's networks for video, and the sides of the frames that they were trained on.
_SAMPLED_NETWORKS = {"mc3_18": 112, "r2plus1d_18": 112, "r3d_18": 112, "s3d": 224}


def _contests(case: Case) -> Iterator[Contest]:
    sides = [side if case.on_gpu or side <= 16 else side // 2 for side in case.row["sides"]]
    return conv.contests_on(case, sides)


def _sample(_: bool) -> list[Row]:
    """Layers that nobody tuned for: each is drawn from a network drawn from torchvision."""
    import torchvision

    generator = random.Random(_SAMPLE_SEED)
    layers: dict[str, list[Row]] = {}
    rows = []
    for name in generator.choices(list(_SAMPLED_NETWORKS), k=_SAMPLE_SIZE):
        if name not in layers:
            side = _SAMPLED_NETWORKS[name]
            with torch.device("meta"):
                network = torchvision.models.get_model(name).eval()
                layers[name] = conv.layers_of(network, torch.empty(1, 3, 16, side, side))
        row = layers[name].pop(generator.randrange(len(layers[name])))
        row["n"] = generator.choice([16, 24, 32])
        sides, taps, stride = ("x".join(map(str, row[key])) for key in ("sides", "r", "stride"))
        shape = f"n{row['n']}-c{row['c']}-{sides}-k{row['k']}-r{taps}-s{stride}"
        rows.append({**row, "name": f"{name}-{shape}"})
    return rows


SUITE = Suite(lambda _: WORKLOADS["conv_volumes"], _contests)
SAMPLE = Suite(_sample, _contests)
