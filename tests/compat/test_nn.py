"""What the recorded cases leave out of libTHCLNN and libTHCUNN: views, options and errors."""

import numpy as np
import pytest

from . import formulas, libraries, torch7
from .torch7 import assert_close, check_refusals, refused


@pytest.fixture(params=["empty", "strided"])
def result(request, torch):
    """Makes a tensor for a result of the given shape."""
    if request.param == "empty":
        return lambda shape, kind="Cl": torch.empty(kind)
    return lambda shape, kind="Cl": torch.strided(np.full(shape, np.nan), kind)


def test_pointwise_operands_need_only_one_count(torch, random, result):
    x, dy = random(2, 3, 5), random(5, 6)
    forward, gradient, dx = torch.strided(x, "Cl"), torch.strided(dy, "Cl"), result(x.shape)
    dy = dy.reshape(x.shape)
    torch.THNN_ClAbs_updateGradInput(forward, gradient, dx)
    assert_close(dx, np.sign(x) * dy)
    torch.THNN_ClTanh_updateGradInput(None, gradient, dx, forward)
    assert_close(dx, dy * (1 - x**2))


def test_elu_in_place_makes_views(torch, random):
    x, dy = random(3, 4), random(3, 4)
    y = np.where(x > 0, x, 2 * np.expm1(x))
    tensor, gradient = torch.strided(x, "Cl"), torch.strided(dy, "Cl")
    output, dx = torch.empty("Cl"), torch.empty("Cl")
    torch.THNN_ClELU_updateOutput(tensor, output, 2, True)
    torch.THNN_ClELU_updateGradInput(tensor, gradient, dx, output, 2, True)
    assert_close(tensor, y)
    assert_close(gradient, np.where(y > 0, dy, dy * (y + 2)))
    for view, source in ((output, tensor), (dx, gradient)):
        assert (view.struct.storage, view.snapshot()) == (source.struct.storage, source.snapshot())


def test_a_negative_elu_alpha_branches_on_the_output(torch):
    output, dx = torch.empty("Cl"), torch.empty("Cl")
    torch.THNN_ClELU_updateOutput(torch.tensor([-1.0], "Cl"), output, -1, False)
    torch.THNN_ClELU_updateGradInput(None, torch.tensor([3.0], "Cl"), dx, output, -1, False)
    assert_close(dx, [3])


def test_softmax_of_views(torch, random, result):
    x, dy = random(3, 2, 4), random(3, 2, 4)
    output, dx = result(x.shape), result(x.shape)
    torch.THNN_ClSoftMax_updateOutput(torch.strided(x, "Cl"), output)
    torch.THNN_ClSoftMax_updateGradInput(None, torch.strided(dy, "Cl"), dx, output)
    for got, wanted in zip((output, dx), formulas.softmax(x, dy, 0), strict=True):
        assert_close(got, wanted)


@pytest.mark.parametrize("weight_shape", [(5, 18), (5, 3, 2, 3)])
def test_convolution_of_views_without_a_bias(torch, random, result, weight_shape):
    x, w, dy, old = (
        random(2, 3, 6, 7),
        random(5, 3, 2, 3),
        random(2, 5, 7, 3),
        random(*weight_shape),
    )
    y, dx, dw = formulas.convolve(x, w, dy, (1, 2), (-1, 0))
    images, weight, gradient, sums = (
        torch.strided(array, "Cl") for array in (x, w.reshape(weight_shape), dy, old)
    )
    output, grad_input = result(y.shape), result(x.shape)
    rest = (None, None, None, 3, 2, 2, 1, 0, 1)
    torch.THNN_ClSpatialConvolutionMM_updateOutput(images, output, weight, *rest)
    torch.THNN_ClSpatialConvolutionMM_updateGradInput(images, gradient, grad_input, weight, *rest)
    torch.THNN_ClSpatialConvolutionMM_accGradParameters(images, gradient, sums, *rest, 0.5)
    assert_close(output, y)
    assert_close(grad_input, dx)
    assert_close(sums, old + 0.5 * dw.sum((0, 1)).reshape(weight_shape))


def test_pooling_of_views(torch, random, result):
    x, dy = np.round(random(2, 3, 6, 7)), random(2, 3, 4, 3)
    images, gradient = torch.strided(x, "Cl"), torch.strided(dy, "Cl")
    output, indices, dx = result(dy.shape), result(dy.shape), result(x.shape)
    scalars, window = (2, 3, 3, 2, 0, 1, True), ((3, 2), (2, 3), (-1, 0))

    torch.THNN_ClSpatialMaxPooling_updateOutput(images, output, indices, *scalars)
    torch.THNN_ClSpatialMaxPooling_updateGradInput(images, gradient, dx, indices, *scalars)
    for got, wanted in zip((output, dx), formulas.max_pool(x, dy, *window, -9, False), strict=True):
        assert_close(got, wanted)

    torch.THNN_ClSpatialAveragePooling_updateOutput(images, output, *scalars, True)
    torch.THNN_ClSpatialAveragePooling_updateGradInput(images, gradient, dx, *scalars, True)
    for got, wanted in zip((output, dx), formulas.average_pool(x, dy, *window, True), strict=True):
        assert_close(got, wanted)


# In float32, 41 * (1 / 41) is less than 1.
@pytest.mark.parametrize("factor", [1, 3, 41])
def test_upsampling_of_views(torch, random, result, factor):
    x, dy = random(2, 3, 2), random(2, 3 * factor, 2 * factor)
    images, output, dx = torch.strided(x, "Cl"), result(dy.shape), result(x.shape)
    torch.THNN_ClSpatialUpSamplingNearest_updateOutput(images, output, factor)
    torch.THNN_ClSpatialUpSamplingNearest_updateGradInput(
        images, torch.strided(dy, "Cl"), dx, factor
    )
    assert_close(output, x.repeat(factor, 1).repeat(factor, 2), 0)
    assert_close(dx, dy.reshape(2, 3, factor, 2, factor).sum((2, 4), float), 1e-4)


def test_lrn_of_views_keeps_a_huge_channel_to_its_window(torch, random, result):
    x, dy = random(2, 9, 2, 3), random(2, 9, 2, 3)
    x[:, 0] = 30000
    wanted = formulas.normalise(x, x, dy, formulas.band(9, 4, 1), (1,), 2 / 4, 0.75, 1)
    images, gradient = torch.strided(x), torch.strided(dy)
    scale, output, dx = (result(x.shape, "Cuda") for _ in range(3))
    torch.THNN_CudaSpatialCrossMapLRN_updateOutput(images, output, scale, 4, 2, 0.75, 1)
    torch.THNN_CudaSpatialCrossMapLRN_updateGradInput(
        images, gradient, dx, scale, output, 4, 2, 0.75, 1
    )
    for got, values in zip((scale, output, dx), wanted, strict=True):
        assert_close(got, values)


IMAGE, WINDOW = (2, 4, 4), (3, 3, 1, 1, 0, 0)
CONV = (None, None, *WINDOW)

# (message, arguments...). A tuple stands for a tensor of that size, and ... for the result.
REFUSALS = {
    "ClAbs_updateGradInput": [("sizes do not match", (4,), (5,), ...)],
    "ClTanh_updateOutput": [("output: must not be NULL", ..., None)],
    "ClELU_updateGradInput": [("gradInput: must not be NULL", None, ..., None, (6,), 1, True)],
    "ClSoftMax_updateOutput": [("input: 1D, 2D", (1, 1, 1, 1, 2), ...)],
    "ClSoftMax_updateGradInput": [("gradOutput: expected", None, (5,), ..., (4,))],
    "ClSpatialConvolutionMM_updateOutput": [
        ("input: 3D or 4D", (4, 4), ..., (5, 18), (5,), *CONV),
        ("weight: 2D or 4D", IMAGE, ..., (5, 2, 9), (5,), *CONV),
        ("weight: .* filters", IMAGE, ..., (5, 27), (5,), *CONV),
        ("bias: expected", IMAGE, ..., (5, 18), (4,), *CONV),
        ("too small", (2, 2, 2), ..., (5, 18), (5,), None, None, 3, 3, 2, 2, 0, 0),
        ("dW, dH", IMAGE, ..., (5, 18), (5,), None, None, 3, 3, 0, 1, 0, 0),
    ],
    "ClSpatialConvolutionMM_updateGradInput": [
        ("gradOutput: expected", IMAGE, (5, 3, 3), ..., (5, 18), None, *CONV)
    ],
    "ClSpatialConvolutionMM_accGradParameters": [
        ("gradBias: expected", (3, 1, 1), (2, 1, 1), ..., (3,), None, None, 1, 1, 1, 1, 0, 0, 1)
    ],
    "ClSpatialMaxPooling_updateOutput": [
        ("padW, padH", IMAGE, ..., (1,), 3, 3, 1, 1, 2, 0, False),
        ("kW, kH", IMAGE, ..., (1,), 0, 3, 1, 1, 0, 0, False),
    ],
    "ClSpatialMaxPooling_updateGradInput": [
        ("indices: expected", IMAGE, (2, 2, 2), ..., (1,), *WINDOW, False)
    ],
    "ClSpatialAveragePooling_updateOutput": [("too small", (2, 2, 2), ..., *WINDOW, False, True)],
    "ClSpatialAveragePooling_updateGradInput": [
        ("gradOutput: expected", IMAGE, (2, 5, 5), ..., *WINDOW, False, True)
    ],
    "ClSpatialUpSamplingNearest_updateOutput": [("scale_factor", IMAGE, ..., 0)],
    "ClSpatialUpSamplingNearest_updateGradInput": [("gradOutput: exp", IMAGE, (2, 8, 9), ..., 2)],
    "CudaSpatialCrossMapLRN_updateOutput": [
        ("input: 3D or 4D", (4, 4), ..., (1,), 3, 1, 1, 1),
        ("size", IMAGE, ..., (1,), 0, 1, 1, 1),
    ],
    "CudaSpatialCrossMapLRN_updateGradInput": [
        ("scale: expected", IMAGE, IMAGE, ..., (1,), IMAGE, 3, 1, 1, 1)
    ],
}


@pytest.mark.parametrize("function", REFUSALS)
def test_refusals(torch, function):
    kind = "Cl" if function.startswith("Cl") else "Cuda"
    check_refusals(torch, f"THNN_{function}", REFUSALS[function], kind)


@pytest.mark.skipif(len(libraries.devices()) < 2, reason="there is one device")
def test_tensors_must_be_on_the_device_of_the_state():
    here, there = map(torch7.on, libraries.devices()[:2])
    near, far = here.tensor([1.0], "Cl"), there.tensor([1.0, 2.0], "Cl")
    with refused("input: is on", near, far):
        here.THNN_ClAbs_updateOutput(far, near)
    with refused("output: is on", near, far):
        here.THNN_ClAbs_updateOutput(near, far)


# ---- The layers that clnn and cunn's LRN did not have, in both libraries


@pytest.fixture(params=["Cl", "Cuda"])
def kind(request):
    return request.param


@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize(("threshold", "val"), [(0, 0), (0.25, 0), (0.25, -np.inf)])
def test_threshold(torch, random, kind, threshold, val, inplace):
    x, dy = random(3, 7), random(3, 7)
    x[0, 0] = threshold
    input, output, dx = torch.strided(x, kind), torch.empty(kind), torch.empty(kind)
    options = threshold, val, inplace
    torch.call(f"THNN_{kind}Threshold_updateOutput", input, output, *options)
    torch.call(f"THNN_{kind}Threshold_updateGradInput", input, torch.tensor(dy, kind), dx, *options)
    assert np.array_equal(output.numpy(), np.where(x > threshold, x, val))
    assert_close(dx, np.where(x > threshold, dy, 0), 0)
    assert (output.struct.storage == input.struct.storage) == inplace


def test_more_activations(torch, random, kind):
    x, dy = random(3, 7), random(3, 7)
    input, gradient = torch.strided(x, kind), torch.tensor(dy, kind)
    y, dx = torch.empty(kind), torch.empty(kind)
    sigmoid, softmax = 1 / (1 + np.exp(-x)), np.exp(x) / np.exp(x).sum(1, keepdims=True)
    slopes = np.where(x > 0, 1, 0.1)
    for name, options, last, wanted, wanted_dx in [
        ("Sigmoid", [], [y], sigmoid, dy * sigmoid * (1 - sigmoid)),
        ("LeakyReLU", [0.1, False], [0.1, False], x * slopes, dy * slopes),
        ("LogSoftMax", [], [y], np.log(softmax), dy - softmax * dy.sum(1, keepdims=True)),
    ]:
        torch.call(f"THNN_{kind}{name}_updateOutput", input, y, *options)
        torch.call(f"THNN_{kind}{name}_updateGradInput", input, gradient, dx, *last)
        assert_close(y, wanted)
        assert_close(dx, wanted_dx)


@pytest.mark.parametrize("train", [False, True])
def test_batch_normalization(torch, random, kind, train):
    x, dy, w, b = random(6, 3), random(6, 3), random(3), random(3)
    old_mean, old_variance = random(3), random(3) + 2
    mean, variance = (x.mean(0), x.var(0)) if train else (old_mean, old_variance)
    spread = np.sqrt(variance + 0.1)
    normal = (x - mean) / spread
    input, weight, bias, dw, db = (torch.strided(each, kind) for each in (x, w, b, w, b))
    state = [torch.strided(old_mean, kind), torch.strided(old_variance, kind)]
    state += [torch.empty(kind), torch.empty(kind)]
    y, dx, name = torch.empty(kind), torch.empty(kind), f"THNN_{kind}BatchNormalization"
    torch.call(f"{name}_updateOutput", input, y, weight, bias, *state, train, 0.25, 0.1)
    gradient = torch.tensor(dy, kind)
    torch.call(f"{name}_backward", input, gradient, dx, dw, db, weight, *state, train, 0.5, 0.1)
    assert_close(y, normal * w + b)
    assert_close(state[1], old_variance + 0.25 * train * (x.var(0, ddof=1) - old_variance))
    assert_close(dx, (dy - train * (dy.mean(0) + normal * (dy * normal).mean(0))) * w / spread)
    assert_close(dw, w + 0.5 * (dy * normal).sum(0))
    assert_close(db, b + 0.5 * dy.sum(0))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("average", [False, True])
def test_criteria(torch, random, kind, average, weighted):
    x, target, classes = random(4, 3), random(4, 3), np.int64([1, 3, -100, 3])
    w = random(3) + 2 if weighted else np.ones(3, np.float32)
    input, weights = torch.strided(x, kind), torch.strided(w, kind) if weighted else None
    loss, total, dx = (torch.empty(kind) for _ in range(3))

    shares = (classes[:, None] == [1, 2, 3]) * w
    wanted_dx, name = -shares / (shares.sum() if average else 1), f"THNN_{kind}ClassNLLCriterion"
    for function, result in (("updateOutput", loss), ("updateGradInput", dx)):
        torch.call(f"{name}_{function}", input, classes, result, average, weights, total, -100)
    assert_close(loss, [(wanted_dx * x).sum()])
    assert_close(total, [shares.sum()])
    assert_close(dx, wanted_dx)
    with refused("target: -100 is not a class from 1 to 3", loss, total):
        torch.call(f"{name}_updateOutput", input, classes, loss, average, weights, total, 2)

    count, targets = x.size if average else 1, torch.tensor(target, kind)
    torch.call(f"THNN_{kind}MSECriterion_updateOutput", input, targets, loss, average)
    torch.call(f"THNN_{kind}MSECriterion_updateGradInput", input, targets, dx, average)
    assert_close(loss, [((x - target) ** 2).sum() / count])
    assert_close(dx, 2 * (x - target) / count)
