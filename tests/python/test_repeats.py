"""Repeated calls on arrays, which skip the Python code that planned the first."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import lamina
from lamina import _array

RANDOM = np.random.default_rng(0)


def noise(*shape, dtype=np.float32):
    return RANDOM.standard_normal(shape).astype(dtype)


@pytest.fixture
def planned(monkeypatch):
    """Counts the passes that Python plans."""
    passes, note = [], _array._note
    monkeypatch.setattr(_array, "_note", lambda step: (passes.append(step), note(step)))
    lamina.clear_plan_cache()
    return passes


CALLS = {
    "multiply": lambda x: lamina.multiply(x, x[::-1]),
    "a scalar": lambda x: lamina.multiply(x, np.float32(3)),
    "fft2": lambda x: lamina.fft2(x.astype(np.complex64), norm="ortho"),
    "conv2d": lambda x: lamina.conv2d(x, x[:, :, :3, :3], stride=(2, 1)),
    "two results": lambda x: lamina.max_pool2d(x, 2, return_indices=True),
    "channels last": lambda x: lamina.relu(x.transpose(0, 3, 1, 2)),
    "out": lambda x: lamina.add(x, 1, out=np.empty_like(x)),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_second_call_is_not_planned_and_gives_what_a_first_would(name, planned):
    first, second = noise(2, 2, 4, 8, 8)
    CALLS[name](first)
    repeated = CALLS[name](second)
    assert len(planned) == 1
    lamina.clear_plan_cache()
    expected = CALLS[name](second)
    assert len(planned) == 2
    assert_array_equal(repeated, expected)
    assert getattr(repeated, "strides", None) == getattr(expected, "strides", None)


ON_ANY_ARRAY = {
    "multiply": lambda a, b: lamina.multiply(a, b),
    "two results": lambda a, b: lamina.max_pool2d(a, 2, return_indices=True)[1],
    "a workspace": lambda a, b: lamina.conv2d(a, b, padding=1),
    "out": lambda a, b: lamina.add(a, 1, out=b),
}


@pytest.mark.parametrize("name", ON_ANY_ARRAY)
def test_a_second_call_on_a_devices_arrays_is_not_planned(name, any_device, planned):
    values = noise(2, 2, 3, 4, 8, 8)
    first, second = ([lamina.asarray(x.copy(), device=any_device) for x in two] for two in values)
    ON_ANY_ARRAY[name](*first)
    planned.clear()
    repeated = ON_ANY_ARRAY[name](*second)
    assert (planned, repeated.device) == ([], any_device)
    assert_allclose(repeated.numpy(), ON_ANY_ARRAY[name](*values[1]), atol=1e-4)


@pytest.mark.parametrize("name", ON_ANY_ARRAY)
def test_a_second_call_on_another_librarys_arrays_is_not_planned(name, device, planned):
    values = noise(2, 2, 3, 4, 8, 8)
    first, second = torch.tensor(values, device=device)
    ON_ANY_ARRAY[name](*first)
    planned.clear()
    repeated = ON_ANY_ARRAY[name](*second)
    assert planned == []
    assert type(repeated) is (torch.Tensor if name == "out" else lamina.Array)
    assert_allclose(torch.from_dlpack(repeated).cpu(), ON_ANY_ARRAY[name](*values[1]), atol=1e-4)


def test_arrays_that_only_look_like_the_last_ones_are_not_mistaken(any_device):
    x, out = torch.randn(2, 8, dtype=torch.complex64)
    lamina.add(x, 1, out=out)
    assert_allclose(lamina.add(x.conj(), 1, out=out), x.conj().resolve_conj() + 1)
    with pytest.raises(ValueError, match="out: is a lazily"):
        lamina.add(x, 1, out=out.conj())
    here, there = (lamina.asarray(noise(8), device=one) for one in ("cpu", any_device))
    assert lamina.relu(here).device == "cpu"
    assert lamina.relu(there).device == any_device
    lamina.relu(here, out=lamina.asarray(noise(8)))
    with pytest.raises(ValueError, match="out: is read-only"):
        lamina.relu(here, out=lamina.asarray(np.broadcast_to(noise(8), 8)))


def test_an_array_is_told_from_the_one_that_it_views():
    a, b, c = noise(3, 8)
    lamina.divide(lamina.asarray(a), a)
    assert_allclose(lamina.divide(lamina.asarray(b), c).numpy(), b / c)


def test_one_array_in_two_places_is_told_from_two_arrays():
    a, b, c = noise(3, 8)
    lamina.multiply(a, a)
    assert_array_equal(lamina.multiply(a, b), a * b)
    lamina.add(a, b, out=a)
    assert lamina.add(a, b, out=c) is c
    assert_array_equal(c, a + b)


def test_what_differs_only_in_type_order_or_access_is_not_mistaken():
    x = noise(8)
    for _ in range(2):
        assert lamina.multiply(x, 2.0).dtype == np.float32
        assert lamina.multiply(x, np.float64(2)).dtype == np.float64
        assert_array_equal(lamina.relu(x), np.maximum(x, 0))
        assert_array_equal(lamina.relu(x.astype(">f4")), np.maximum(x, 0))
        assert_array_equal(lamina.divide(input=x, other=2 * x), 0.5)
        assert_array_equal(lamina.divide(other=x, input=2 * x), 2)
    out = np.zeros_like(x)
    lamina.relu(x, out=out)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="out: is read-only"):
        lamina.relu(x, out=out)
    with pytest.raises(TypeError, match="masked"):
        lamina.relu(np.ma.masked_array(x, x > 0))


def test_one_channel_is_told_from_its_channels_last_twin():
    planar, weight = noise(2, 1, 5, 5), noise(4, 1, 3, 3)
    interleaved = planar.reshape(2, 5, 5, 1).transpose(0, 3, 1, 2)
    alone = lamina.conv2d.__wrapped__(interleaved, weight)
    assert lamina.conv2d(planar, weight).strides != alone.strides
    assert lamina.conv2d(interleaved, weight).strides == alone.strides


def test_text_that_is_not_unicode_is_refused():
    with pytest.raises(ValueError, match="approximate"):
        lamina.gelu(noise(3), "\udc80")


def test_values_that_python_reads_are_read_again():
    scores = np.full((3, 2), -1, np.float32)
    for labels in ([0, 1, 1], [0, -100, 1], [-100, -100, 1]):
        for target in (np.array(labels), lamina.asarray(labels), torch.tensor(labels)):
            assert_allclose(lamina.nll_loss(scores, target), 1, rtol=1e-6)


def test_a_list_of_plans_records_a_call_that_was_made_before():
    x, weight = noise(2, 8)
    lamina.relu(weight)
    planned = lamina.PlanList(lambda x: lamina.add(x, lamina.relu(weight)), x)
    weight *= -1
    assert_array_equal(planned(x), x + np.maximum(weight, 0))


def test_an_operation_can_be_pickled():
    assert pickle.loads(pickle.dumps(lamina.multiply)) is lamina.multiply
