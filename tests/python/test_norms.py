"""The array package's norms against PyTorch's, and the passes' ways to save work."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import lamina
from lamina._passes import norm as passes
from lamina.torch._launch import Pass

SHAPE = (3, 8, 5, 6)
# The arguments between the input and the weight, the shape of the weight, and further keywords.
KINDS = {
    "batch": ((None, None), (8,), {"training": True}),
    "instance": ((), (8,), {}),
    "group": ((4,), (8,), {}),
    "layer": (((5, 6),), (5, 6), {}),
    "rms": ((6,), (6,), {}),
}


def randoms(*shapes):
    generator = np.random.default_rng(0)
    return [generator.standard_normal(shape) for shape in shapes]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("activation", [None, "relu", "leaky_relu", "elu", "silu"])
@pytest.mark.parametrize("adds", [False, True])
def test_both_passes_are_pytorchs(kind, activation, adds):
    leading, shape, options = KINDS[kind]
    x, residual, dy, weight, bias = randoms(SHAPE, SHAPE, SHAPE, shape, shape)
    named = {"weight": weight} if kind == "rms" else {"weight": weight, "bias": bias}
    exact = {
        name: torch.tensor(one, requires_grad=True)
        for name, one in {"input": x, **named, "residual": residual}.items()
    }
    stock_leading = ((6,),) if kind == "rms" else leading
    z = getattr(F, kind + "_norm")(
        exact["input"], *stock_leading, **{name: exact[name] for name in named}, **options
    )
    z = z + exact["residual"] if adds else z
    expected = getattr(F, activation)(z) if activation else z
    expected.backward(torch.tensor(dy))
    wanted = [one.grad for one in exact.values() if one.grad is not None]

    options = options | named | {"activation": activation, "residual": residual if adds else None}
    y, statistics = getattr(lamina, kind + "_norm")(x, *leading, **options, return_statistics=True)
    np.testing.assert_allclose(y, expected.detach(), atol=1e-12)
    for known in (statistics, None):
        gradients = getattr(lamina, kind + "_norm_backward")(
            dy, x, *leading, **options, statistics=known
        )
        for actual, one in zip(gradients, wanted, strict=True):
            np.testing.assert_allclose(actual, one, atol=1e-11)


def test_instance_norm_follows_the_means_over_the_batch():
    x, mean, variance = np.array([[[0.0, 2.0]], [[10.0, 14.0]]]), np.zeros(1), np.ones(1)
    lamina.instance_norm(x, mean, variance, momentum=1.0)
    assert (mean.item(), variance.item()) == (6.5, 5)
    y = lamina.instance_norm(x, mean, variance, use_input_stats=False, eps=0.0)
    np.testing.assert_allclose(y, (x - 6.5) / 5**0.5)


def test_a_large_mean_cancels_nothing(any_device):
    for width in (96, 1000):
        constant = lamina.asarray(np.full((1, 6, width), 7, np.float32), device=any_device)
        assert not lamina.group_norm(constant, 2).numpy().any()
    far = lamina.asarray(np.array([8191, 8193] * 20, np.float32), device=any_device)
    np.testing.assert_allclose(lamina.layer_norm(far, 40).numpy(), [-1, 1] * 20, atol=1e-5)


def test_a_convolutions_moments_and_sums_save_a_pass_each():
    image, w, w2, dz, weight, bias = randoms(
        (3, 2, 5, 6), (8, 2, 1, 1), (4, 8, 1, 1), (3, 4, 5, 6), 8, 8
    )
    x, moments = lamina.conv2d(image, w, epilogue=lamina.Epilogue(moments="image"))
    y, (mean, inverse_std) = lamina.group_norm(
        x, 4, weight, bias, activation="silu", moments=moments, return_statistics=True
    )
    np.testing.assert_allclose(
        y, lamina.group_norm(x, 4, weight, bias, activation="silu"), atol=1e-12
    )

    gate = lamina.Gate(
        activation="silu",
        norm_input=x,
        mean=mean,
        inverse_std=inverse_std,
        norm_weight=weight,
        norm_bias=bias,
        sums="image",
    )
    gated, sums = lamina.conv2d_backward_data(dz, w2, SHAPE, gate=gate)
    fused = lamina.group_norm_backward(
        gated, x, 4, weight, statistics=(mean, inverse_std), sums=sums
    )
    dy = lamina.conv2d_backward_data(dz, w2, SHAPE)
    apart = lamina.group_norm_backward(dy, x, 4, weight, bias, activation="silu")
    for actual, wanted in zip(fused, apart, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-11)


def test_a_pass_writes_another_type_and_a_mask_that_backward_reads():
    x, residual, dy = (torch.randn(SHAPE).to(memory_format=torch.channels_last) for _ in range(3))
    form, fused = ("batch", 1, 1, True), (1e-5, "relu", 0.0)
    y, mean, inverse_std, mask = Pass(passes.forward).launch(
        (x, None, None, residual, None, None, None, *form, 0.1, *fused, "bfloat16", True)
    )
    leaves = [one.clone().requires_grad_() for one in (x, residual)]
    expected = F.relu(F.batch_norm(leaves[0], None, None, training=True) + leaves[1])
    torch.testing.assert_close(y, expected.bfloat16())

    dx, _, _, dresidual = Pass(passes.backward).launch(
        (
            dy,
            x,
            None,
            None,
            mean,
            inverse_std,
            None,
            None,
            mask,
            None,
            *form,
            *fused,
            True,
            False,
            True,
        )
    )
    torch.testing.assert_close((dx, dresidual), torch.autograd.grad(expected, leaves, dy))


X = np.ones(SHAPE, np.float32)


@pytest.mark.parametrize(
    ("error", "name", "call"),
    [
        (ValueError, "num_groups", lambda: lamina.group_norm(X, 3)),
        (ValueError, "num_groups", lambda: lamina.group_norm(X, 0)),
        (TypeError, "num_groups", lambda: lamina.group_norm(X, 2.0)),
        (TypeError, "num_groups", lambda: lamina.group_norm(X, np.array(2.0))),
        (TypeError, "training", lambda: lamina.batch_norm(X, None, None, training=0.5)),
        (TypeError, "training", lambda: lamina.batch_norm_backward(X, X, None, None, None, X)),
        (TypeError, "use_input_stats", lambda: lamina.instance_norm(X, use_input_stats="no")),
        (ValueError, "normalized_shape", lambda: lamina.layer_norm(X, (6, 5))),
        (ValueError, "normalized_shape", lambda: lamina.rms_norm(X, ())),
        (ValueError, "weight", lambda: lamina.layer_norm(X, 6, X)),
        (TypeError, "bias", lambda: lamina.group_norm(X, 2, None, np.ones(8))),
        (ValueError, "residual", lambda: lamina.group_norm(X, 2, residual=X[0])),
        (ValueError, "moments", lambda: lamina.group_norm(X, 2, moments=X[0, 0])),
        (ValueError, "activation", lambda: lamina.layer_norm(X, 6, activation="swish")),
        (ValueError, "eps", lambda: lamina.layer_norm(X, 6, eps=-1.0)),
        (ValueError, "input", lambda: lamina.instance_norm(X[:, :, :1, :1])),
        (TypeError, "running_mean", lambda: lamina.instance_norm(X, use_input_stats=False)),
        (TypeError, "statistics", lambda: lamina.layer_norm_backward(X, X, 6, statistics=X)),
        (
            TypeError,
            "statistics",
            lambda: lamina.layer_norm_backward(X, X, 6, statistics=(X, None)),
        ),
    ],
)
def test_bad_arguments_are_named(error, name, call):
    with pytest.raises(error, match=f"^{name}"):
        call()
