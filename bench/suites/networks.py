"""Whole networks, converted against stock."""

import copy
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

import lamina.torch
from bench.contest import DTYPES, LAYOUTS, Case, Contest, Form, Row, Suite, error_between
from bench.suites.conv import layers_of, warm_cudnn
from bench.suites.local import view_bmm
from examples.train_distributed import BATCH, make_network

_GPU_NETWORKS = ("alexnet", "resnet50", "resnext50_32x4d", "convnext_tiny")
_TRAINING_IMAGES = 60_000


def _autocast(case: Case) -> Any:
    dtype = DTYPES[case.type]
    kind = torch.device(case.device).type
    return torch.autocast(kind, dtype, enabled=dtype.itemsize == 2, cache_enabled=False)


def _batch(case: Case, classes: int, *shape: int) -> tuple[Tensor, Tensor]:
    return case.random(*shape).float(), torch.randint(classes, shape[:1], device=case.device)


def _step(case: Case, network: Module, images: Tensor, labels: Tensor) -> Form:
    optimiser = torch.optim.SGD(network.parameters(), 1e-4, momentum=0.9, weight_decay=5e-4)

    def step() -> None:
        with _autocast(case):
            loss = torch.nn.functional.cross_entropy(network(images), labels)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()

    return step


@torch.no_grad()
def _logits(case: Case, network: Module, images: Tensor) -> Tensor:
    with _autocast(case):
        return network(images)


def _contest(
    case: Case, op: str, ours: Module, stock: Module, images: Tensor, form: Any
) -> Contest:
    def check() -> float:
        ours.load_state_dict(stock.state_dict())
        error = error_between(*(_logits(case, one.eval(), images) for one in (ours, stock)))
        for one in (ours, stock):
            one.train(op != "inference")
        return error

    return Contest(op, form(ours), {"pytorch": form(stock)}, check, tolerance_scale=4)


def _compile_layers(case: Case, network: Module, images: Tensor) -> None:
    """Planning releases the GIL, so threads compile the kernels side by side."""

    def run(convolve: Any, row: Row) -> None:
        x = case.random(case.batch, row["c"], row["hw"], row["hw"]).requires_grad_(row["c"] > 3)
        w = case.random(row["k"], row["c"] // row["groups"], row["r"], row["r"]).requires_grad_()
        bias = case.random(row["k"]).requires_grad_() if row["bias"] else None
        y = convolve(x, w, bias, row["stride"], row["pad"], 1, row["groups"])
        with torch.autograd.set_multithreading_enabled(False):  # or one thread runs them all
            y.backward(y.detach())

    rows = layers_of(network.eval(), images[:1])
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(partial(run, lamina.torch.functional.conv2d), rows))
    warm_cudnn(partial(run, torch.conv2d, row) for row in rows if row["groups"] == 1)


@torch.no_grad()
def _expose_layers(network: Module) -> None:
    """As initialised, biases swamp AlexNet's logits, and ConvNeXt scales its blocks by 1e-6: a
    wrong convolution would pass the check."""
    for name, parameter in network.named_parameters():
        if name.endswith("bias"):
            parameter.zero_()
        elif name.endswith("layer_scale"):
            parameter.fill_(1)


def _steps(case: Case) -> Iterator[Contest]:
    import torchvision

    with torch.device(case.device):
        stock = torchvision.models.get_model(case.row["name"])
    _expose_layers(stock)
    stock.to(memory_format=LAYOUTS[case.layout])
    ours = lamina.torch.convert(copy.deepcopy(stock), force=True)
    images, labels = _batch(case, 1000, case.batch, 3, 224, 224)
    step = partial(_step, case, images=images, labels=labels)
    training = _contest(case, "training step", ours, stock, images, step)
    if case.on_gpu:
        training.ahead = [
            lambda: _compile_layers(case, copy.deepcopy(stock).to("meta"), images.to("meta"))
        ]
    yield training
    if not case.on_gpu:
        one = images[:1]
        yield _contest(
            case, "inference", ours, stock, one, lambda n: partial(_logits, case, n, one)
        )


class _StockLocal(Module):
    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias

    def forward(self, x: Tensor) -> Tensor:
        return view_bmm(x, self.weight, stride=1, padding=1) + self.bias


def _epoch(case: Case) -> Iterator[Contest]:
    """The README's training job, run eagerly on random images of Fashion-MNIST's size."""
    ours = make_network().to(case.device)
    stock = copy.deepcopy(ours)
    for index, layer in enumerate(stock):
        if isinstance(layer, lamina.torch.nn.LocallyConnected2d):
            stock[index] = _StockLocal(layer)
        else:
            layer.__class__ = getattr(torch.nn, type(layer).__name__)
    images, labels = _batch(case, 10, BATCH, 1, 28, 28)
    step = partial(_step, case, images=images, labels=labels)
    contest = _contest(case, "epoch", ours, stock, images, step)
    contest.eager_calls = _TRAINING_IMAGES // BATCH
    yield contest


def _rows(on_gpu: bool) -> list[Row]:
    return [{"name": name, "n": 128} for name in (_GPU_NETWORKS if on_gpu else ["resnet18"])]


STEPS = Suite(_rows, _steps)
EPOCH = Suite(lambda _: [{"name": "fashion-mnist"}], _epoch)
