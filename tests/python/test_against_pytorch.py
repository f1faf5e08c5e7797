"""Every function of both packages against PyTorch in float64, over shapes, strides and types."""

import pytest
import torch
from hypothesis import assume
from hypothesis import strategies as st

import lamina
from lamina.torch import functional
from properties import (
    TOLERANCES,
    assert_near,
    check_many,
    dtypes,
    pairs,
    shapes,
    spare_pocl,
    tensors,
    to_tensor,
)
from support import stock


@st.composite
def convolutions(draw, name):
    axes = int(name[-2])
    groups, c, k = draw(st.integers(1, 3)), draw(st.integers(1, 5)), draw(st.integers(1, 5))
    batch = draw(st.sampled_from([(1,), (3,), (), (0,)]))
    size, taps = draw(pairs(1, 7, axes)), draw(pairs(1, 3, axes))
    options = dict(groups=groups, dilation=draw(pairs(1, 2, axes)))
    options |= dict(stride=draw(st.integers(1, 3) | pairs(1, 3, axes)))
    options |= dict(padding=draw(st.integers(0, 2) | pairs(0, 2, axes)))
    x, w, bias = (*batch, c * groups, *size), (k * groups, c, *taps), (k * groups,)
    if "transpose" in name:
        w, options["output_padding"] = (c * groups, k, *taps), draw(pairs(0, 1, axes))
    elif draw(st.integers(0, 3)) == 3:
        options |= dict(stride=1, padding=draw(st.sampled_from(["same", "valid"])))
    try:
        function = getattr(stock, name.removeprefix("local_"))
        output = function(torch.zeros(x[-axes - 1 :]), torch.zeros(w), **options).shape
    except RuntimeError:
        assume(False)
    assume(output.numel() > 0)
    if name == "local_conv2d":
        w, bias = (*output[1:], *w), output
    return [x, w, bias][: draw(st.integers(2, 3))], options


@st.composite
def poolings(draw, axes=2):
    taps, dilation = draw(pairs(1, 3, axes)), draw(pairs(1, 2, axes))
    size = [(t - 1) * d + draw(st.integers(2, 8)) for t, d in zip(taps, dilation, strict=True)]
    options = dict(kernel_size=taps, dilation=dilation, ceil_mode=draw(st.booleans()))
    options |= dict(stride=draw(st.none() | st.integers(1, 3) | pairs(1, 3, axes)))
    options |= dict(padding=tuple(draw(st.integers(0, tap // 2)) for tap in taps))
    batch = draw(st.sampled_from([(1,), (3,), (), (0,)]))
    return [(*batch, draw(st.integers(1, 9)), *size)], options


@st.composite
def averages(draw, axes):
    sizes, options = draw(poolings(axes))
    del options["dilation"]
    options |= dict(count_include_pad=draw(st.booleans()))
    if axes > 1:
        options |= dict(divisor_override=draw(st.sampled_from([None, None, 3, -2])))
    return sizes, options


def images(least_channels=1):
    batch = st.sampled_from([(2,), (1,), (), (0,)])
    image = st.tuples(st.integers(least_channels, 9), st.integers(1, 9), st.integers(1, 9))
    return st.tuples(batch, image).map(lambda parts: [parts[0] + parts[1]])


@st.composite
def resizings(draw):
    mode = draw(st.sampled_from(["nearest", "bilinear", "nearest-exact", "linear"]))
    axes = {"linear": 1, "bilinear": 2}.get(mode) or draw(st.sampled_from([2, 1]))
    options = dict(mode=mode, align_corners=draw(st.booleans()) if "linear" in mode else None)
    if draw(st.booleans()):
        options |= dict(size=draw(st.integers(1, 12) | pairs(1, 12, axes)))
    else:
        factors = st.sampled_from([2, 0.5, 1.5, 0.625, 3.25])
        options |= dict(scale_factor=draw(factors | st.tuples(*[factors] * axes)))
        options |= dict(recompute_scale_factor=draw(st.none() | st.booleans()))
    return [(draw(st.integers(0, 2)), draw(st.integers(1, 9)), *draw(pairs(2, 9, axes)))], options


def with_options(sizes, **options):
    return st.tuples(sizes, st.fixed_dictionaries(options))


WINDOWS = dict(
    size=st.integers(1, 6), alpha=st.sampled_from([0.5, 1e-4]), k=st.sampled_from([1, 2.5])
)
ANY_SHAPE = shapes.map(lambda shape: [shape])


@st.composite
def normalisations(draw, most_axes):
    image = draw(st.lists(st.integers(1, 4), min_size=1, max_size=most_axes))
    options = dict(size=draw(st.integers(1, 6)), alpha=draw(st.sampled_from([1e-4, 0.5])))
    options |= dict(beta=draw(st.sampled_from([0.75, 0.4])), k=draw(st.sampled_from([1, 2.5])))
    options |= dict(blocked=draw(st.booleans()))
    return [(draw(st.integers(1, 3)), draw(st.integers(1, 9)), *image)], options


@st.composite
def softmaxes(draw):
    shape = draw(shapes)
    rank = max(len(shape), 1)
    return [shape], dict(dim=draw(st.integers(-rank, rank - 1)))


CONVOLUTIONS = [name for name in functional.__all__ if "conv" in name and "tiles" not in name]
PROBLEMS = {name: convolutions(name) for name in CONVOLUTIONS} | {
    **{f"max_pool{axes}d": poolings(axes) for axes in (1, 2, 3)},
    "local_response_norm": normalisations(most_axes=3),
    "softmax": softmaxes(),
    "log_softmax": softmaxes(),
    **{f"avg_pool{axes}d": averages(axes) for axes in (1, 2, 3)},
    **{
        f"adaptive_avg_pool{axes}d": with_options(
            st.tuples(pairs(1, 7, axes + 2)).map(list), output_size=pairs(1, 9, axes)
        )
        for axes in (1, 3)
    },
    "adaptive_avg_pool2d": with_options(
        images(), output_size=st.integers(1, 9) | st.tuples(st.none(), st.integers(1, 12))
    ),
    "channel_max_pool": with_options(
        images(4), kernel_size=st.integers(1, 4), stride=st.none() | st.integers(1, 5)
    ),
    "interpolate": resizings(),
    "response_norm": with_options(images(), **WINDOWS),
    "contrast_norm": with_options(images(), **WINDOWS),
    "elu": with_options(ANY_SHAPE, alpha=st.sampled_from([1.0, 0.25, -2.0])),
    **dict.fromkeys(["relu", "tanh", "abs"], with_options(ANY_SHAPE)),
    **dict.fromkeys(["silu", "sigmoid", "relu6", "hardswish"], with_options(ANY_SHAPE)),
    "gelu": with_options(ANY_SHAPE, approximate=st.sampled_from(["none", "tanh"])),
    "leaky_relu": with_options(ANY_SHAPE, negative_slope=st.sampled_from([0.01, 0.0, -2.0])),
}


def draw_problem(data, name, problems, dtype, device):
    """The tensors, the options, a gradient for the output, and PyTorch's results."""
    sizes, options = data.draw(problems)
    inputs = [data.draw(tensors(size, dtype, device)) for size in sizes]
    exact = [tensor.cpu().double().contiguous().detach().requires_grad_() for tensor in inputs]
    output = getattr(stock, name)(*exact, **options)
    grad = data.draw(tensors(output.shape, dtype, device))
    gradients = torch.autograd.grad(output, exact, grad.cpu().double().contiguous())
    return inputs, options, grad, [output.detach(), *gradients]


@pytest.mark.parametrize("name", PROBLEMS)
def test_torch_function(name, device):
    def check(data):
        dtype = data.draw(dtypes)
        inputs, options, grad, expected = draw_problem(data, name, PROBLEMS[name], dtype, device)
        function = getattr(functional, name)
        assert_near(function(*inputs, **options), expected[0], dtype)
        output = function(*[tensor.requires_grad_() for tensor in inputs], **options)
        results = [output, *torch.autograd.grad(output, inputs, grad)]
        for result, reference in zip(results, expected, strict=True):
            assert_near(result, reference, dtype)

    check_many(check, device)


def array_gradients(name, inputs, options, output, grad):
    x = inputs[0]
    if "conv" in name:
        shape = [] if "transpose" in name else [x.shape]
        yield getattr(lamina, f"{name}_backward_data")(grad, inputs[1], *shape, **options)
        yield getattr(lamina, f"{name}_backward_filter")(grad, x, inputs[1].shape, **options)
        for bias in inputs[2:]:
            channels = grad.ndim - int(name[-2]) - 1
            kept = range(channels, channels + bias.ndim)
            yield lamina.sum(grad, [axis for axis in range(grad.ndim) if axis not in kept])
    elif "max_pool" in name:
        _, indices = getattr(lamina, name)(x, **options, return_indices=True)
        yield getattr(lamina, f"{name}_backward")(grad, indices, x.shape, **options)
    elif "adaptive" in name:
        yield getattr(lamina, f"{name}_backward")(grad, x.shape)
    elif "avg_pool" in name or name == "interpolate":
        yield getattr(lamina, f"{name}_backward")(grad, x.shape, **options)
    else:
        saved = output if name in ("softmax", "log_softmax", "relu", "tanh") else x
        yield getattr(lamina, f"{name}_backward")(grad, saved, **options)


@pytest.mark.parametrize("name", PROBLEMS)
def test_array_function(name, any_device):
    usual = "conv" in name or name in ("max_pool2d", "local_response_norm", "softmax", "relu")
    if not usual or name in ("conv_transpose1d", "conv_transpose3d"):
        spare_pocl(any_device)
    problems = normalisations(most_axes=2) if name == "local_response_norm" else PROBLEMS[name]

    def check(data):
        dtype = data.draw(dtypes)
        inputs, options, grad, expected = draw_problem(data, name, problems, dtype, "cpu")
        *inputs, grad = [lamina.asarray(one, device=any_device) for one in (*inputs, grad)]
        output = getattr(lamina, name)(*inputs, **options)
        results = [output, *array_gradients(name, inputs, options, output, grad)]
        for result, reference in zip(results, expected, strict=True):
            assert result.device == any_device
            assert_near(to_tensor(result), reference, dtype)

    check_many(check, any_device)


def test_every_function_has_its_problems():
    in_place = {name for name in functional.__all__ if name.endswith("_")}
    elsewhere = {f"{kind}_norm" for kind in ("batch", "instance", "group", "layer", "rms")}
    elsewhere |= {"conv2d_backward_filter_tiles", "linear", "hardsigmoid"}
    assert set(functional.__all__) - in_place - PROBLEMS.keys() == elsewhere


@pytest.mark.parametrize("name", ["conv1d", "conv2d", "local_conv2d"])
def test_arrays_fuse_relu(name):
    def check(data):
        inputs, options, _, (y, *_) = draw_problem(data, name, PROBLEMS[name], torch.float64, "cpu")
        output = getattr(lamina, name)(*inputs, **options, activation="relu")
        assert_near(to_tensor(output), y.relu(), torch.float64)

    check_many(check, "cpu", 10)


@pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d"])
def test_an_explicit_output_size(name, device):
    """Four rows of windows are one more than ceil_mode makes, and two columns one fewer."""
    x = torch.rand(2, 3, 7, 8, dtype=torch.float64, device=device, requires_grad=True)
    reduce = torch.amax if name == "max_pool2d" else torch.mean
    rows = [[reduce(x[..., i : i + 3, j : j + 3], (2, 3)) for j in (0, 2)] for i in (0, 2, 4, 6)]
    expected = torch.stack([torch.stack(row, -1) for row in rows], -2)
    options = dict(kernel_size=3, stride=2, output_size=(4, 2))
    y, grad = getattr(functional, name)(x, **options), torch.randn_like(expected)
    results = [(one, *torch.autograd.grad(one, x, grad)) for one in (y, expected)]
    torch.testing.assert_close(*results)
    output = getattr(lamina, name)(x.detach(), **options)
    arrays = [output, *array_gradients(name, [x.detach()], options, output, grad)]
    torch.testing.assert_close(list(map(torch.from_dlpack, arrays)), results[1])


def test_pool_indices(device):
    def check(data):
        (shape,), options = data.draw(poolings())
        x = data.draw(tensors(shape, torch.float32, device)).round()  # with ties
        result = functional.max_pool2d(x, **options, return_indices=True)
        expected = stock.max_pool2d(x.cpu().contiguous(), **options, return_indices=True)
        torch.testing.assert_close(result, expected, check_device=False)

    check_many(check, device)


def test_nll_loss(any_device):
    def check(data):
        dtype, (n, classes) = data.draw(dtypes), data.draw(pairs(2, 9))
        x = data.draw(tensors((n, classes), dtype))
        target = torch.arange(n) % classes
        options = dict(reduction=data.draw(st.sampled_from(["mean", "sum"])))
        options |= dict(ignore_index=data.draw(st.sampled_from([-100, 1])))
        exact = x.double().detach().requires_grad_()
        expected = torch.nn.functional.nll_loss(exact, target, **options)
        (expected * 3).backward()
        three = torch.tensor(3, dtype=dtype)
        x, target, three = [lamina.asarray(one, device=any_device) for one in (x, target, three)]
        assert_near(to_tensor(lamina.nll_loss(x, target, **options)), expected.detach(), dtype)
        gradient = lamina.nll_loss_backward(three, target, x.shape, **options)
        assert_near(to_tensor(gradient), exact.grad, dtype)

    check_many(check, any_device)


def test_sum(any_device):
    def check(data):
        dtype, shape, keepdims = data.draw(st.tuples(dtypes, shapes, st.booleans()))
        x = data.draw(tensors(shape, dtype))
        axes = tuple(axis - len(shape) for axis in range(len(shape)) if data.draw(st.booleans()))
        axis = data.draw(st.sampled_from([axes, None, *axes]))
        result = lamina.sum(lamina.asarray(x, device=any_device), axis, keepdims)
        expected = torch.as_tensor(x.double().numpy().sum(axis, keepdims=keepdims))
        assert_near(to_tensor(result), expected, dtype)

    check_many(check, any_device)


def test_copy(any_device):
    def check(data):
        source, target, shape = data.draw(st.tuples(dtypes, dtypes, shapes))
        x, y = data.draw(tensors(shape[1:], source)), data.draw(tensors(shape, target))
        expected = 0.5 * y.double() - 2 * x.double()
        array, out = [lamina.asarray(one, device=any_device) for one in (x, y)]
        coarser = max(source, target, key=TOLERANCES.get)
        assert lamina.copy(array, out=out, alpha=-2, beta=0.5) is out
        assert_near(to_tensor(out).to(coarser), expected, coarser)
        assert_near(to_tensor(lamina.copy(array, out.dtype)), x.double(), target)

    check_many(check, any_device)
