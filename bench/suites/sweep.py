"""Hundreds of layers, through PyTorch's functions of the same names, in search of a cliff.

Some were recorded from real models of many fields. The others are drawn at random, far from those.
"""

import dataclasses
import json
import math
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from bench.contest import Case, Contest, Row, Suite, layer_contests
from lamina.torch import functional

SEED = 5  # change it once the worst layers of a run have been tuned for
_RANDOM_LAYERS = 120
_MOST_FLOPS = 3e9  # of a random layer, for one sample
_MOST_ELEMENTS = 1 << 22
# A large batch is the largest that stays within these; a CPU takes a sixteenth.
_BATCH_FLOPS, _BATCH_ELEMENTS, _LARGEST_BATCH = 1e11, 1 << 26, 128


def _tensor(*shape: int) -> dict[str, Any]:
    return {"shape": list(shape)}


def _wide(draw: random.Random, least: int, most: int) -> int:
    """Every order of magnitude is as likely."""
    return round(math.exp(draw.uniform(math.log(least), math.log(most))))


def _size(draw: random.Random, axes: int) -> list[int]:
    return [_wide(draw, 4, (200_000, 1000, 100)[axes - 1]) for _ in range(axes)]


def _convolution(draw: random.Random, axes: int) -> tuple[str, list[Any]]:
    c, k, size = _wide(draw, 1, 1024), _wide(draw, 1, 1024), _size(draw, axes)
    groups = draw.choice([1, 1, 1, _wide(draw, 2, 32), c])
    c, k = max(c // groups, 1), draw.choice([1, 1, 2]) if groups == c else max(k // groups, 1)
    taps = [_wide(draw, 1, (1024, 31, 7)[axes - 1]) for _ in size]
    stride = [draw.choice([1, 1, 2, _wide(draw, 1, each)]) for each in taps]
    dilation = [draw.choice([1, 1, 1, _wide(draw, 1, max(side // 8, 1))]) for side in size]
    pad = [
        draw.choice([0, (each - 1) * step // 2]) for each, step in zip(taps, dilation, strict=True)
    ]
    x = _tensor(1, c * groups, *size)
    if draw.random() < 0.3:
        weight = _tensor(c * groups, k, *taps)
        return f"conv_transpose{axes}d", [x, weight, None, stride, pad, 0, groups, dilation]
    return f"conv{axes}d", [x, _tensor(k * groups, c, *taps), None, stride, pad, dilation, groups]


def _map(draw: random.Random, axes: int) -> tuple[str, list[Any]]:
    c, size = _wide(draw, 1, 1024), _size(draw, axes)
    x, window = _tensor(1, c, *size), [_wide(draw, 2, (64, 31, 5)[axes - 1]) for _ in size]
    stride = [draw.choice([1, 2, each]) for each in window]
    resized = [max(round(side * 2 ** draw.uniform(-3, 2)), 1) for side in size]
    mode = draw.choice(["nearest", ("linear", "bilinear", "trilinear")[axes - 1]])
    layers: list[tuple[str, list[Any]]] = [
        (f"max_pool{axes}d", [x, window, stride]),
        (f"avg_pool{axes}d", [x, window, stride]),
        (f"adaptive_avg_pool{axes}d", [x, [_wide(draw, 1, side) for side in size]]),
        ("interpolate", [x, resized, None, mode]),
        ("softmax", [x, draw.choice([1, -1])]),
        ("batch_norm", [x, None, None, _tensor(c), _tensor(c), True]),
        ("group_norm", [x, math.gcd(c, 32), _tensor(c), _tensor(c)]),
        ("layer_norm", [x, size[-1:], _tensor(size[-1]), _tensor(size[-1])]),
        ("local_response_norm", [x, _wide(draw, 2, 9)]),
    ]
    return draw.choice(layers)


def bind(row: Row, library: Any) -> tuple[Callable[..., Tensor], list[list[int]]]:
    """The row's call as a function of its tensors, and their shapes."""
    given = {**dict(enumerate(row["arguments"])), **row.get("options", {})}
    shapes = {key: one["shape"] for key, one in given.items() if isinstance(one, dict)}
    if row["function"] in (
        "batch_norm",
        "instance_norm",
    ):  # in training, without running statistics
        running = [key for key in (1, 2, "running_mean", "running_var") if key in shapes]
        flags = [key for key in ("training", "use_input_stats") if key in given]
        given |= dict.fromkeys(running) | dict.fromkeys(flags, True)
        shapes = {key: shape for key, shape in shapes.items() if key not in running}

    def call(*tensors: Tensor) -> Tensor:
        values = given | dict(zip(shapes, tensors, strict=True))
        arguments = [values.pop(place) for place in range(len(row["arguments"]))]
        return getattr(library, row["function"])(*arguments, **values)

    return call, [*shapes.values()]


def _work(row: Row) -> tuple[float, int]:
    """The FLOPs and the elements of the larger side, for one sample. A bad row raises."""
    call, shapes = bind(row, torch.nn.functional)
    x, *others = [torch.empty(shape, device="meta") for shape in shapes]
    y, name = call(x, *others), row["function"]
    per_element = others[0][0].numel() if name.startswith(("conv", "linear")) else 1
    return 2 * per_element * (x if "transpose" in name else y).numel(), max(x.numel(), y.numel())


def _random_layers() -> Iterator[Row]:
    draw = random.Random(SEED)
    while True:
        kind, axes = draw.choice([_convolution, _map]), draw.choice([1, 2, 2, 3])
        name, arguments = kind(draw, axes)
        row = dict(model="random", function=name, arguments=arguments)
        try:
            flops, elements = _work(row)
        except (RuntimeError, ValueError):
            continue
        if 0 < flops <= _MOST_FLOPS and 1 << 12 <= elements <= _MOST_ELEMENTS:
            yield row


def _rows(on_gpu: bool) -> list[Row]:
    lines = (Path(__file__).parents[1] / "recorded" / "layers.jsonl").read_text().splitlines()
    drawn = [row for row, _ in zip(_random_layers(), range(_RANDOM_LAYERS), strict=False)]
    rows = []
    for place, row in enumerate([*map(json.loads, lines), *drawn]):
        flops, elements = _work(row)
        large = min(_BATCH_FLOPS / flops, _BATCH_ELEMENTS / elements, _LARGEST_BATCH)
        batch = 1 if (place + SEED) % 2 else max(int(large / (1 if on_gpu else 16)), 1)
        shapes = "-".join("x".join(map(str, one)) for one in bind(row, functional)[1][:2])
        name = f"{row['model']}-{place}-{row['function']}-{batch}*{shapes}"
        rows.append({**row, "name": name, "times": batch})
    return rows


def _contests(case: Case) -> Iterator[Contest]:
    (ours, shapes), (peer, _) = bind(case.row, functional), bind(case.row, torch.nn.functional)
    (batch, *rest), *others = shapes
    inputs = [case.random(batch * case.row["times"], *rest), *(case.random(*one) for one in others)]
    output = peer(*[one.to("meta") for one in inputs])
    eager = dataclasses.replace(case, compile=False)
    _, both = layer_contests(eager, "", ours, {"pytorch": peer}, inputs, output.shape)
    both.peer_left_out = ""  # a cliff is a loss to eager PyTorch
    try:
        both.peers["pytorch"]()
    except NotImplementedError:  # PyTorch lacks the layer in this type
        return
    yield both


SUITE = Suite(_rows, _contests, worst_first=True)
