"""The activations, and the layers and norms that take them and a residual, in `lamina.torch`."""

from functools import partial

import pytest
import torch
from torch.nn import functional as stock
from torch.testing import assert_close

from lamina._passes.elementwise import ACTIVATIONS
from lamina.torch import functional
from support import output_and_gradients


def activate(x, name, parameter):
    if name == "gelu_tanh":
        return stock.gelu(x, approximate="tanh")
    return (
        x
        if name == "none"
        else getattr(stock, name)(x, *[parameter] * (name in ("elu", "leaky_relu")))
    )


def randoms(device, *shapes):
    return [torch.randn(one, dtype=torch.float64, device=device).requires_grad_() for one in shapes]


def check(ours, theirs, tensors):
    assert_close(output_and_gradients(ours, tensors), output_and_gradients(theirs, tensors))
    assert torch.autograd.gradgradcheck(ours, tensors, fast_mode=True)
    with torch.no_grad():
        assert_close(ours(*tensors), theirs(*tensors))


# The shapes of the input, the weight and the output, and the options.
LAYERS = {
    "conv1d": ((2, 3, 6), (4, 3, 3), (2, 4, 3), dict(stride=2, padding=1)),
    "conv2d": ((2, 4, 4, 3), (4, 2, 3, 2), (2, 4, 2, 2), dict(groups=2)),
    "conv_transpose2d": (
        (2, 3, 2, 2),
        (3, 4, 2, 2),
        (2, 4, 5, 5),
        dict(stride=2, output_padding=1),
    ),
    "linear": ((2, 3, 5), (4, 5), (2, 3, 4), {}),
}


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_with_an_epilogue(name, activation, device):
    *shapes, options = LAYERS[name]
    by_channel = (4,) if name == "linear" else (4, *[1] * (len(shapes[0]) - 2))

    def ours(x, w, residual, scale, bias):
        fused = dict(
            scale=scale, residual=residual, activation=activation, activation_parameter=0.3
        )
        return getattr(functional, name)(x, w, bias, **options, **fused)

    def theirs(x, w, residual, scale, bias):
        sums = getattr(stock, name)(x, w, **options)
        return activate(
            sums * scale.view(by_channel) + bias.view(by_channel) + residual, activation, 0.3
        )

    tensors = randoms(device, *shapes, (4,), (4,))
    check(ours, theirs, tensors)


def fixed_batch_norm(f, x, w, b, **fused):
    mean = torch.arange(4.0).to(x)
    return f.batch_norm(x, mean, mean + 0.5, w, b, **fused)


NORMS = {
    "batch": lambda f, x, w, b, **fused: f.batch_norm(x, None, None, w, b, True, **fused),
    "fixed batch": fixed_batch_norm,
    "instance": lambda f, x, w, b, **fused: f.instance_norm(x, None, None, w, b, **fused),
    "group": lambda f, x, w, b, **fused: f.group_norm(x, 2, w, b, **fused),
    "layer": lambda f, x, w, b, **fused: f.layer_norm(x, (4,), w, b, **fused),
    "rms": lambda f, x, w, b, **fused: f.rms_norm(x, (4,), w * b, **fused),
}


@pytest.mark.parametrize("activation", ["none", "relu", "leaky_relu", "silu"])
@pytest.mark.parametrize("kind", NORMS)
def test_a_norm_with_a_residual_and_an_activation(kind, activation, device):
    def ours(x, w, b, residual=None):
        fused = dict(residual=residual, activation=activation, activation_parameter=0.3)
        return NORMS[kind](functional, x, w, b, **fused)

    def theirs(x, w, b, residual=0):
        return activate(NORMS[kind](stock, x, w, b) + residual, activation, 0.3)

    tensors = randoms(device, (2, 4, 3, 4), (4,), (4,), (2, 4, 3, 4))
    check(ours, theirs, tensors)
    check(ours, theirs, tensors[:3])


@pytest.mark.parametrize("name", ["silu", "relu6", "hardswish", "hardsigmoid", "leaky_relu"])
def test_an_activation_in_place(name, device):
    def ours(x):
        target = x * 4
        assert getattr(functional, name)(target, inplace=True) is target
        return target

    check(ours, lambda x: getattr(stock, name)(x * 4), randoms(device, (2, 9)))


@pytest.mark.hands_over
def test_pytorch_takes_the_fused_options_in_forward_mode():
    x, w, residual, scale, bias = randoms("cpu", *LAYERS["linear"][:3], (4,), (4,))
    layer = partial(
        functional.linear, weight=w, bias=bias, scale=scale, residual=residual, activation="gelu"
    )
    y, tangent = torch.func.jvp(layer, (x,), (x,))
    assert_close(y, layer(x))
    assert_close(tangent, (layer(x * (1 + 1e-7)) - y) / 1e-7, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("allowed", [False, True])
def test_linear_follows_the_matmul_flag(allowed, device):
    torch.backends.cuda.matmul.allow_tf32 = allowed
    torch.backends.cudnn.allow_tf32 = not allowed
    x = torch.full((4096, 256), 1 + 2**-15, device=device)
    y = functional.linear(x, torch.ones(256, 256, device=device))
    rounded = allowed and device == "cuda"
    assert_close(y, torch.full_like(y, 256 * (1 if rounded else 1 + 2**-15)), rtol=1e-5, atol=0)


X, W = torch.ones(1, 4, 5, 5), torch.ones(2, 4, 3, 3)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("activation", lambda: functional.conv2d(X, W, activation="swish")),
        ("residual", lambda: functional.conv2d(X, W, residual=X)),
        ("scale", lambda: functional.conv2d(X, W, scale=torch.ones(3))),
        ("num_groups", lambda: functional.group_norm(X, 3)),
        ("normalized_shape", lambda: functional.layer_norm(X, (4,))),
        ("input", lambda: functional.linear(X, W[0, 0])),
        ("approximate", lambda: functional.gelu(X, approximate="erf")),
    ],
)
def test_errors_name_the_argument(name, call):
    with pytest.raises(ValueError, match=f"^{name}: "):
        call()
