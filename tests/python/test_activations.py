"""The array package's activations against PyTorch's, at corners, infinities and NaN."""

import math
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import lamina

FORMS = [
    ("silu", {}),
    ("gelu", {}),
    ("gelu", {"approximate": "tanh"}),
    ("sigmoid", {}),
    ("leaky_relu", {}),
    ("leaky_relu", {"negative_slope": -2.0}),
    ("relu6", {}),
    ("hardswish", {}),
    ("hardsigmoid", {}),
]
POINTS = [
    -math.inf,
    math.inf,
    -1e30,
    1e30,
    -1e4,
    -95,
    95,
    -30,
    -3,
    3,
    0,
    6,
    *np.linspace(-7, 7, 52),
]


@pytest.mark.parametrize(("name", "options"), FORMS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-14)])
def test_values_and_gradients_are_pytorchs(any_device, name, options, dtype, tolerance):
    points = np.array(POINTS, dtype)
    exact = torch.tensor(points, dtype=torch.float64, requires_grad=True)
    expected = getattr(F, name)(exact, **options)
    expected.backward(torch.full_like(expected, 3))

    there = partial(lamina.asarray, device=any_device)
    y = getattr(lamina, name)(there(points), **options)
    dy = there(np.full_like(points, 3))
    dx = getattr(lamina, name + "_backward")(dy, there(points), **options)
    np.testing.assert_allclose(y.numpy(), expected.detach(), tolerance, tolerance)
    # PyTorch's hardsigmoid rounds its slope to float32.
    slack = 1e-7 if name == "hardsigmoid" else tolerance
    np.testing.assert_allclose(dx.numpy(), exact.grad, slack, tolerance)


@pytest.mark.parametrize(("name", "options"), FORMS)
def test_nan_stays(name, options):
    values = np.full(3, np.nan, np.float32)
    assert getattr(lamina, name)(values, **options, out=values) is values
    assert np.isnan(values).all()


def test_bad_options_are_named():
    with pytest.raises(ValueError, match=r"^approximate"):
        lamina.gelu(np.ones(1), "erf")
    with pytest.raises(TypeError, match=r"^negative_slope"):
        lamina.leaky_relu(np.ones(1), "steep")
