"""The module that stands for each Torch7 class."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from lamina.torch import nn as lamina_nn
from lamina.torch._t7 import modules
from lamina.torch._t7.encodings import FormatError
from lamina.torch._t7.fields import Fields, Weights
from lamina.torch._t7.objects import Instance, describe

# Both count a shared layer each time that it is used, as a forward pass would.
MAX_LAYERS = 10_000
MAX_CONTAINER_NESTING = 64

Pair = tuple[int, int]
Maker = Callable[[Fields], nn.Module]


def _with_weights(layer: Any, weight: nn.Parameter | None, bias: nn.Parameter | None) -> Any:
    """Layers are made on the meta device, which neither allocates nor draws random numbers."""
    if weight is not None and bias is not None and weight.dtype != bias.dtype:
        raise FormatError(f"bias: expected {weight.dtype}, like the weight, found {bias.dtype}")
    layer.weight, layer.bias = weight, bias
    return layer


def _window(f: Fields) -> tuple[Pair, Pair, Pair]:
    """Kernel size, stride and padding."""
    return f.pair("k"), f.pair("d"), f.pair("pad", f.integer("padding", 0, least=0), least=0)


def _convolution(f: Fields) -> nn.Module:
    inputs, outputs = f.integer("nInputPlane"), f.integer("nOutputPlane")
    kernel, stride, padding = _window(f)
    weight = f.parameter("weight", (outputs, inputs, *kernel))
    layer = lamina_nn.Conv2d(inputs, outputs, kernel, stride, padding, device="meta")
    return _with_weights(layer, weight, f.optional_parameter("bias", (outputs,)))


def _local_convolution(f: Fields) -> nn.Module:
    inputs, outputs, size = f.integer("nInputPlane"), f.integer("nOutputPlane"), f.pair("o")
    kernel, stride, padding = _window(f)
    weight = f.parameter("weight", (*size, outputs, inputs, *kernel))
    axes = zip(f.pair("i"), kernel, stride, padding, strict=True)
    if size != (expected := tuple((i + 2 * p - k) // d + 1 for i, k, d, p in axes)):
        raise FormatError(f"oH and oW: expected {expected}, found {size}")
    layer = lamina_nn.LocallyConnected2d(
        inputs, outputs, f.pair("i"), kernel, stride, padding, device="meta"
    )
    return _with_weights(layer, weight, f.optional_parameter("bias", (outputs, *size)))


def _linear(f: Fields) -> nn.Module:
    outputs, inputs = f.shape("weight", 2)
    weight = f.parameter("weight", (outputs, inputs))
    bias = f.optional_parameter("bias", (outputs,))
    return _with_weights(nn.Linear(inputs, outputs, device="meta"), weight, bias)


def _average_pooling(f: Fields) -> nn.Module:
    kernel, stride, padding = _window(f)
    include_padding = f.flag("count_include_pad") or "ceil_mode" not in f
    layer = modules.AvgPool2d(kernel, stride, padding, f.flag("ceil_mode"), include_padding)
    if not f.flag("divide"):
        layer.factor = kernel[0] * kernel[1]
    return layer


def _batch_normalization(f: Fields) -> nn.Module:
    shape, eps = f.shape("running_mean", 1), f.number("eps")
    mean = f.parameter("running_mean", shape).detach()
    if "running_var" in f or "running_std" not in f:
        variance = f.parameter("running_var", shape).detach()
    else:
        f.weights.reserve(mean.nbytes)
        variance = (f.parameter("running_std", shape).detach().double() ** -2 - eps).to(mean.dtype)
    affine = "weight" in f
    layer = modules.BatchNorm2d(shape[0], eps, f.number("momentum", 0.1), affine, device="meta")
    layer.running_mean, layer.running_var = mean, variance
    layer.num_batches_tracked = torch.tensor(0)
    if affine:
        _with_weights(layer, f.parameter("weight", shape), f.parameter("bias", shape))
    return layer


def _threshold(f: Fields) -> nn.Module:
    threshold, value = f.number("threshold", 0), f.number("val", 0)
    return lamina_nn.ReLU() if threshold == value == 0 else nn.Threshold(threshold, value)


def _view(f: Fields) -> nn.Module:
    rank = f.integer("numInputDims", least=0) if "numInputDims" in f else None
    return modules.View(f.sizes("size"), rank)


def _ccn2_window(f: Fields) -> tuple[int, int, int]:
    return f.integer("kH"), f.integer("dH", 1), f.integer("padding", 0, least=0)


def _ccn2_convolution(f: Fields) -> nn.Module:
    inputs, outputs = f.integer("nInputPlane"), f.integer("nOutputPlane")
    groups = f.integer("groups", 1)
    if inputs % groups or outputs % groups:
        raise FormatError(f"groups: {groups} does not divide {inputs} and {outputs} planes")
    kernel, stride, padding = _ccn2_window(f)
    weight = f.parameter("weight", (inputs // groups, kernel, kernel, outputs), (3, 0, 1, 2))
    layer = modules.CeilConv2d(inputs, outputs, kernel, stride, padding, 1, groups, device="meta")
    return _with_weights(layer, weight, f.parameter("bias", (outputs,)))


def _ccn2_local_convolution(f: Fields) -> nn.Module:
    inputs, outputs, side = f.integer("nInputPlane"), f.integer("nOutputPlane"), f.integer("oH")
    kernel, stride, padding = _ccn2_window(f)
    stored = (side, side, inputs, kernel, kernel, outputs)
    weight = f.parameter("weight", stored, (0, 1, 5, 2, 3, 4))
    # cuda-convnet2 stores a bias for each output, but uses only the first ones, one for each plane.
    biases = f.parameter("bias", f.shape("bias", 1)).detach()
    if len(biases) < outputs:
        raise FormatError(f"bias: expected at least {outputs} elements, found {len(biases)}")
    f.weights.reserve(outputs * side * side * biases.itemsize)
    bias = nn.Parameter(biases[:outputs, None, None].repeat(1, side, side))
    reach = (side - 1) * stride + kernel - 2 * padding
    layer = modules.CeilLocallyConnected2d(
        inputs, outputs, reach, kernel, stride, padding, device="meta"
    )
    return _with_weights(layer, weight, bias)


def _ccn2_pool_window(f: Fields) -> tuple[Pair, Pair, Pair]:
    kernel = f.integer("kW")
    stride = f.integer("dW", kernel)
    return (kernel, kernel), (stride, stride), (0, 0)


def _ccn2_response_norm(f: Fields) -> nn.Module:
    size = f.integer("size")
    alpha = f.number("addScale") * size**2
    return lamina_nn.ResponseNorm(size, alpha, f.number("powScale"), f.number("minDiv", 1))


def _ccn2_cross_response_norm(f: Fields) -> nn.Module:
    size = f.integer("size")
    kind = modules.BlockedResponseNorm if f.flag("blocked") else lamina_nn.LocalResponseNorm
    return kind(size, f.number("addScale") * size, f.number("powScale"), f.number("minDiv", 1))


def _ccn2_resize(f: Fields) -> nn.Module:
    step = f.number("scale", 1)
    if not step > 0:
        raise FormatError(f"scale: expected a positive number, found {step}")
    return modules.CenteredResize(step, f.integer("tgtsize") if "tgtsize" in f else None)


_NN: dict[str, Maker] = {
    "Abs": lambda f: modules.Abs(),
    "Dropout": lambda f: modules.Dropout(
        f.number("p"), f.flag("v2"), f.flag("stochastic_inference")
    ),
    "ELU": lambda f: lamina_nn.ELU(f.number("alpha")),
    "Identity": lambda f: nn.Identity(),
    "Linear": _linear,
    "LogSoftMax": lambda f: modules.SoftMax(log=True),
    "ReLU": _threshold,
    "Reshape": lambda f: modules.Reshape(
        f.sizes("size"), f.flag("batchMode") if "batchMode" in f else None
    ),
    "SoftMax": lambda f: modules.SoftMax(log=False),
    "SpatialAveragePooling": _average_pooling,
    "SpatialBatchNormalization": _batch_normalization,
    "SpatialConvolution": _convolution,
    "SpatialConvolutionLocal": _local_convolution,
    "SpatialConvolutionMM": _convolution,
    "SpatialCrossMapLRN": lambda f: modules.CrossMapLRN(
        f.integer("size"), f.number("alpha"), f.number("beta"), f.number("k")
    ),
    "SpatialMaxPooling": lambda f: modules.MaxPool2d(*_window(f), ceil_mode=f.flag("ceil_mode")),
    "SpatialUpSamplingNearest": lambda f: modules.UpSampling(None, f.integer("scale_factor")),
    "Tanh": lambda f: lamina_nn.Tanh(),
    "Threshold": _threshold,
    "Transpose": lambda f: modules.Transpose(
        [(first - 1, second - 1) for first, second in f.integer_pairs("permutations")]
    ),
    "View": _view,
}

_CCN2: dict[str, Maker] = {
    "SpatialAvgPooling": lambda f: modules.Ccn2AvgPool2d(*_ccn2_pool_window(f), True, False),
    "SpatialContrastNormalization": lambda f: lamina_nn.ContrastNorm(
        f.integer("sizeX"), f.number("scale"), f.number("pow")
    ),
    "SpatialConvolution": _ccn2_convolution,
    "SpatialConvolutionLocal": _ccn2_local_convolution,
    "SpatialCrossMaxPooling": lambda f: modules.CeilChannelMaxPool(
        f.integer("kD"), f.integer("dD", f.integer("kD"))
    ),
    "SpatialCrossResponseNormalization": _ccn2_cross_response_norm,
    "SpatialMaxPooling": lambda f: modules.Ccn2MaxPool2d(*_ccn2_pool_window(f), ceil_mode=True),
    "SpatialResizeBilinear": _ccn2_resize,
    "SpatialResponseNormalization": _ccn2_response_norm,
}

_CONTAINERS = ("nn.Sequential", "nn.GPU")


def build(root: Any, file_bytes: int) -> nn.Module:
    if not isinstance(root, Instance):
        raise FormatError(f"the file holds {describe(root)}, not a network")
    return _Builder(file_bytes).module(root, "model", ())


class _Builder:
    def __init__(self, file_bytes: int) -> None:
        self.weights = Weights(file_bytes)
        self.layers: dict[Instance, nn.Module] = {}
        self.count = 0

    def module(self, stored: Any, place: str, containers: tuple[Instance, ...]) -> nn.Module:
        self.count += 1
        if self.count > MAX_LAYERS:
            raise FormatError(f"there are more than {MAX_LAYERS} layers, which is the limit")
        if not isinstance(stored, Instance):
            raise FormatError(f"{place}: expected a layer, found {describe(stored)}")
        if stored.class_name in _CONTAINERS:
            return self._sequential(stored, place, containers)
        if stored not in self.layers:
            self.layers[stored] = self._layer(stored, place)
        return self.layers[stored]

    def _sequential(self, stored: Instance, place: str, outer: tuple[Instance, ...]) -> nn.Module:
        if stored in outer:
            raise FormatError(f"{place}: a container contains itself")
        if len(outer) == MAX_CONTAINER_NESTING:
            raise FormatError(f"containers nest more than {len(outer)} deep, which is the limit")
        try:
            children = enumerate(Fields(stored.fields, self.weights).array("modules"))
        except FormatError as error:
            raise FormatError(f"{place}, {stored.class_name}: {error}") from None
        inner = (*outer, stored)
        return nn.Sequential(*[self.module(child, f"{place}[{i}]", inner) for i, child in children])

    def _layer(self, stored: Instance, place: str) -> nn.Module:
        package, _, name = stored.class_name.partition(".")
        make = {"nn": _NN, "ccn2": _CCN2}.get(package, {}).get(name)
        if make is None:
            raise FormatError(f"{place}: unknown layer {stored.class_name}")
        try:
            layer = make(Fields(stored.fields, self.weights))
        except (FormatError, ValueError) as error:
            raise FormatError(f"{place}, {stored.class_name}: {error}") from None
        return modules.BatchLast(layer) if package == "ccn2" else layer
