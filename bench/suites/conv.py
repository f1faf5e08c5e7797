"""Convolution in its three passes, against cuDNN or oneDNN."""

import random
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
from torch import Tensor

from bench.contest import TOLERANCES, WORKLOADS, Case, Contest, Form, Row, Suite, error_between
from bench.machine import onednn_takes
from lamina._passes import conv
from lamina.torch._launch import Pass

PASSES = {
    "forward": Pass(conv.forward),
    "backward_data": Pass(conv.backward_data),
    "backward_filter": Pass(conv.backward_filter),
}

_LARGE_FLOPS = 1e11  # at the GPU's batch size
_SAMPLE_SEED = 1
_SAMPLE_SIZE = 12
_SAMPLED_NETWORKS = (
    "convnext_small",
    "densenet121",
    "efficientnet_b0",
    "mobilenet_v3_large",
    "regnet_y_1_6gf",
    "resnet34",
    "shufflenet_v2_x1_0",
    "squeezenet1_1",
    "vgg11",
    "wide_resnet50_2",
)


def _windows(side: int, taps: int, stride: int, pad: int) -> int:
    return (side + 2 * pad - taps) // stride + 1


def _kind(weight_shape: Sequence[int], stride: Sequence[int], groups: int) -> str:
    """Some targets are for one kind of convolution."""
    _, group_channels, *taps = weight_shape
    if len(taps) == 3:
        return "depthwise_volumes" if groups > 1 and group_channels == 1 else "volumes"
    if groups > 1 and group_channels == 1:
        if groups % 8 != 0:  # channels-last pixels are then not aligned for vector loads
            return "depthwise_unaligned"
        return "depthwise_large" if max(taps) > 7 else "depthwise"
    if groups > 1 and group_channels <= 32:
        return "narrow_groups"
    if group_channels <= 4:
        return "few_channels"
    if max(stride) > 1:
        return "strided"
    return "pointwise" if max(taps) == 1 else "dense"


def output_size(row: Row) -> int:
    return _windows(row["hw"], row["r"], row["stride"], row["pad"])


def _per_axis(row: Row, axes: int, *keys: str) -> list[tuple[int, ...]]:
    """A row has one number for all the axes, or a list."""
    return [(row[key],) * axes if type(row[key]) is int else tuple(row[key]) for key in keys]


def arguments(row: Row, x: Tensor, w: Tensor, dy: Tensor) -> dict[str, tuple[Any, ...]]:
    """Those of each of Lamina's passes."""
    axes, local = x.dim() - 2, w.dim() == 6
    stride, pad = _per_axis(row, axes, "stride", "pad")
    geometry = (stride, pad * 2, (1,) * axes, row.get("groups", 1), local)
    return {
        "forward": (x, w, None, *geometry),
        "backward_data": (dy, w, x.shape[2:], not x.is_contiguous(), *geometry),
        "backward_filter": (x, dy, w.shape[-axes:], w.stride(), *geometry),
    }


def _pytorch(op: str, row: Row, x: Tensor, w: Tensor, dy: Tensor) -> Form:
    axes = x.dim() - 2
    stride, pad = _per_axis(row, axes, "stride", "pad")
    geometry = (stride, pad, [1] * axes, False, [0] * axes, row.get("groups", 1))
    if op == "forward":
        return lambda: torch.ops.aten.convolution.default(x, w, None, *geometry)
    wanted = [op == "backward_data", op == "backward_filter", False]
    backward = torch.ops.aten.convolution_backward.default
    return lambda: backward(dy, x, w, None, *geometry, wanted)[wanted.index(True)]


def _through_float32(op: str, row: Row, x: Tensor, w: Tensor, dy: Tensor) -> Form:
    """Converts the pass's two operands and its result. The third tensor only gives its shape."""
    tensors = {"backward_data": x, "backward_filter": w, "forward": dy}
    unread = tensors[op].float()

    def run() -> Tensor:
        wide = (unread if key == op else tensor.float() for key, tensor in tensors.items())
        return _pytorch(op, row, *wide)().to(x.dtype)

    return run


def warm_cudnn(forms: Iterable[Form]) -> None:
    """Has cuDNN compile its kernels, which is most of the time that a dense layer's search takes.

    PyTorch keeps a search's winner for each thread. These threads end, so a search that other
    processes have disturbed decides nothing.
    """
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda form: form(), forms))


def _error(case: Case, op: str, ours: Form, peer: Form, *tensors: Tensor) -> float:
    """Against the peer; if they differ, against float64, as the peer may be the inexact one."""
    error = error_between(ours(), peer())
    if error <= TOLERANCES[case.type]:
        return error
    searching, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False
    exact = _pytorch(op, case.row, *(tensor.double() for tensor in tensors))()
    torch.backends.cudnn.benchmark = searching
    return error_between(ours(), exact)


def contests_on(case: Case, sides: Sequence[int]) -> Iterator[Contest]:
    """The row's passes over images or volumes of this size."""
    row, n, groups = case.row, case.batch, case.row.get("groups", 1)
    taps, strides, pads = _per_axis(row, len(sides), "r", "stride", "pad")

    def operands(channels: int) -> tuple[Tensor, Tensor]:
        return case.random(n, channels, *sides), case.random(row["k"], channels // groups, *taps)

    x, w = operands(row["c"])
    dy = case.random(n, row["k"], *map(_windows, sides, taps, strides, pads))
    forms = {"pytorch": (x, w)}
    if case.on_gpu and case.layout == "nhwc" and row["c"] == 3 and groups == 1:
        forms |= {f"pytorch padded to {channels}": operands(channels) for channels in (4, 8)}

    peer = _pytorch
    if not case.on_gpu and not onednn_takes(x.dtype):
        peer, forms = _through_float32, {"pytorch through float32": (x, w)}

    searches = case.on_gpu and not case.recorded
    for op, values in arguments(row, x, w, dy).items():
        if op not in row.get("passes", PASSES):
            continue
        ours = partial(PASSES[op].launch, values)
        peers = {name: peer(op, row, *tensors, dy) for name, tensors in forms.items()}
        yield Contest(
            op,
            ours,
            peers,
            partial(_error, case, op, ours, next(iter(peers.values())), x, w, dy),
            flops=2 * dy.numel() * w[0].numel(),
            bytes=x.nbytes + w.nbytes + dy.nbytes,
            kind=_kind(w.shape, strides, groups),
            kernel=PASSES[op].plan(*values).name,
            ahead=[ours, partial(warm_cudnn, peers.values())] if searches and groups == 1 else [],
            check_runs_all=len(peers) == 1,
        )


def _contests(case: Case) -> Iterator[Contest]:
    return contests_on(case, [case.row["hw"]] * 2)


def _scaling(case: Case) -> Iterator[Contest]:
    for contest in _contests(case):
        contest.on_one_thread_too = True
        yield contest


def _large(on_gpu: bool) -> list[Row]:
    def flops(row: Row) -> int:
        return 2 * row["n"] * row["k"] * row["c"] * (row["r"] * output_size(row)) ** 2

    return [row for row in WORKLOADS["conv_dense"] if not on_gpu and flops(row) > _LARGE_FLOPS]


def _one_image(_: bool) -> list[Row]:
    """The fixed rows with filters of up to 7x7."""
    rows = WORKLOADS["conv_dense"] + WORKLOADS["conv_grouped"]
    return [{**row, "n": 1} for row in rows if row["r"] <= 7]


def layers_of(network: torch.nn.Module, images: Tensor) -> list[Row]:
    """The distinct convolutions of a network on volumes, or on images with square layers."""
    rows: list[Row] = []

    def record(layer: Any, inputs: tuple[Tensor, ...]) -> None:
        n, c, *sides = inputs[0].shape
        window = dict(r=layer.kernel_size, stride=layer.stride, pad=layer.padding)
        if len(sides) == 2:
            square = {key: values[0] for key, values in window.items()}
            row = dict(n=n, c=c, hw=sides[0], k=layer.out_channels, **square)
        else:
            row = dict(n=n, c=c, sides=sides, k=layer.out_channels, **window)
        row |= {"groups": layer.groups, "bias": layer.bias is not None}
        if row not in rows:
            rows.append(row)

    kinds = torch.nn.Conv2d, torch.nn.Conv3d
    layers = [layer for layer in network.modules() if isinstance(layer, kinds)]
    hooks = [layer.register_forward_pre_hook(record) for layer in layers]
    with torch.no_grad():
        network(images)
    for hook in hooks:
        hook.remove()
    return rows


def _sample(_: bool) -> list[Row]:
    """Layers that nobody tuned for: each is drawn from a network drawn from torchvision."""
    import torchvision

    generator = random.Random(_SAMPLE_SEED)
    layers: dict[str, list[Row]] = {}
    rows = []
    for name in generator.choices(_SAMPLED_NETWORKS, k=_SAMPLE_SIZE):
        if name not in layers:
            with torch.device("cpu" if name.startswith("regnet") else "meta"):  # it reads a tensor
                network = torchvision.models.get_model(name).to("meta").eval()
            layers[name] = layers_of(network, torch.empty(1, 3, 224, 224, device="meta"))
        row = layers[name].pop(generator.randrange(len(layers[name])))
        row["n"] = generator.choice([32, 48, 64, 96, 128])
        shape = "n{n}-c{c}-hw{hw}-k{k}-r{r}-s{stride}-g{groups}".format(**row)
        rows.append({**row, "name": f"{name}-{shape}"})
    return rows


DENSE = Suite(lambda _: WORKLOADS["conv_dense"], _contests)
GROUPED = Suite(lambda _: WORKLOADS["conv_grouped"], _contests)
ONE_IMAGE = Suite(_one_image, _contests)
SCALING = Suite(_large, _scaling)
SAMPLE = Suite(_sample, _contests)
