"""Filters that are packed once."""

import copy
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import lamina
import lamina.torch
from lamina._passes.conv import MOST_PACKINGS
from lamina.torch._packed import _packings


def close(actual, expected):
    assert_close(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.fixture
def stock():
    torch.manual_seed(0)
    return torch.nn.Sequential(
        torch.nn.Conv2d(16, 32, 3, padding="same"),
        torch.nn.Conv2d(32, 8, 3, stride=2, padding=1, padding_mode="reflect"),
        torch.nn.Flatten(2),
        torch.nn.Conv1d(8, 8, 3, groups=2),
    )


def packed_copy(model):
    return lamina.torch.pack_filters(copy.deepcopy(model))


@torch.no_grad()
def test_a_packed_model_takes_any_size(stock):
    model = packed_copy(stock)
    for size in [*range(6, 18), 6]:
        x = torch.randn(1, 16, size, size)
        close(model(x), stock(x))


@torch.no_grad()
def test_filters_are_packed_once_until_asked_again(stock):
    model, x = packed_copy(stock), torch.randn(1, 16, 8, 8)
    before = model(x)
    for one in (model, stock):
        one[0].weight.data.neg_()
    assert torch.equal(model(x), before)
    close(model.eval()(x), stock(x))


@pytest.mark.parametrize("assign", [False, True])
def test_new_weights_are_noticed(stock, assign):
    model, x = packed_copy(stock), torch.randn(1, 16, 8, 8)
    with torch.no_grad():
        model(x)
        stock[0].weight.neg_()
        model.load_state_dict(copy.deepcopy(stock.state_dict()), assign=assign)
        close(model(x), stock(x))
        close(model.double()(x.double()), stock.double()(x.double()))


def test_a_packed_model_still_trains(stock):
    model, x = packed_copy(stock), torch.randn(2, 16, 8, 8)
    for one in (model, stock):
        with torch.no_grad():
            one(x)
        one(x).square().mean().backward()
        torch.optim.SGD(one.parameters(), 0.5, fused=True).step()
    with torch.inference_mode():
        close(model(x), stock(x))


@torch.no_grad()
def test_a_fused_step_is_noticed_wherever_its_gradient_came_from(stock):
    model, x = packed_copy(stock), torch.randn(1, 16, 8, 8)
    for one in (model, stock):
        one(x)
        one[0].weight.grad = torch.ones_like(one[0].weight)
        torch.optim.SGD(one[0].parameters(), 0.5, fused=True).step()
    assert model[3] in _packings
    close(model(x), stock(x))


@torch.inference_mode()
def test_weights_without_versions_are_noticed_when_loaded_or_replaced(stock):
    layer, x = lamina.torch.pack_filters(torch.nn.Conv2d(16, 32, 3)), torch.randn(1, 16, 8, 8)
    layer(x)
    layer.load_state_dict(stock[0].state_dict())
    close(layer(x), torch.conv2d(x, stock[0].weight, stock[0].bias))
    layer.weight = torch.nn.Parameter(layer.weight.neg_())
    close(layer(x), torch.conv2d(x, -stock[0].weight, stock[0].bias))


@torch.no_grad()
def test_a_packed_model_is_copied_and_pickled(stock):
    model, x = packed_copy(stock), torch.randn(1, 16, 8, 8)
    expected = model(x)
    assert model.state_dict().keys() == stock.state_dict().keys()
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert torch.equal(twin(x), expected)


@torch.no_grad()
def test_packed_filters_go_with_their_layer(stock):
    layer = packed_copy(stock[0])
    layer(torch.randn(1, 16, 8, 8))
    launcher = weakref.ref(_packings[layer].launcher)
    del layer
    assert launcher() is None


@pytest.mark.parametrize(("kind", "one"), [("layer", 1), ("layer", np.int64(1)), ("array", 1)])
@torch.no_grad()
def test_a_filter_keeps_few_packings(kind, one, monkeypatch, capfd):
    layer = lamina.torch.pack_filters(torch.nn.Conv2d(4, 4, 3, stride=one, groups=one))
    weight = lamina.PackedFilter(layer.weight.detach())
    convolve = layer if kind == "layer" else lambda x: lamina.conv2d(x, weight)
    lamina.torch.clear_plan_cache()
    monkeypatch.setenv("LAMINA_LOG", "1")

    def packings(sizes):
        for size in sizes:
            convolve(torch.ones(1, 4, size, size))
        return capfd.readouterr().err.count("conv_forward on cpu uses")

    sizes = [*range(4, 4 + MOST_PACKINGS)]
    assert packings(sizes * 2) == MOST_PACKINGS
    assert packings([3, sizes[0]]) == 2


def test_a_packed_filter_is_a_copy_that_threads_share():
    random = np.random.default_rng(0)
    x, w = random.random((1, 16, 9, 9), "float32"), random.random((16, 16, 3, 3), "float32")
    expected = lamina.conv2d(x, w), lamina.conv_transpose2d(x, w)
    packed = lamina.PackedFilter(w)
    w[:] = 0
    with ThreadPoolExecutor(4) as threads:
        for y in threads.map(lambda _: lamina.conv2d(x, packed), range(8)):
            assert type(y) is np.ndarray
            close(y, expected[0])
    close(lamina.conv_transpose2d(x, pickle.loads(pickle.dumps(packed))), expected[1])
    assert not lamina.conv2d(x, lamina.PackedFilter(w)).any()
    with pytest.raises(ValueError, match="out: is read-only"):
        lamina.copy(w, out=packed)


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="weight"):
        lamina.PackedFilter("filter")
    with pytest.raises(TypeError, match="model"):
        lamina.torch.pack_filters(None)
