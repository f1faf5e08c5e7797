"""The README's training job, run eagerly on random images of Fashion-MNIST's size."""

import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

import lamina.torch
from bench.contest import Case, Contest, Form, Suite, error_between
from bench.suites.local import view_bmm
from examples.train_distributed import BATCH, make_network

_TRAINING_IMAGES = 60_000


class _StockLocal(Module):
    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias

    def forward(self, x: Tensor) -> Tensor:
        return view_bmm(x, self.weight, stride=1, padding=1) + self.bias


def _step(network: Module, images: Tensor, labels: Tensor) -> Form:
    optimiser = torch.optim.SGD(network.parameters(), 1e-4, momentum=0.9, weight_decay=5e-4)

    def step() -> None:
        torch.nn.functional.cross_entropy(network(images), labels).backward()
        optimiser.step()
        optimiser.zero_grad()

    return step


def _epoch(case: Case) -> Iterator[Contest]:
    ours = make_network().to(case.device)
    stock = lamina.torch.revert(copy.deepcopy(ours))
    for index, layer in enumerate(stock):
        if isinstance(layer, lamina.torch.nn.LocallyConnected2d):
            stock[index] = _StockLocal(layer)
    images = case.random(BATCH, 1, 28, 28).float()
    labels = torch.randint(10, (BATCH,), device=case.device)

    @torch.no_grad()
    def check() -> float:
        ours.load_state_dict(stock.state_dict())
        return error_between(ours(images), stock(images))

    yield Contest(
        "epoch",
        _step(ours, images, labels),
        {"pytorch": _step(stock, images, labels)},
        check,
        tolerance_scale=4,
        eager_calls=_TRAINING_IMAGES // BATCH,
    )


SUITE = Suite(lambda _: [{"name": "fashion-mnist"}], _epoch)
