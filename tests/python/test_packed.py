"""`pack_filters`, and filters that are packed once."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import lamina
import lamina.torch
from lamina._passes.conv import MOST_PACKINGS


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


WRITES = {
    "in place": lambda weight: weight.neg_(),
    "through data": lambda weight: weight.data.lerp_(torch.ones_like(weight), 0.5),
    "through NumPy": lambda weight: weight.detach().numpy().fill(0.25),
    "to one element": lambda weight: weight.data[-1, -1, -1, -1].add_(9),
    "of new data": lambda weight: setattr(weight, "data", weight.data * 2),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_packed_model_sees_every_write(stock, write, mode):
    with mode():
        stock, model = copy.deepcopy(stock), packed_copy(stock).eval()
        model(torch.randn(1, 16, 8, 8))
        for one in (model, stock):
            write(one[0].weight)
        for x in (torch.randn(1, 16, 8, 8), torch.randn(1, 16, 9, 9)):
            close(model(x), stock(x))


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
def test_a_packed_model_is_copied_and_pickled(stock):
    model, x = packed_copy(stock), torch.randn(1, 16, 8, 8)
    expected = model(x)
    assert model.state_dict().keys() == stock.state_dict().keys()
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert torch.equal(twin(x), expected)


def test_a_filter_keeps_few_packings(monkeypatch, capfd):
    weight = lamina.PackedFilter(np.ones((4, 4, 3, 3), "float32"))
    lamina.torch.clear_plan_cache()
    monkeypatch.setenv("LAMINA_LOG", "1")

    def packings(sizes):
        for size in sizes:
            lamina.conv2d(torch.ones(1, 4, size, size), weight)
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
