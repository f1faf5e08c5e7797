"""A PlanList gives what its function gives, and refuses what it could not repeat."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import lamina


def random(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def test_a_step_of_training_gives_the_bits_of_its_function(any_device):
    def make_step():
        w = lamina.asarray(random(4, 3, 3, 3), device=any_device)

        def step(x):
            y = lamina.conv2d(x, w, activation="relu")
            dw = lamina.conv2d_backward_filter(lamina.relu_backward(y, y), x, w.shape)
            lamina.copy(dw, out=w, alpha=-1e-3, beta=1)
            return y, w

        return step

    inputs = [lamina.asarray(random(2, 3, 6, 6) * k, device=any_device) for k in (1, 2)]
    plain, listed = make_step(), lamina.PlanList(make_step(), inputs[0])
    for x in inputs * 3:
        for got, expected in zip(listed(x), plain(x), strict=True):
            assert got.device == any_device
            assert_array_equal(got.numpy(), expected.numpy())


@pytest.mark.parametrize(
    "function",
    [
        lambda x: lamina.abs(lamina.fft2(x, s=(4, 16))),
        lambda x: lamina.vdot(x, lamina.add(x, 1j)),
        lambda x: lamina.batch_norm(x, None, None, training=True),
        lambda x: lamina.max_pool2d_backward(
            *lamina.max_pool2d(x, 2, return_indices=True), x.shape, 2
        ),
        lambda x: lamina.conv2d(x, PACKED),
        lambda x: lamina.relu(lamina.PlanList(lamina.tanh, x)(x)),
    ],
)
@pytest.mark.parametrize("batch", [0, 2])
def test_functions_of_several_passes(function, batch):
    x = random(batch, 3, 8, 8)[..., ::-1]
    result = lamina.PlanList(function, x)(x)
    assert isinstance(result, np.ndarray)
    assert_array_equal(result, function(x))


PACKED = lamina.PackedFilter(random(4, 3, 3, 3))


def test_results_are_new_and_keep_their_nest():
    def function(x):
        y = lamina.relu(x)
        return {"both": [y, (y, x)], "other": 7}

    x = random(5)
    listed = lamina.PlanList(function, x)
    first, second = listed(x), listed(-x)
    y, (again, argument) = first["both"]
    assert again is y and argument is x and first["other"] == 7
    assert_array_equal(y, np.maximum(x, 0))
    assert_array_equal(second["both"][0], np.maximum(-x, 0))


def test_nothing_is_written_before_the_first_call_and_weights_are_read_at_each():
    total, weight = np.zeros(3), np.ones(3)
    listed = lamina.PlanList(lambda out: lamina.add(out, weight, out=out), total)
    assert not total.any()
    assert listed(total) is total
    weight[:] = 10
    other = torch.from_numpy(total)
    assert listed(other) is other
    assert total.tolist() == [11, 11, 11]


def test_memory_between_passes_is_reused():
    def deep(x):
        for _ in range(50):
            x = lamina.tanh(x)
        return x

    x = random(1024)
    assert lamina.PlanList(deep, x).workspace_bytes == x.nbytes  # each overwrites its input


def test_threads_share_a_list():
    listed = lamina.PlanList(lambda x: lamina.sum(lamina.add(x, x)), np.ones(100_000))
    with ThreadPoolExecutor(4) as pool:
        totals = pool.map(lambda k: listed(np.full(100_000, float(k))), range(40))
    assert list(totals) == [200_000 * k for k in range(40)]


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ([], TypeError, "arguments: expected 2, got 1"),
        ([[1.0]], TypeError, r"arguments\[1\]: expected a NumPy"),
        ([np.ones((2, 3), np.float32)], TypeError, r"arguments\[1\]: expected float64"),
        ([np.ones((3, 2))], ValueError, r"arguments\[1\]: expected the shape \(2, 3\)"),
        ([np.ones((3, 2)).T], ValueError, r"arguments\[1\]: expected the strides \(24, 8\)"),
        ([np.broadcast_to(np.ones((2, 3)), (2, 3))], ValueError, r"arguments\[1\]: is read-only"),
    ],
)
def test_a_bad_argument_is_named_and_nothing_is_written(arguments, error, words):
    first = np.zeros((2, 3))
    listed = lamina.PlanList(lambda a, b: (lamina.fill(a, 1), lamina.fill(b, 1)), first, first)
    with pytest.raises(error, match=f"^{words}"):
        listed(first, *arguments)
    assert not first.any()


def test_overlap_is_refused_in_the_callers_words():
    memory = np.zeros(5)
    listed = lamina.PlanList(lambda x, y: lamina.tanh(x, out=y), memory[:4], memory[:4])
    with pytest.raises(ValueError, match=r"^steps\[0\].out: overlaps input$"):
        listed(memory[:4], memory[1:])


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x, "^function: calls none"),
        (lambda x: lamina.relu(x).numpy(), "cannot read values"),
        (lambda x: torch.from_dlpack(x), "cannot read values"),
        (lambda x: lamina.nll_loss(x, np.zeros(2, np.int64)), "cannot read values"),
        (lambda x: lamina.add(x, torch.ones(3)), "^other: .* unless it is an argument"),
        (lambda x: lamina.add(x, np.ones(3, ">f4")), "^other: .* foreign byte order"),
        (lamina.PackedFilter, "^weight: .* pack it beforehand"),
    ],
)
def test_what_would_happen_only_once_is_refused(function, words):
    with pytest.raises(ValueError, match=words):
        lamina.PlanList(function, random(2, 3))
    assert lamina.relu(np.float32([-1])) == 0


def test_a_stand_in_is_of_no_use_afterwards():
    leaked = []
    lamina.PlanList(lambda x: leaked.append(lamina.relu(x)), random(3))
    for use in [
        np.asarray,
        pickle.dumps,
        lamina.relu,
        lambda y: lamina.PlanList(lambda x: lamina.add(x, y), random(3)),
        lambda y: lamina.PlanList(lambda x: (lamina.relu(x), y), random(3)),
    ]:
        with pytest.raises(ValueError, match=r"no values|NULL|another PlanList"):
            use(leaked[0])
