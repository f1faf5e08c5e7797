"""The modules that load_t7 makes compute what Torch7's did."""

import copy
import itertools
import json
import math
import os
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from lamina.torch import load_t7, read_t7
from lamina.torch._t7 import builder, objects
from t7_writer import Instance, dumps, graph, sequential, sizes

GOLDEN = Path(__file__).parents[1] / "golden"


@pytest.fixture
def load(tmp_path):
    def load(model):
        (tmp_path / "model.t7").write_bytes(dumps(model))
        return load_t7(tmp_path / "model.t7")

    return load


def array(stored, dtype="f4"):
    return np.array([float(value) for value in stored["data"]], dtype).reshape(stored["shape"])


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


@pytest.mark.parametrize("gpu_classes", [False, True])
@pytest.mark.parametrize("name", ["classifier", "local"])
def test_models_that_torch7_saved(name, gpu_classes, device, tmp_path):
    expected = json.loads((GOLDEN / "t7" / f"{name}.json").read_text())
    data = (GOLDEN / "t7" / f"{name}.t7").read_bytes()
    if gpu_classes:
        data = data.replace(b"\x11\0\0\0torch.FloatTensor", b"\x10\0\0\0torch.CudaTensor")
        data = data.replace(b"\x12\0\0\0torch.FloatStorage", b"\x11\0\0\0torch.CudaStorage")
    (tmp_path / "model.t7").write_bytes(data)
    model = load_t7(str(tmp_path / "model.t7"))
    assert not any(module.training for module in model.modules())

    input, output = (torch.tensor(array(expected[key])).to(device) for key in ("input", "output"))
    for each in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_close(each.to(device)(input), output, atol=2e-6, rtol=0)
    for layer, stored in zip(model, expected["layers"], strict=True):
        input = layer(input)
        assert list(input.shape) == stored["output_shape"]
    input.sum().backward()
    assert all(parameter.grad is not None for parameter in model.parameters())


def test_the_outputs_of_torch7s_own_layers(load):
    """Among them: NaN in max pooling, empty windows, even LRN sizes and images without a batch."""
    cases = [json.loads(line) for line in (GOLDEN / "torch7.jsonl").read_text().splitlines()]
    assert len(cases) == 100
    for case in cases:
        inputs = {name: array(stored) for name, stored in case["inputs"].items()}
        layer = load(Instance(f"nn.{case['module']}", divide=True, **case["params"], **inputs))
        input = torch.tensor(inputs["input"])
        output, expected = layer(input), torch.tensor(array(case["outputs"]["output"]))
        assert_close(output, expected, atol=1e-5, rtol=1e-5, equal_nan=True, msg=case["id"])
        assert_close(input, torch.tensor(inputs["input"]), equal_nan=True)


def leaves(value):
    if isinstance(value, torch.Tensor):
        return [value]
    entries = value.values() if isinstance(value, dict) else value
    return [leaf for entry in entries for leaf in leaves(entry)]


def moved(value, device):
    if isinstance(value, dict):
        return {key: moved(entry, device) for key, entry in value.items()}
    if isinstance(value, list):
        return [moved(entry, device) for entry in value]
    return value.to(device, copy=True).requires_grad_(value.is_floating_point())


def check_cases(path, device):
    """Of a file that layers.lua wrote. It is parsed once, where load_t7 would for each case."""
    data, failures = path.read_bytes(), []
    for stored, case in zip(objects.as_list(objects.read(data)), read_t7(path), strict=True):
        try:
            layer = builder.build(stored["layer"], len(data), {}).eval()
            layer = pickle.loads(pickle.dumps(layer)).to(device)
            input = moved(case["input"], device)
            output = layer(input)
            # Torch7 works out the weights of linear interpolation in float, whatever the type.
            error = 1e-6 if "UpSampling" in case["layer"].class_name else 1e-9
            assert_close(output, case["output"], rtol=error, atol=error, check_device=False)
            assert_close(input, case["input"], rtol=0, atol=0, check_device=False)
            total = sum(leaf.sum() for leaf in leaves(output))
            if total.requires_grad:
                total.backward()
            assert all(parameter.grad is not None for parameter in layer.parameters())
        except Exception as failure:
            failures.append(f"{case['layer'].class_name}: {failure!r}")
    assert not failures, "\n".join(failures)


def test_every_layer_of_nn_gives_torch7s_output(device):
    check_cases(GOLDEN / "t7/layers.t7", device)


@pytest.mark.skipif("LAMINA_TORCH7" not in os.environ, reason="LAMINA_TORCH7 names no Torch7")
@pytest.mark.parametrize("seed", range(2, 12))
def test_other_configurations_against_a_real_torch7(seed, tmp_path):
    prefix, path = os.environ["LAMINA_TORCH7"], tmp_path / "layers.t7"
    paths = dict(
        LUA_PATH=f"{prefix}/share/lua/5.1/?.lua;{prefix}/share/lua/5.1/?/init.lua",
        LUA_CPATH=f"{prefix}/lib/lua/5.1/?.so",
    )
    command = ["luajit", GOLDEN / "t7/layers.lua", path, str(seed)]
    subprocess.run(command, env=os.environ | paths, check=True)
    check_cases(path, "cpu")


X = torch.arange(24.0, dtype=torch.float64).view(1, 2, 3, 4) - 9
WINDOW = dict(kW=2, kH=3, dW=2, dH=1)
MEAN, SCALE = np.float64([1, -2]), np.float64([0.5, 4])
CONV = dict(nInputPlane=2, nOutputPlane=3, weight=normal(3, 2, 3, 2), **WINDOW)
STANDARD = (X - torch.tensor(MEAN).view(2, 1, 1)) * torch.tensor(SCALE).view(2, 1, 1)
NN_CASES = [
    (
        Instance("nn.SpatialConvolution", padding=1, **CONV),
        torch.conv2d(X, torch.tensor(CONV["weight"]), None, (1, 2), 1),
    ),
    (
        Instance(
            "nn.SpatialConvolutionMM",
            nInputPlane=2,
            nOutputPlane=1,
            kH=3,
            kW=2,
            weight=normal(1, 12),
        ),
        torch.conv2d(X, torch.tensor(normal(1, 12)).view(1, 2, 3, 2)),
    ),
    (Instance("nn.Mean", dimension=2), X.mean(1)),
    (
        Instance(
            "nn.SpatialSubSampling", nInputPlane=2, weight=normal(2, 3, 2), bias=MEAN, **WINDOW
        ),
        torch.conv2d(
            X, torch.tensor(normal(2, 3, 2))[:, None], torch.tensor(MEAN), (1, 2), groups=2
        ),
    ),
    (graph([(Instance("nn.Abs"), [0]), (Instance("nn.CSubTable"), [1, 0])]), X.abs() - X),
    (Instance("nn.SpatialMaxPooling", **WINDOW), X[:, :, 2:, 1::2]),
    (Instance("nn.SpatialAveragePooling", **WINDOW), X.view(1, 2, 3, 2, 2).sum((2, 4))[:, :, None]),
    (
        Instance("nn.SpatialBatchNormalization", running_mean=MEAN, running_std=SCALE, eps=0.01),
        STANDARD,
    ),
    (Instance("nn.Threshold", threshold=2, val=-7), X.where(X > 2, -7)),
    (Instance("nn.Dropout", p=0.25, v2=True), X),
    (Instance("nn.Dropout", p=0.25), X * 0.75),
    (Instance("nn.Dropout", p=1, v2=True, stochastic_inference=True), X * 0),
    (Instance("nn.View", size=sizes(24)), X.view(24)),
    (Instance("nn.View", size=sizes(6)), X.view(4, 6)),
    (Instance("nn.View", size=sizes(-1, 3)), X.view(8, 3)),
    (Instance("nn.View", size=sizes(-1), numInputDims=3), X.view(1, 24)),
    (Instance("nn.View", size=sizes(2, 3), numInputDims=2), X.view(4, 2, 3)),
    (Instance("nn.Reshape", size=sizes(4, 6)), X.view(1, 4, 6)),
    (Instance("nn.Reshape", size=sizes(4, 6), batchMode=False), X.view(4, 6)),
    (Instance("nn.Transpose", permutations=[[1, 4], [1, 3], [1, 2]]), X.permute(1, 2, 3, 0)),
    (Instance("nn.LogSoftMax"), X.log_softmax(1)),
    (Instance("nn.GPU", before=[["torch.CudaTensor", 1]], modules=[Instance("nn.Identity")]), X),
    (sequential(sequential(), *[Instance("nn.Tanh")] * 2), X.tanh().tanh()),
]


@pytest.mark.parametrize(("stored", "expected"), NN_CASES)
def test_old_and_optional_fields(load, stored, expected):
    assert_close(load(stored)(X), expected)


def holding(name, *layers, **fields):
    return Instance(f"nn.{name}", modules=list(layers), **fields)


RELU, SPLIT = Instance("nn.ReLU", inplace=True), Instance("nn.SplitTable", dimension=1)
FIRST = Instance("nn.SelectTable", index=1)
IN_PARTS = {
    "SplitTable": sequential(SPLIT, holding("ParallelTable", RELU, RELU), Instance("nn.CAddTable")),
    "FlattenTable": sequential(
        Instance("nngraph.JustTable"), Instance("nn.FlattenTable"), FIRST, RELU
    ),
    "Parallel": holding("Parallel", RELU, RELU, inputDimension=1, outputDimension=1),
    "MapTable": sequential(Instance("nngraph.JustTable"), holding("MapTable", RELU), FIRST),
}


@pytest.mark.parametrize("name", IN_PARTS)
def test_a_write_to_a_part_is_refused_only_if_another_layer_would_see_it(load, name):
    x, tanh = torch.tensor([[-1.0, 2.0], [3.0, -4.0]]), Instance("nn.Tanh")
    before, changed = load(holding("ConcatTable", tanh, IN_PARTS[name]))(x)
    assert_close((before, changed.sum()), (x.tanh(), x.relu().sum()))
    with pytest.raises(ValueError, match=f"nn.{name} shares parts"):
        load(holding("ConcatTable", IN_PARTS[name], tanh))


def test_slices_of_what_is_overwritten_later_are_refused(load):
    with pytest.raises(ValueError, match=r"nn\.SplitTable shares parts"):
        load(holding("ConcatTable", SPLIT, RELU))


def test_in_place_layers_that_hide_nothing_leave_the_containers_as_they_are(load):
    relu = Instance("nn.ReLU", inplace=True)
    body = sequential(Instance("nn.Tanh"), relu)
    block = Instance("nn.ConcatTable", modules=[body, Instance("nn.Identity")])
    model = load(sequential(relu, block, Instance("nn.CAddTable", inplace=True), relu))
    assert type(model) is torch.nn.Sequential and len(model) == 4
    assert_close(model(X), X.relu().tanh() + X.relu())


# ---- Packages that need a GPU or are not part of Torch7, against their formulas

F = torch.nn.functional
Y = torch.tensor(normal(2, 2, 4, 5))
GROUPS = dict(nInputPlane=2, nOutputPlane=4, groups=2, weight=normal(4, 1, 3, 2), **WINDOW)
CUBE = dict(kT=2, kH=2, kW=3, dT=1, dH=2, dW=1, padT=0, padH=0, padW=1)
NORM = dict(nOutput=2, eps=0.1, weight=SCALE, bias=MEAN)
TANH, DOUBLE = Instance("nn.Tanh"), Instance("nn.MulConstant", constant_scalar=2)
BOTH = Instance("nn.ConcatTable", modules=[TANH, DOUBLE])


def after_both(stored):
    return sequential(BOTH, stored)


def in_image(stored):
    """For a layer that takes no batch."""
    return sequential(Instance("nn.Select", dimension=1, index=1), stored)


def locally_normalised(image):
    centred = image - image.mean(0)
    deviations = (centred**2).sum(0).sqrt() / 2
    return centred / deviations.clamp(min=deviations.mean())


OVER_PLANES = sequential(Instance("nn.Sum", dimension=1), Instance("nn.Replicate", nfeatures=2))
OTHER_CASES = [
    (
        Instance("cudnn.SpatialConvolution", padW=1, **GROUPS),
        F.conv2d(Y, torch.tensor(GROUPS["weight"]), None, (1, 2), (0, 1), groups=2),
    ),
    (
        Instance("cudnn.SpatialAveragePooling", ceil_mode=False, padH=1, padW=1, **WINDOW),
        F.avg_pool2d(Y, (3, 2), (1, 2), 1),
    ),
    (
        Instance("cudnn.SpatialMaxPooling", ceil_mode=True, **WINDOW),
        F.max_pool2d(Y, (3, 2), (1, 2), ceil_mode=True),
    ),
    (
        Instance("cudnn.VolumetricAveragePooling", **CUBE),
        F.avg_pool3d(Y, (2, 2, 3), (1, 2, 1), (0, 0, 1)),
    ),
    (
        Instance("cudnn.SpatialCrossMapLRN", size=3, alpha=2, beta=0.5, K=3),
        F.local_response_norm(Y, 3, 2, 0.5, 3),
    ),
    (Instance("cudnn.ReLU", inplace=True), Y.relu()),
    (Instance("cudnn.ClippedReLU", ceiling=0.5), Y.clamp(0, 0.5)),
    (Instance("cudnn.SoftMax"), Y.flatten(1).softmax(1).view_as(Y)),
    (Instance("cudnn.SpatialSoftMax"), Y.softmax(1)),
    (Instance("cudnn.VolumetricLogSoftMax"), Y.log_softmax(0)),
    (
        in_image(
            Instance(
                "cudnn.TemporalConvolution",
                inputFrameSize=5,
                outputFrameSize=3,
                kW=5,
                kH=2,
                padH=1,
                weight=normal(3, 10),
            )
        ),
        F.conv2d(Y[0][:, None], torch.tensor(normal(3, 10)).view(3, 1, 2, 5), padding=(1, 0))[
            ..., 0
        ].mT,
    ),
    (Instance("nn.DataParallelTable", "V 3", before=[[1, 2]], modules=[TANH]), Y.tanh()),
    (Instance("nn.DataParallelTable", modules=[TANH, TANH]), Y.tanh()),
    (
        in_image(
            Instance(
                "nn.Inception",
                modules=[Instance("nn.DepthConcat", dimension=2, modules=[TANH, DOUBLE])],
            )
        ),
        torch.cat([Y[0].tanh(), 2 * Y[0]]),
    ),
    (
        in_image(
            Instance(
                "nn.SpatialClassifier",
                spatialOutput=True,
                classifier=Instance("nn.Linear", weight=normal(3, 2)),
            )
        ),
        torch.einsum("kc,chw->khw", torch.tensor(normal(3, 2)), Y[0]),
    ),
    (
        in_image(Instance("nn.SpatialNormalization", convo=OVER_PLANES, convostd=OVER_PLANES)),
        locally_normalised(Y[0]),
    ),
    (
        Instance("nn.SpatialPadding", pad_l=1, pad_r=-1, pad_t=2, pad_b=0, val=3),
        F.pad(Y, (0, 0, 1, -1, 2, 0), value=3),
    ),
    (
        Instance("nn.InstanceNormalization", **NORM),
        F.instance_norm(Y, weight=torch.tensor(SCALE), bias=torch.tensor(MEAN), eps=0.1),
    ),
    (Instance("nn.InstanceNormalization", disabled=True, **NORM), Y),
    (
        after_both(Instance("nn.AdaptiveInstanceNormalization", eps=0.1)),
        F.instance_norm(Y.tanh(), eps=0.1) * 2 * Y.std((2, 3), correction=0, keepdim=True)
        + 2 * Y.mean((2, 3), True),
    ),
    (Instance("nn.ShaveImage", size=1), Y[..., 1:-1, 1:-1]),
    (Instance("nn.GramMatrix", normalize=True), torch.einsum("nahw,nbhw->nab", Y, Y) / 40),
    (
        Instance("nn.SpatialCircularPadding", pad_l=1, pad_r=0, pad_t=0, pad_b=1),
        Y[..., [0, 1, 2, 3, 0], :][..., [4, 0, 1, 2, 3, 4]],
    ),
    (
        Instance("nn.NoiseFill", num_noise_channels=1, mult=0),
        torch.cat([Y[:, :1], 0 * Y[:, 1:]], 1),
    ),
    (Instance("nn.GenNoise", num_planes=3, mult=0), Y.new_zeros(2, 3, 4, 5)),
    (Instance("nn.TotalVariation", strength=1), Y),
    (Instance("w2nn.LeakyReLU", negative_scale=0.1), F.leaky_relu(Y, 0.1)),
    (Instance("w2nn.InplaceClip01"), Y.clamp(0, 1)),
    (after_both(Instance("w2nn.ScaleTable")), Y.tanh() * 2 * Y),
    (after_both(Instance("w2nn.ShakeShakeTable")), Y.tanh() + 2 * Y),
    (after_both(Instance("w2nn.AuxiliaryLossTable", i=2)), 2 * Y),
]


@pytest.mark.parametrize(("stored", "expected"), OTHER_CASES)
def test_layers_of_other_packages(load, stored, expected):
    assert_close(load(stored)(Y), expected)


def test_noise_and_reversed_gradients_in_training(load):
    ones = torch.ones(4, 50, 2, 3, requires_grad=True)
    dropped = load(Instance("nn.SpatialDropout", p=0.5)).train()(ones)
    assert set(dropped.mean((2, 3)).flatten().tolist()) == {0, 1}
    noise = load(Instance("nn.WhiteNoise", mean=2, std=0.1)).train()(ones)
    assert abs(noise.mean() - 3) < 0.02 and abs(noise.std() - 0.1) < 0.02
    assert abs(load(Instance("nn.GenNoise"))(ones).mean() - 0.5) < 0.05
    load(Instance("nn.GradientReversal", **{"lambda": 2}))(ones).sum().backward()
    assert (ones.grad == -2).all()


def test_an_image_need_not_be_in_a_batch():
    layers = load_t7(GOLDEN / "t7/local.t7")[:4]
    stored = json.loads((GOLDEN / "t7/local.json").read_text())
    batch = torch.tensor(array(stored["input"]))
    assert_close(layers(batch[0]), layers(batch)[0])


# ---- cuda-convnet2, against loops over (C, H, W, N)

MAPS = normal(6, 8, 8, 3)


def windows(size, window, stride):
    count = math.ceil((size - window) / stride) + 1
    return [slice(i * stride, i * stride + window) for i in range(count)]


def around(size, window):
    return [slice(max(i - window // 2, 0), i - window // 2 + window) for i in range(size)]


def over(maps, spans, reduce):
    rows = [[reduce(maps[:, y, x], axis=(1, 2)) for x in spans] for y in spans]
    return np.array(rows).transpose(2, 0, 1, 3)


def convolved(banks, bias, groups):
    """3 x 3 filters at stride 2, with a padding of 1; the last of 5 windows overhangs it."""
    padded = np.pad(MAPS, [(0, 0), (1, 2), (1, 2), (0, 0)]).reshape(groups, -1, 11, 11, 3)
    output = np.empty((4, 5, 5, 3))
    for (p, y), (q, x) in itertools.product(enumerate(windows(10, 3, 2)), repeat=2):
        bank = banks[(p * 5 + q) % len(banks)].reshape(-1, 3, 3, groups, 4 // groups)
        output[:, p, q] = np.einsum("crsgk,gcrsn->gkn", bank, padded[:, :, y, x]).reshape(4, 3)
    return output + bias[:4, None, None, None]


def normalised(squares, scale):
    return MAPS * (1.5 + scale * squares) ** -0.6


def across(spans):
    return np.array([(MAPS[span] ** 2).sum(0) for span in spans])


def resized(size, step):
    places = np.clip(np.arange(size) * step + (8 - size * step) / 2, 0, 8 - 1.01)
    blend = np.maximum(1 - abs(places[:, None] - np.arange(8)), 0)
    return np.einsum("py,qx,cyxn->cpqn", blend, blend, MAPS)


FILTERS = dict(nInputPlane=6, nOutputPlane=4, kH=3, dH=2, padding=1)
SCALES = dict(size=4, addScale=0.3, powScale=0.6, minDiv=1.5)
DIFFERENCES = MAPS - over(MAPS, around(8, 4), np.mean)
CCN2_CASES = [
    (
        "Convolution",
        dict(FILTERS, groups=2, weight=normal(27, 4), bias=normal(4)),
        convolved([normal(27, 4)], normal(4), 2),
    ),
    (
        "ConvolutionLocal",
        dict(FILTERS, oH=5, weight=normal(25 * 54, 4), bias=normal(100)),
        convolved(normal(25 * 54, 4).reshape(25, 54, 4), normal(100), 1),
    ),
    ("MaxPooling", dict(kW=3, dW=2), over(MAPS, windows(8, 3, 2), np.max)),
    ("AvgPooling", dict(kW=3, dW=2), over(MAPS, windows(8, 3, 2), np.mean)),
    ("CrossMaxPooling", dict(kD=3, dD=2), [MAPS[span].max(0) for span in windows(6, 3, 2)]),
    ("ResponseNormalization", SCALES, normalised(over(MAPS**2, around(8, 4), np.sum), 0.3)),
    ("CrossResponseNormalization", SCALES, normalised(across(around(6, 4)), 0.3)),
    (
        "CrossResponseNormalization",
        dict(SCALES, blocked=True),
        normalised(across([slice(0, 4)] * 4 + [slice(4, 6)] * 2), 0.3),
    ),
    (
        "ContrastNormalization",
        dict(sizeX=4, scale=2, pow=0.6),
        MAPS * (1 + 2 / 16 * over(DIFFERENCES**2, around(8, 4), np.sum)) ** -0.6,
    ),
    ("ResizeBilinear", dict(scale=0.7, tgtsize=13), resized(13, 0.7)),
    ("ResizeBilinear", dict(scale=1), resized(8, 1)),
]


@pytest.mark.parametrize(("name", "fields", "expected"), CCN2_CASES)
def test_ccn2_layers(load, name, fields, expected, device):
    layer = load(Instance(f"ccn2.Spatial{name}", **fields)).to(device)
    assert_close(layer(torch.tensor(MAPS, device=device)).cpu(), torch.tensor(np.array(expected)))


@pytest.mark.parametrize(("name", "empty"), [("MaxPooling", -2e38), ("AvgPooling", 0)])
def test_a_ccn2_window_past_the_map(load, name, empty):
    layer = load(Instance(f"ccn2.Spatial{name}", kW=1, dW=2))
    assert_close(layer(torch.ones(1, 2, 2, 1)).flatten(), torch.tensor([1.0, empty, empty, empty]))


def one_of_each():
    """Small layers for the fuzzer."""
    local = dict(CONV, iH=3, iW=2, oH=1, oW=1, bias=normal(3, 1, 1))
    ccn2 = [Instance(f"ccn2.Spatial{name}", **fields) for name, fields, _ in CCN2_CASES]
    ccn2[1].fields.update(oH=1, kH=1, padding=0, weight=normal(6, 4), bias=normal(4))
    return [
        *(stored for stored, _ in NN_CASES + OTHER_CASES),
        Instance("nn.SpatialConvolutionLocal", **local),
        *ccn2,
    ]
