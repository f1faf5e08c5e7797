"""`enable()`: PyTorch's own operators on Lamina's kernels."""

import copy
from contextlib import contextmanager
from unittest.mock import Mock

import pytest
import timm
import torch
from torch import func, nn
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

import lamina.torch
from lamina.torch import _stock_padding
from support import output_and_gradients


@contextmanager
def enabled():
    lamina.torch.enable()
    try:
        yield
    finally:
        lamina.torch.disable()


def profiled(function):
    """The result, and the names of the operators that ran."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        result = function()
    return result, [event.name for event in profile.events()]


def on_volumes(layer):
    return nn.Sequential(nn.Unflatten(3, (2, 3)), layer)


LAYERS = {
    "a subclass": (lambda: timm.layers.StdConv2d(4, 6, 3), "conv"),
    "timm's batch norm": (lambda: timm.layers.BatchNormAct2d(4), "normalize_and_update"),
    "weight norm": (lambda: nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 6, 3)), "conv"),
    "same padding": (lambda: nn.Conv2d(4, 6, 2, padding="same"), "conv"),
    "one axis": (lambda: nn.Sequential(nn.Flatten(2), nn.Conv1d(4, 6, 3)), "conv"),
    "three axes": (lambda: nn.Sequential(nn.Unflatten(3, (2, 3)), nn.Conv3d(4, 6, 2)), "conv"),
    "transposed": (lambda: nn.ConvTranspose2d(4, 6, 3, 2, 1, 1), "conv_transpose"),
    "instance norm": (
        lambda: nn.InstanceNorm2d(4, track_running_stats=True),
        "normalize_and_update",
    ),
    "group norm": (lambda: nn.GroupNorm(2, 4), "normalize"),
    "layer norm": (lambda: timm.layers.LayerNorm2d(4), "normalize"),
    "RMS norm": (lambda: nn.RMSNorm(6), "normalize"),
    "max pooling": (lambda: nn.MaxPool2d(3, 2, 1), "max_pool"),
    "average pooling": (lambda: nn.AvgPool2d(2), "avg_pool"),
    "adaptive pooling": (lambda: nn.AdaptiveAvgPool2d(1), "adaptive_avg_pool"),
    "nearest": (lambda: nn.Upsample(scale_factor=2), "resize"),
    "nearest-exact": (lambda: nn.Upsample((7, 9), mode="nearest-exact"), "resize"),
    "bilinear": (lambda: nn.Upsample(9, mode="bilinear", align_corners=True), "resize"),
    "1-D max pooling": (lambda: nn.Sequential(nn.Flatten(2), nn.MaxPool1d(3, 2)), "max_pool"),
    "1-D average pooling": (lambda: nn.Sequential(nn.Flatten(2), nn.AvgPool1d(3)), "avg_pool"),
    "linear resizing": (
        lambda: nn.Sequential(nn.Flatten(2), nn.Upsample(41, mode="linear")),
        "resize",
    ),
    "3-D max pooling": (lambda: on_volumes(nn.MaxPool3d(2, 1)), "max_pool"),
    "3-D average pooling": (lambda: on_volumes(nn.AvgPool3d(2, 1)), "avg_pool"),
    "3-D adaptive pooling": (lambda: on_volumes(nn.AdaptiveAvgPool3d(2)), "adaptive_avg_pool"),
    "3-D nearest": (lambda: on_volumes(nn.Upsample(scale_factor=2)), "resize"),
    "trilinear": (lambda: on_volumes(nn.Upsample(7, mode="trilinear")), "resize"),
    "3-D instance norm": (lambda: on_volumes(nn.InstanceNorm3d(4, affine=True)), "normalize"),
}


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_runs_on_laminas_kernels(name, layout, device):
    make, operator = LAYERS[name]
    stock = make().to(device, torch.float64)
    ours = copy.deepcopy(stock)
    x = torch.randn(2, 4, 5, 6, dtype=torch.float64, device=device)
    x = x.contiguous(memory_format=layout).requires_grad_()

    def run(layer):
        results = output_and_gradients(lambda *_: layer(x), [x, *layer.parameters()])
        with torch.inference_mode():
            return *results, layer(x.detach()), layer.state_dict()

    with enabled():
        found, names = profiled(lambda: run(ours))
    expected, stock_names = profiled(lambda: run(stock))
    assert_close(found, expected)
    assert found[0].is_contiguous() == expected[0].is_contiguous()
    assert sum(one.startswith(f"lamina::{operator}") for one in names) >= 2
    assert not any(one.startswith("lamina::") for one in stock_names)


@pytest.fixture
def padding_launch(monkeypatch):
    launch = Mock(wraps=_stock_padding._copy_into.launch)
    monkeypatch.setattr(_stock_padding._copy_into, "launch", launch)
    monkeypatch.setattr(_stock_padding, "_FEWEST_ELEMENTS", 100)
    return launch


PADDINGS = {  # each with whether Lamina takes it
    "causal": (lambda x: functional.pad(x, (1, 1, 1, 1, 2, 0)), True),
    "with a value": (lambda x: functional.pad(x[:, :, 1:], (0, 3), value=-2.5), True),
    "of one frame": (lambda x: torch.constant_pad_nd(x[:1, :, :1], (0, 0, 2, 1)), True),
    "of a repeated frame": (lambda x: functional.pad(x[:, :, :1].expand_as(x), (1, 1)), True),
    "of a lazy negation": (lambda x: functional.pad(x._neg_view(), (1, 1), value=3), True),
    "that crops": (lambda x: functional.pad(x, (1, -1)), False),
    "of the channels": (lambda x: functional.pad(x, (0, 0, 0, 0, 0, 0, 1, 1)), False),
    "of an image": (lambda x: functional.pad(x[0], (1, 1)), False),
}


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last_3d])
@pytest.mark.parametrize("name", PADDINGS)
def test_the_padding_of_a_volume(name, layout, device, padding_launch):
    pad, is_taken = PADDINGS[name]
    x = torch.randn(2, 8, 3, 4, 5, device=device).to(memory_format=layout).requires_grad_()
    expected = output_and_gradients(pad, [x])
    with enabled():
        found = output_and_gradients(pad, [x])
        with torch.inference_mode():
            inferred = pad(x)
    assert_close(found, expected, rtol=0, atol=0, check_stride=True)
    assert_close(inferred, pad(x), rtol=0, atol=0, check_stride=True)
    assert padding_launch.called == is_taken


def test_bad_padding_gets_pytorchs_error(device, padding_launch):
    x = torch.ones(2, 8, 3, 4, 5, dtype=torch.float16, device=device)
    with enabled():
        with pytest.raises(RuntimeError, match="must be even"):
            torch.constant_pad_nd(x, (1, 1, 1))
        with pytest.raises(RuntimeError, match="without overflow"):
            torch.constant_pad_nd(x, (1, 1), 1j)


@pytest.mark.hands_over
def test_what_lamina_lacks_stays_with_pytorch():
    x, w = torch.randn(1, 2, 4, 4, 4), torch.randn(2, 2, 3, 3, 3)
    calls = [
        lambda: functional.conv2d(x[0].long()[:, :2], w[0].long()[:, :2]),
        lambda: functional.conv2d(x[0].cfloat()[:, :2], w[0].cfloat()[:, :2]),
        lambda: functional.max_pool2d(x[0].to("meta"), 2).shape,
    ]
    expected = [call() for call in calls]
    with enabled():
        lamina.torch.enable()
        assert_close([call() for call in calls], expected)
        with pytest.raises(RuntimeError, match="expected input"):
            functional.conv2d(x[0], w[0])


@pytest.mark.hands_over
def test_pytorchs_tools_keep_working():
    model = nn.Sequential(
        nn.Conv2d(2, 4, 3), nn.GroupNorm(2, 4), nn.Tanh(), nn.AvgPool2d(2)
    ).double()
    x = torch.randn(2, 2, 6, 6, dtype=torch.float64)

    def tools():
        leaf = x.clone().requires_grad_()
        (slope,) = torch.autograd.grad(model(leaf).sin().sum(), leaf, create_graph=True)
        with FlopCounterMode(display=False) as counter:
            model(leaf).sum().backward()
        torch.compiler.reset()
        with torch.autocast("cpu"):
            narrow = copy.deepcopy(model).float()(x.float())
        return (
            torch.autograd.grad(slope.square().sum(), leaf),
            func.jvp(model, (x,), (x,)),
            func.vmap(func.grad(lambda image: model(image[None]).sum()))(x),
            counter.get_total_flops(),
            torch.export.export(model, (x,)).run_decompositions().module()(x),
            torch.compile(model, backend="aot_eager", fullgraph=True)(x),
            narrow.itemsize,
        )

    expected = tools()
    with enabled():
        assert_close(tools(), expected)
