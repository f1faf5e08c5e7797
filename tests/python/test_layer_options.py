"""The older libraries' forms of some layers, integer inputs, and softmax in place."""

from functools import partial
from math import inf, nan

import pytest
import torch
from torch import func
from torch.nn import functional as stock
from torch.testing import assert_close

import lamina
from lamina.torch import functional
from support import output_and_gradients, window_sums


def normal(*shape, device):
    return torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True)


def on_host(tensor):
    return tensor.detach().cpu()


def on_arrays(function, tensors, *options, **keywords):
    return torch.from_numpy(
        function(*[on_host(one).numpy() for one in tensors], *options, **keywords)
    )


def test_filter_gradients_of_tiles(device):
    x, w = normal(2, 4, 9, 5, device=device), normal(6, 2, 3, 2, device=device)
    options = dict(stride=(2, 1), padding=(1, 0), groups=2)
    y = stock.conv2d(x, w, **options)
    dy = torch.randn_like(y)
    parts = [part for rows in (y * dy).split(2, -2) for part in rows.split(3, -1)]
    expected = torch.stack(
        [torch.autograd.grad(one.sum(), w, retain_graph=True)[0] for one in parts]
    )
    expected = expected.unflatten(0, (3, 2))
    options |= dict(weight_shape=w.shape, tile=(2, 3))
    tiles = partial(functional.conv2d_backward_filter_tiles, **options)
    assert_close(tiles(dy, x), expected)
    assert_close(func.vmap(tiles)(dy, x).sum(0), expected)
    assert_close(
        on_arrays(lamina.conv2d_backward_filter_tiles, [dy, x], **options), on_host(expected)
    )


@pytest.mark.parametrize("size", [3, 4])
def test_contrast_norm_with_a_constant_mean(size, device):
    def reference(x):
        mean = window_sums(x, size) / window_sums(torch.ones_like(x), size)
        return x * (1 + 2 / size**2 * window_sums((x - mean.detach()) ** 2, size)) ** -0.75

    x = normal(2, 3, 5, 6, device=device)
    ours = partial(functional.contrast_norm, size=size, alpha=2, constant_mean=True)
    expected = output_and_gradients(reference, [x])
    assert_close(output_and_gradients(ours, [x]), expected)
    assert_close(output_and_gradients(func.vmap(ours), [x]), expected)
    (dx,) = torch.autograd.grad(reference(x), x, x)
    assert_close(
        on_arrays(lamina.contrast_norm_backward, [x, x], size, 2, constant_mean=True), on_host(dx)
    )


@pytest.mark.parametrize(
    ("options", "coordinates"),
    [
        (dict(size=4), [0, 1, 2, 2.99]),
        (dict(size=4, scale_factor=2 / 3), [0, 0.5, 2, 2.99]),
        (dict(scale_factor=10 / 9), [0.2, 1.1, 2, 2.9]),
    ],
)
def test_the_centered_grid(options, coordinates, device):
    x = torch.arange(4.0, device=device).expand(1, 1, 4, 4)
    expected = torch.tensor(coordinates).expand(x.shape)
    options = dict(options, mode="bilinear-centered")
    assert_close(on_host(functional.interpolate(x, **options)), expected)
    assert_close(on_arrays(lamina.interpolate, [x], **options), expected)
    resize = partial(functional.interpolate, **options)
    assert torch.autograd.gradcheck(resize, normal(*x.shape, device=device))


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize("shape", [(), (3, 5)])
def test_softmax_in_place(name, shape):
    x = torch.randn(shape)
    expected, array = getattr(stock, name)(x, 0), x.numpy()
    assert getattr(lamina, name)(array, 0, out=array) is array
    assert_close(x, expected)


@pytest.mark.parametrize("name", ["max_pool2d", "channel_max_pool"])
@pytest.mark.parametrize(
    ("options", "maxima", "gradient"),
    [
        (dict(ties="first", lowest=-inf), [2, 1, -3, -inf], [1, 0, 0, 1, 0, 1, 0, 0]),
        (dict(ties="all", lowest=-2.0), [2, 1, -2, -2], [1, 1, 0, 1, 0, 0, 0, 0]),
        (dict(ties="all", lowest=None), [2, nan, -3, nan], [1, 1, 1, 0, 0, 1, 1, 1]),
    ],
)
def test_ties_and_nan_in_a_maximum(name, options, maxima, gradient, device):
    window, shape = ((1, 2), (1, 1, 1, -1)) if name == "max_pool2d" else (2, (1, -1, 1, 1))
    x, y, dx = (
        torch.tensor(values, dtype=torch.float64).view(shape)
        for values in ([2, 2, nan, 1, -4, -3, nan, nan], maxima, gradient)
    )
    same = partial(assert_close, equal_nan=True, check_device=False)
    pool = partial(getattr(functional, name), kernel_size=window, **options)
    same(pool(x.to(device)), y)
    same(func.vmap(func.grad(lambda x: pool(x).sum()))(x.to(device)), dx)
    leaf = x.to(device, copy=True).requires_grad_()
    pool(leaf).mul_(1).sum().backward()  # the next layer may work in place
    same(leaf.grad, dx)

    same(on_arrays(getattr(lamina, name), [x], window, lowest=options["lowest"]), y)
    by_value = getattr(lamina, f"{name}_backward_by_value")
    same(on_arrays(by_value, [torch.ones_like(y), x, y], window, **options), dx)


def test_an_even_lrn_window_that_reaches_further_up(device):
    x = normal(2, 7, 3, 2, device=device)
    options = dict(size=4, alpha=2, extra_above=True)

    def reference(x):
        return stock.local_response_norm(x.flip(1), 4, 2).flip(1)

    ours = partial(functional.local_response_norm, **options)
    assert_close(output_and_gradients(ours, [x]), output_and_gradients(reference, [x]))
    assert_close(on_arrays(lamina.local_response_norm, [x], **options), on_host(reference(x)))
    (dx,) = torch.autograd.grad(reference(x), x, x)
    assert_close(on_arrays(lamina.local_response_norm_backward, [x, x], **options), on_host(dx))


@pytest.mark.parametrize(
    ("error", "name", "call"),
    [
        (ValueError, "ties", lambda x: functional.max_pool2d(x, 2, ties="last")),
        (ValueError, "ties", lambda x: functional.max_pool2d(x, 2, 2, 0, 1, 0, True, ties="all")),
        (ValueError, "lowest", lambda x: functional.max_pool2d(x, 2, lowest=nan)),
        (TypeError, "lowest", lambda x: lamina.channel_max_pool(x, 2, lowest="0")),
        (TypeError, "input", lambda x: functional.max_pool2d(x.long(), 2, lowest=0.0)),
        (ValueError, "output", lambda x: lamina.max_pool2d_backward_by_value(x, x, x[:, :1], 1)),
        (
            ValueError,
            "extra_above",
            lambda x: lamina.local_response_norm(x, 2, blocked=True, extra_above=True),
        ),
    ],
)
def test_a_bad_option_is_named(error, name, call):
    with pytest.raises(error, match=f"^{name}:"):
        call(torch.ones(1, 2, 4, 4))


@pytest.mark.parametrize(
    ("name", "dtype", "arguments"),
    [
        *((name, torch.int8, ()) for name in ("relu", "relu_", "abs", "abs_", "tanh")),
        ("tanh_", torch.complex64, ()),
        ("max_pool2d", torch.int32, (2,)),
        ("avg_pool2d", torch.int64, (2,)),
        ("interpolate", torch.uint8, (5,)),
    ],
)
@pytest.mark.hands_over
def test_types_that_only_pytorch_takes_go_to_it(name, dtype, arguments):
    x = torch.arange(-8, 8).view(1, 1, 4, 4).to(dtype)
    ours, theirs = x.clone(), x.clone()
    expected = (getattr(stock, name, None) or getattr(torch, name))(theirs, *arguments)
    assert_close((getattr(functional, name)(ours, *arguments), ours), (expected, theirs))
