"""Every function of both packages against PyTorch in float64, over shapes, strides and types."""

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import lamina
from lamina.torch import functional
from support import stock

# A rounding or two of the result's type, relative to the largest value.
TOLERANCES = {torch.float16: 3e-3, torch.bfloat16: 2e-2, torch.float32: 1e-5, torch.float64: 1e-13}

dtypes = st.sampled_from(list(TOLERANCES))
shapes = st.lists(st.integers(1, 5), max_size=5)


def pairs(low, high, axes=2):
    return st.tuples(*[st.integers(low, high)] * axes)


@st.composite
def tensors(draw, shape, dtype, device="cpu"):
    """Random values in any axis order, with gaps and an offset or without."""
    rank = len(shape)
    usual = [range(rank), (0, *range(2, rank), 1)] if rank > 2 else [range(rank)]
    order = list(draw(st.sampled_from(usual) | st.permutations(range(rank))))
    step, offset = draw(st.sampled_from([(1, 0), (1, 0), (1, 1), (2, 3)]))
    generator = torch.Generator().manual_seed(draw(st.integers(0, 9)) + sum(shape))
    memory = torch.randn(offset + step * int(np.prod(shape)), generator=generator).to(device, dtype)
    packed = memory[offset::step].view([shape[axis] for axis in order])
    return packed.permute([order.index(axis) for axis in range(rank)])


@st.composite
def convolutions(draw, name):
    axes = 1 if name == "conv1d" else 2
    groups, c, k = draw(st.integers(1, 3)), draw(st.integers(1, 5)), draw(st.integers(1, 5))
    batch = draw(st.sampled_from([(1,), (3,), (), (0,)]))
    size, taps = draw(pairs(1, 7, axes)), draw(pairs(1, 3, axes))
    options = dict(groups=groups, dilation=draw(pairs(1, 2, axes)))
    options |= dict(stride=draw(st.integers(1, 3) | pairs(1, 3, axes)))
    options |= dict(padding=draw(st.integers(0, 2) | pairs(0, 2, axes)))
    x, w, bias = (*batch, c * groups, *size), (k * groups, c, *taps), (k * groups,)
    if name == "conv_transpose2d":
        w, options["output_padding"] = (c * groups, k, *taps), draw(pairs(0, 1))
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
def poolings(draw):
    taps, dilation = draw(pairs(1, 3)), draw(pairs(1, 2))
    size = [(t - 1) * d + draw(st.integers(2, 8)) for t, d in zip(taps, dilation, strict=True)]
    options = dict(kernel_size=taps, dilation=dilation, ceil_mode=draw(st.booleans()))
    options |= dict(stride=draw(st.none() | st.integers(1, 3) | pairs(1, 3)))
    options |= dict(padding=tuple(draw(st.integers(0, tap // 2)) for tap in taps))
    batch = draw(st.sampled_from([(1,), (3,), (), (0,)]))
    return [(*batch, draw(st.integers(1, 9)), *size)], options


@st.composite
def normalisations(draw, most_axes):
    image = draw(st.lists(st.integers(1, 4), min_size=1, max_size=most_axes))
    options = dict(size=draw(st.integers(1, 6)), alpha=draw(st.sampled_from([1e-4, 0.5])))
    options |= dict(beta=draw(st.sampled_from([0.75, 0.4])), k=draw(st.sampled_from([1, 2.5])))
    return [(draw(st.integers(1, 3)), draw(st.integers(1, 9)), *image)], options


@st.composite
def softmaxes(draw):
    shape = draw(shapes)
    rank = max(len(shape), 1)
    return [shape], dict(dim=draw(st.integers(-rank, rank - 1)))


PROBLEMS = {name: convolutions(name) for name in functional.__all__ if "conv" in name} | {
    "max_pool2d": poolings(),
    "local_response_norm": normalisations(most_axes=3),
    "softmax": softmaxes(),
    "log_softmax": softmaxes(),
    "relu": shapes.map(lambda shape: ([shape], {})),
}


def assert_near(result, expected, dtype):
    assert result.dtype == dtype
    scale = max(expected.abs().max().item(), 1) if expected.numel() else 1
    torch.testing.assert_close(
        result.cpu().double(), expected, rtol=0, atol=TOLERANCES[dtype] * scale
    )


def draw_problem(data, name, problems, dtype, device):
    """The tensors, the options, a gradient for the output, and PyTorch's results."""
    sizes, options = data.draw(problems)
    inputs = [data.draw(tensors(size, dtype, device)) for size in sizes]
    exact = [tensor.cpu().double().contiguous().detach().requires_grad_() for tensor in inputs]
    output = getattr(stock, name)(*exact, **options)
    grad = data.draw(tensors(output.shape, dtype, device))
    gradients = torch.autograd.grad(output, exact, grad.cpu().double())
    return inputs, options, grad, [output.detach(), *gradients]


def check_many(check, device):
    # Off the CPU each new shape compiles a kernel.
    examples = {"cpu": 40, "cuda": 4, "opencl": 2}[device.partition(":")[0]]
    settings(max_examples=examples)(given(st.data())(check))()


@pytest.mark.parametrize("name", functional.__all__)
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
        shape = [] if name == "conv_transpose2d" else [x.shape]
        yield getattr(lamina, f"{name}_backward_data")(grad, inputs[1], *shape, **options)
        yield getattr(lamina, f"{name}_backward_filter")(grad, x, inputs[1].shape, **options)
        for bias in inputs[2:]:
            channels = grad.ndim - (2 if name == "conv1d" else 3)
            kept = range(channels, channels + bias.ndim)
            yield lamina.sum(grad, [axis for axis in range(grad.ndim) if axis not in kept])
    elif name == "max_pool2d":
        _, indices = lamina.max_pool2d(x, **options, return_indices=True)
        yield lamina.max_pool2d_backward(grad, indices, x.shape, **options)
    else:
        saved = x if name == "local_response_norm" else output
        yield getattr(lamina, f"{name}_backward")(grad, saved, **options)


def to_tensor(array):
    return torch.from_dlpack(lamina.asarray(array, device="cpu"))


@pytest.mark.parametrize("name", functional.__all__)
def test_array_function(name, any_device):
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
