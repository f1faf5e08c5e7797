"""The array package's epilogues, gates and linear layers, against PyTorch's separate operations."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import lamina
from lamina import Epilogue, Gate

# The name, its options, and the shapes of the input and the weight. Each has 16 output channels.
LAYERS = [
    ("conv2d", {"padding": 1, "groups": 2}, (2, 8, 5, 6), (16, 4, 3, 3)),
    ("conv2d", {"stride": 2}, (8, 7, 6), (16, 8, 3, 2)),
    ("conv3d", {"padding": (1, 0, 1)}, (2, 8, 3, 4, 2), (16, 8, 3, 2, 3)),
    ("conv_transpose3d", {"stride": 2}, (8, 2, 3, 2), (8, 16, 2, 2, 2)),
    ("conv1d", {"dilation": 2}, (3, 8, 9), (16, 8, 3)),
    ("conv_transpose2d", {"stride": 2, "output_padding": 1}, (2, 8, 3, 4), (8, 16, 3, 3)),
    ("conv_transpose1d", {"padding": 1}, (8, 5), (8, 16, 3)),
    ("linear", {}, (2, 3, 8), (16, 8)),
    ("linear", {}, (4, 8), (16, 8)),
]
layers = pytest.mark.parametrize(("name", "options", "x_shape", "w_shape"), LAYERS)


def random(*shape):
    return torch.randn(shape, dtype=torch.float64)


def channel_axis(name, w_shape):
    return -1 if name == "linear" else 1 - len(w_shape)


def by_channel(tensor, axis):
    return tensor.movedim(axis, 0).flatten(1)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected.detach().numpy(), 1e-10, 1e-10)


@layers
def test_an_epilogue_is_the_separate_operations(name, options, x_shape, w_shape):
    x, w, scale, bias = random(*x_shape), random(*w_shape), random(16), random(16)
    axis = channel_axis(name, w_shape)
    sums = getattr(F, name)(x, w, **options)
    residual = random(*sums.shape)
    value = (sums.movedim(axis, -1) * scale + bias).movedim(-1, axis) + residual
    epilogue = Epilogue(
        scale=scale.numpy(), residual=residual.numpy(), save="value", moments="channel"
    )
    y, saved, moments = getattr(lamina, name)(
        x.numpy(), w.numpy(), bias.numpy(), **options, activation="silu", epilogue=epilogue
    )
    assert_close(y, F.silu(value))
    assert_close(saved, value)
    variance, mean = torch.var_mean(by_channel(F.silu(value), axis), 1, correction=0)
    assert_close(moments, torch.stack([mean, variance]))


@layers
def test_a_gate_is_the_gradient_through_the_norms_activation(name, options, x_shape, w_shape):
    norm_input, w = random(*x_shape), random(*w_shape)
    mean, inverse_std, weight, bias = random(4, 8)
    axis = channel_axis(name, w_shape)
    deviation = (norm_input.movedim(axis, -1) - mean).movedim(-1, axis)
    z = (deviation.movedim(axis, -1) * inverse_std * weight + bias).movedim(-1, axis)
    x = F.leaky_relu(z.requires_grad_())
    y = getattr(F, name)(x, w, **options)
    dy, other = random(*y.shape), random(*x_shape)
    (expected,) = torch.autograd.grad([y, x], z, [dy, other])

    norm = dict(mean=mean, inverse_std=inverse_std, norm_weight=weight, norm_bias=bias)
    tensors = dict(norm, norm_input=norm_input, grad_other=other)
    arrays = {key: tensor.numpy() for key, tensor in tensors.items()}
    gate = Gate(activation="leaky_relu", sums="channel", **arrays)
    shape = [x_shape] if "transpose" not in name and name != "linear" else []
    backward = getattr(lamina, f"{name}_backward_data")
    dx, sums = backward(dy.numpy(), w.numpy(), *shape, **options, gate=gate)
    assert_close(dx, expected)
    terms = [by_channel(one, axis) for one in (expected, expected * deviation)]
    assert_close(sums, torch.stack(terms).sum(2))


@pytest.mark.parametrize("channels_last", [False, True])
def test_one_layers_mask_gates_the_next_ones_gradient(any_device, channels_last):
    there = partial(lamina.asarray, device=any_device)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    x = torch.randint(-2, 3, (2, 4, 5, 5)).float().contiguous(memory_format=layout)
    first, second, dy = (
        torch.randint(-2, 3, shape).float()
        for shape in [(16, 4, 1, 1), (3, 16, 1, 1), (2, 3, 5, 5)]
    )
    epilogue = Epilogue(activation="relu", save="mask", moments="image")
    y, mask, moments = lamina.conv2d(there(x), there(first), epilogue=epilogue)
    assert (mask.shape, moments.shape) == ((2, 2, 5, 5), (2, 2, 16))
    gate = Gate(activation="relu", saved=mask)
    dx = lamina.conv2d_backward_data(there(dy), there(second), y.shape, gate=gate)
    expected = F.conv_transpose2d(dy, second) * (F.conv2d(x, first) > 0)
    np.testing.assert_array_equal(np.asarray(lamina.asarray(dx, device="cpu")), expected)


def test_the_gradient_of_a_linear_layers_weight():
    x, dy = random(2, 5, 3), random(2, 5, 4)
    expected = torch.einsum("abk,abc->kc", dy, x)
    assert_close(lamina.linear_backward_filter(dy.numpy(), x.numpy()), expected)
    empty = lamina.linear_backward_filter(np.ones((0, 4)), np.ones((0, 3)))
    np.testing.assert_array_equal(empty, np.zeros((4, 3)))
    assert lamina.linear(np.ones((2, 0, 3)), np.ones((4, 3))).shape == (2, 0, 4)


def test_a_packed_filter_takes_an_epilogue():
    x, w = random(1, 4, 5, 5), random(8, 4, 3, 3)
    y = lamina.conv2d(x.numpy(), lamina.PackedFilter(w.numpy()), activation="gelu")
    assert_close(y, F.gelu(F.conv2d(x, w)))


X, W, Y = np.ones((2, 4, 5, 5)), np.ones((6, 4, 1, 1)), np.ones((2, 6, 5, 5))


@pytest.mark.parametrize(
    ("argument", "epilogue"),
    [
        ("epilogue", "relu"),
        ("activation", Epilogue(activation="swish")),
        ("parameter", Epilogue(activation="elu", parameter="1")),
        ("scale", Epilogue(scale=np.ones(5))),
        ("scale", Epilogue(scale=np.ones(6, np.float16))),
        ("residual", Epilogue(residual=X)),
        ("residual", Epilogue(residual=Y.astype(np.float32))),
        ("save", Epilogue(activation="relu", save="bits")),
        ("save", Epilogue(activation="relu", save="mask")),
        ("moments", Epilogue(moments="group")),
    ],
)
def test_a_bad_epilogue_is_named(argument, epilogue):
    with pytest.raises((TypeError, ValueError), match=f"^{argument}:"):
        lamina.conv2d(X, W, epilogue=epilogue)


@pytest.mark.parametrize(
    ("argument", "gate"),
    [
        ("gate", Epilogue()),
        ("activation", Gate(activation="relu")),
        ("saved", Gate(saved=X)),
        ("grad_other", Gate(grad_other=Y)),
        ("mean", Gate(mean=np.ones(4), sums="channel")),
        ("mean", Gate(norm_input=X, mean=np.ones((2, 3)), sums="channel")),
        ("norm_weight", Gate(activation="relu", norm_input=X, norm_weight=np.ones(6))),
        ("sums", Gate(sums="all")),
    ],
)
def test_a_bad_gate_is_named(argument, gate):
    with pytest.raises((TypeError, ValueError), match=f"^{argument}:"):
        lamina.conv2d_backward_data(Y, W, X.shape, gate=gate)


def test_a_source_of_the_wrong_type_is_named_and_not_the_result():
    with pytest.raises(TypeError, match=r"^grad_output:"):
        lamina.conv2d_backward_data(Y.astype(np.complex64), W, X.shape)
    with pytest.raises(TypeError, match=r"^input:"):
        lamina.conv_transpose2d(Y.astype(np.int32), W)
    with pytest.raises(TypeError, match=r"^grad_output:"):
        lamina.linear_backward_data(np.ones((2, 3), np.int32), np.ones((3, 4)))
