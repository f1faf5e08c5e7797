"""The arithmetic and reductions that libTHlamina has for every floating type."""

import itertools

import numpy as np
import pytest

from .libraries import DEVICE_TYPES, HOST_TYPES
from .torch7 import DTYPES, assert_close, is_complex

FLOATING = [kind for kind in HOST_TYPES + DEVICE_TYPES if np.issubdtype(DTYPES[kind], np.inexact)]
ARITHMETIC = {
    "add": ("a v", lambda a, v: a + v),
    "mul": ("a v", lambda a, v: a * v),
    "div": ("a v", lambda a, v: a / v),
    "pow": ("a v", lambda a, v: a**v),
    "cadd": ("a v b", lambda a, v, b: a + v * b),
    "cmul": ("a b", lambda a, b: a * b),
    "cdiv": ("a b", lambda a, b: a / b),
    "cpow": ("a b", lambda a, b: a**b),
    "addcmul": ("a v b c", lambda t, v, a, b: t + v * a * b),
    "addcdiv": ("a v b c", lambda t, v, a, b: t + v * a / b),
}


def operand(random, kind, *shape):
    values = 1.5 + random(*shape) + (1j * random(*shape) if is_complex(kind) else 0)
    return values.astype(DTYPES[kind])


@pytest.mark.parametrize("kind", [kind for kind in FLOATING if not is_complex(kind)])
def test_masks_are_independent_draws(torch, kind):
    def drawn(seed, p):
        mask = torch.strided(np.full((255, 1024), 7, DTYPES[kind]), kind)
        mask.laminaBernoulli(seed, p)
        return mask.numpy().astype(np.float64)

    assert not drawn(1, 0).any() and (drawn(1, 1) == 1).all()
    assert np.array_equal(drawn(1, 0.25), drawn(1, 0.25))
    # Standardised, each of these sums of n terms has a deviation of sqrt(n).
    a, b = ((drawn(seed, 0.25) - 0.25) / np.sqrt(0.25 * 0.75) for seed in (1, 2))
    square = a[1:, 1:] * a[:-1, 1:] * a[1:, :-1] * a[:-1, :-1]
    for terms in (a, a * b, a[1:] * a[:-1], a[:, 1:] * a[:, :-1], square):
        assert abs(terms.sum()) < 4 * np.sqrt(terms.size)
    for axis in (0, 1):
        assert 0.7 < a.sum(axis).var() / a.shape[axis] < 1.3


@pytest.mark.parametrize("name", ARITHMETIC)
@pytest.mark.parametrize("kind", FLOATING)
def test_arithmetic_on_unlike_shapes_into_any_operand(torch, random, kind, name):
    letters, formula = ARITHMETIC[name]
    v = 0.5 - 2j if is_complex(kind) else 0.5
    shapes = {"a": (2, 6), "b": (3, 4), "c": (12,)}
    arrays = {key: operand(random, kind, *shapes[key]) for key in letters.split() if key != "v"}
    exact = {key: array.reshape(2, 6) * np.float64(1) for key, array in arrays.items()}
    wanted = formula(*(exact.get(key, v) for key in letters.split()))
    for overwritten in (None, *arrays):
        tensors = {key: torch.strided(array, kind) for key, array in arrays.items()}
        result = tensors.get(overwritten) or torch.empty(kind)
        getattr(result, name)(*(tensors.get(key, v) for key in letters.split()))
        assert_close(result, wanted, 2e-3 if kind == "CudaHalf" else 1e-5)


@pytest.mark.parametrize("kind", FLOATING)
def test_reductions(torch, random, kind):
    a, b = operand(random, kind, 3, 4), operand(random, kind, 2, 6)
    first, second = torch.strided(a, kind), torch.strided(b, kind)
    a, b = a.astype(complex), b.astype(complex)
    assert first.sumall() == pytest.approx(a.sum(), rel=1e-5)
    assert first.dot(second) == pytest.approx(np.vdot(a, b), rel=1e-5)
    assert first.normall(3) == pytest.approx(np.linalg.norm(a.ravel(), 3), rel=1e-5)
    first.sum(first, 0)
    assert_close(first, a.sum(0, keepdims=True), 2e-3 if kind == "CudaHalf" else 1e-5)


def test_a_sum_of_halves_may_pass_the_largest_half(torch):
    assert torch.tensor([60000, 60000], "CudaHalf").sumall() == 120000


def test_twenty_five_dimensions(torch, random):
    shape = (2, 1) * 11 + (3, 1, 2)
    a, b = random(*shape), random(*shape)
    first, second, result = torch.strided(a), torch.tensor(b), torch.empty()
    result.cadd(first, 2, second)
    assert_close(result, a + 2 * b)
    result.sum(first, 22)
    assert_close(result, a.sum(22, keepdims=True))
    assert first.sumall() == pytest.approx(a.sum(dtype=float), abs=1e-3)
    assert first.dot(second) == pytest.approx(np.vdot(a.astype(float), b), abs=1e-3)


def test_random_views_pair_up_in_row_major_order(torch):
    generator = np.random.default_rng(1)

    def random_view(memory):
        cuts = sorted(generator.integers(0, 6, 3))
        shape = [
            int(np.prod(part)) for part in np.split(generator.permutation([2, 2, 2, 3, 3]), cuts)
        ]
        view = memory.newNarrow(0, int(generator.integers(20)), 72).newView(shape)
        return view.newTranspose(*map(int, generator.integers(4, size=2)))

    for _ in range(200 if torch.device == "cpu" else 5):
        memory = torch.tensor(generator.integers(99, size=92))
        result, a, b = (random_view(memory) for _ in range(3))
        wanted = a.numpy() + 3 * b.numpy().reshape(a.shape)
        result.cadd(a, 3, b)
        assert_close(result, wanted, 0)


REAL = [kind for kind in FLOATING if not is_complex(kind)]


@pytest.mark.parametrize("kind", REAL)
def test_functions_and_extremes_of_real_tensors(torch, random, kind):
    values = random(3, 200, 2).astype(DTYPES[kind])
    a, tolerance = torch.strided(values, kind), 2e-3 if kind == "CudaHalf" else 1e-5
    result, places, exact = torch.empty(kind), torch.empty(kind), values.astype(np.float64)
    functions = dict(abs=np.abs, sign=np.sign, tanh=np.tanh, sigmoid=lambda x: 1 / (1 + np.exp(-x)))
    for name, function in functions.items():
        getattr(result, name)(a)
        assert_close(result, function(exact), tolerance)
    assert (a.maxall(), a.minall()) == (values.max(), values.min())
    assert a.meanall() == pytest.approx(exact.mean(), abs=1e-6)
    for axis in range(3):
        result.mean(a, axis)
        assert_close(result, exact.mean(axis, keepdims=True), tolerance)
        for name in ("max", "min"):
            getattr(result, name)(places, a, axis)
            assert_close(result, getattr(values, name)(axis, keepdims=True), 0)
            assert_close(places, getattr(values, f"arg{name}")(axis, keepdims=True) + 1, 0)


@pytest.mark.parametrize(
    ("name", "a_shape", "b_shape"),
    [("addmm", (4, 5), (5, 3)), ("addmv", (4, 5), (5,)), ("addr", (4,), (3,))],
)
@pytest.mark.parametrize("kind", REAL)
def test_products_in_every_layout(torch, random, kind, name, a_shape, b_shape):
    a, b = (random(*shape).astype(DTYPES[kind]) for shape in (a_shape, b_shape))
    product = (np.outer if name == "addr" else np.matmul)(a.astype(np.float64), b)
    t, tolerance = random(*product.shape).astype(DTYPES[kind]), 4e-3 if kind == "CudaHalf" else 1e-5
    for make_a, make_b in itertools.product([torch.tensor, torch.strided], repeat=2):
        result, factors = torch.empty(kind), (make_a(a, kind), make_b(b, kind))
        getattr(result, name)(0, None, 2, *factors)
        assert_close(result, 2 * product, tolerance)
        getattr(result, name)(0.5, torch.strided(t, kind), -1, *factors)
        assert_close(result, 0.5 * t - product, tolerance)
