"""The back end's rewrite of a widening 1 x 1 layer and its batch norm."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from compiled import check, count, randomise, resnet, results
from lamina.torch._compiler import expansions

pytestmark = [pytest.mark.hands_over, pytest.mark.usefixtures("fresh_compiler")]


@pytest.fixture(autouse=True)
def _at_any_size(monkeypatch):
    monkeypatch.setattr(expansions, "_repays", lambda x, y: y.shape[1] > x.shape[1])


class Widening(nn.Module):
    def __init__(self, wiring, axes=2, **norm_options):
        super().__init__()
        conv, norm = getattr(nn, f"Conv{axes}d"), getattr(nn, f"BatchNorm{axes}d")
        self.narrow = nn.Sequential(conv(16, 8, 1, bias=False), norm(8, **norm_options))
        self.widen, self.norm = conv(8, 16, 1, bias=False), norm(16, **norm_options)
        self.last, self.wiring = conv(16, 8, 3, padding=1), wiring

    def wide(self, x):
        return self.norm(self.widen(self.narrow(x)))

    def forward(self, x):
        return self.wiring(self, x)


def bottleneck(m, x):
    wide = m.wide(x)
    return m.last((wide + x.type_as(wide)).relu())


def inverted(m, x):
    return m.last(functional.relu6(m.wide(x)))


def with_a_shortcut(m, x):
    narrow = m.narrow(x)
    return m.last(m.norm(m.widen(narrow)).relu()) + narrow


# Each wiring, and whether it is rewritten.
WIRINGS = {
    "a bottleneck": (bottleneck, True),
    "an inverted bottleneck": (inverted, True),
    "a smooth gate": (lambda m, x: m.last(functional.silu(m.wide(x))), False),
    "a shortcut round it": (with_a_shortcut, False),
    "no activation": (lambda m, x: m.last(m.wide(x)), False),
    "a gate that no layer takes": (lambda m, x: m.wide(x).relu(), False),
    "the wide tensor read again": (
        lambda m, x: m.last(m.norm(y := m.widen(m.narrow(x))).relu()) + y[:, :8],
        False,
    ),
    "the wide tensor as the residual": (
        lambda m, x: m.last(m.norm(y := m.widen(m.narrow(x))) + y),
        False,
    ),
    "an input of any mean": (lambda m, x: m.last(m.norm(m.widen(x[:, :8] + 1000))), False),
}


@pytest.mark.parametrize("name", WIRINGS)
def test_a_wiring(name, kernels, device):
    wiring, is_rewritten = WIRINGS[name]
    check(Widening(wiring), *torch.randn(2, 3, 16, 5, 6), device=device)
    assert count(kernels, "channel_products") == 2 * is_rewritten


@pytest.mark.parametrize("axes", [1, 3])
def test_a_norm_without_parameters_or_buffers(axes, kernels):
    model = Widening(bottleneck, axes, affine=False, track_running_stats=False)
    check(model, torch.randn(3, 16, *[4] * axes))
    assert count(kernels, "channel_products") == 2


def test_a_checkpointed_block_is_left_as_it_is(kernels):
    def wiring(m, x):
        return checkpoint(lambda x: bottleneck(m, x), x, use_reentrant=False)

    check(Widening(wiring, track_running_stats=False), torch.randn(3, 16, 5, 6))
    assert count(kernels, "channel_products") == 0


def test_a_resnet(kernels):
    check(resnet(), torch.randn(2, 3, 40, 40))
    assert count(kernels, "channel_products") == 2 * 5  # one shortcut, and all blocks but the last


@pytest.mark.parametrize(("wiring", "mean"), [(inverted, 0), (bottleneck, 30)])
def test_bfloat16_is_as_accurate_as_pytorchs(wiring, mean, device):
    model = randomise(Widening(wiring)).to(device)
    model.narrow.append(nn.ReLU())
    model.narrow[1].bias.data += mean
    x = torch.randn(64 if device == "cuda" else 2, 16, 96, 96, device=device)

    def run(dtype, wrap=lambda model: model):
        twin = copy.deepcopy(model).to(dtype)
        found = results(twin, torch.autocast(device, torch.bfloat16)(wrap(twin)), x.to(dtype), True)
        return found | {"outputs": found["outputs"][0]}

    exact, stock = run(torch.float64), run(torch.float32)
    ours = run(torch.float32, lambda model: torch.compile(model, backend="lamina"))
    for name, right in exact.items():
        rounding = right.double().norm() * torch.finfo(torch.bfloat16).eps
        errors = [(one[name] - right).double().norm() for one in (ours, stock)]
        assert errors[0] <= 2 * max(errors[1], rounding), name
