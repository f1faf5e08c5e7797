"""The tables of the classes from cudnn, ccn2 and the repositories of well-known models."""

import math
from typing import Any

from torch import nn

from lamina.torch import nn as lamina_nn
from lamina.torch._t7 import layers, modules, windows
from lamina.torch._t7.encodings import FormatError
from lamina.torch._t7.fields import Fields, Maker
from lamina.torch._t7.formulas import Layer
from lamina.torch._t7.windows import VOLUME


def _groups(f: Fields) -> int:
    return f.integer("groups", 1)


# ---- cudnn


def _cudnn_average(kind: Any, f: Fields, window: tuple[Any, Any, Any]) -> nn.Module:
    """It always divides by the whole window, and has no field that says so."""
    return kind(*window, f.flag("ceil_mode"), divisor_override=math.prod(window[0]))


_CUDNN: dict[str, Maker] = {
    "ClippedReLU": lambda f: layers.clamp(0, f.number("ceiling")),
    "LogSoftMax": lambda f: Layer("softmax_of_planes", log=True, over_all=True),
    "ReLU": lambda f: lamina_nn.ReLU(),
    "SoftMax": lambda f: Layer("softmax_of_planes", log=False, over_all=True),
    "SpatialAveragePooling": lambda f: _cudnn_average(
        modules.AvgPool2d, f, windows.average_window(f)
    ),
    "SpatialConvolution": lambda f: windows.convolution(f, groups=_groups(f)),
    "SpatialCrossMapLRN": lambda f: modules.CrossMapLRN(
        f.integer("size"), f.number("alpha"), f.number("beta"), f.number("K" if "K" in f else "k")
    ),
    "SpatialDilatedConvolution": lambda f: windows.convolution(f, groups=_groups(f), dilated=True),
    "SpatialFullConvolution": lambda f: windows.full_convolution(f, groups=_groups(f)),
    "SpatialLogSoftMax": lambda f: modules.SoftMax(log=True),
    "SpatialSoftMax": lambda f: modules.SoftMax(log=False),
    "TemporalConvolution": lambda f: windows.temporal_convolution(
        f, "H", f.integer("padH", 0, least=0)
    ),
    "VolumetricAveragePooling": lambda f: _cudnn_average(
        lamina_nn.AvgPool3d, f, windows.window(f, VOLUME)
    ),
    "VolumetricLogSoftMax": lambda f: Layer("softmax_of_planes", log=True, over_all=False, rank=4),
    "VolumetricSoftMax": lambda f: Layer("softmax_of_planes", log=False, over_all=False, rank=4),
}
_CUDNN |= {
    name: layers.MAKERS[f"nn.{name}"]
    for name in (
        "BatchNormalization",
        "Sigmoid",
        "SpatialBatchNormalization",
        "SpatialMaxPooling",
        "Tanh",
        "VolumetricBatchNormalization",
        "VolumetricConvolution",
        "VolumetricFullConvolution",
        "VolumetricMaxPooling",
    )
}

# ---- ccn2


def _ccn2_window(f: Fields) -> tuple[int, int, int]:
    return f.integer("kH"), f.integer("dH", 1), f.integer("padding", 0, least=0)


def _ccn2_convolution(f: Fields) -> nn.Module:
    groups = _groups(f)
    inputs, outputs = windows.planes(f, groups)
    kernel, stride, padding = _ccn2_window(f)
    weight = f.parameter("weight", (inputs // groups, kernel, kernel, outputs), (3, 0, 1, 2))
    layer = modules.CeilConv2d(inputs, outputs, kernel, stride, padding, 1, groups, device="meta")
    return windows.with_weights(layer, weight, f.parameter("bias", (outputs,)))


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
    return windows.with_weights(layer, weight, bias)


def _ccn2_pool_window(f: Fields) -> tuple[Any, Any, Any]:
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
    size = f.integer("tgtsize") if "tgtsize" in f else None
    return modules.CenteredResize(layers.positive(f, "scale", 1), size)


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


def _batch_last(make: Maker) -> Maker:
    return lambda f: modules.BatchLast(make(f))


# ---- The others


def _instance_normalization(f: Fields) -> nn.Module:
    if f.flag("disabled"):
        return nn.Identity()
    shape = (f.integer("nOutput"),)
    weight, bias = f.optional_parameter("weight", shape), f.optional_parameter("bias", shape)
    return Layer("instance_norm", weight=weight, bias=bias, eps=f.number("eps"))


def _adaptive_instance_normalization(f: Fields) -> nn.Module:
    if f.flag("disabled"):
        return Layer("entry", index=0)
    return Layer("adaptive_instance_norm", eps=f.number("eps"))


_OTHERS: dict[str, Maker] = {
    # cunn and fbcunn keep a copy of the network for each GPU.
    "nn.DataParallel": layers.wrapper,
    "nn.DataParallelTable": layers.wrapper,
    # dpnn, which OpenFace uses
    "nn.Inception": lambda f: Layer("batched", layer=f.first_child(), rank=3),
    "nn.Serial": layers.wrapper,
    # nnx, which Torch's demos use
    "nn.SpatialClassifier": lambda f: Layer(
        "at_each_pixel", layer=f.child("classifier"), as_image=f.flag("spatialOutput")
    ),
    "nn.SpatialNormalization": lambda f: Layer(
        "contrast_norm",
        mean=f.child("convo"),
        variance=f.child("convostd"),
        floor=f.number("fixedThres") if "fixedThres" in f else None,
    ),
    "nn.SpatialPadding": lambda f: Layer(
        "pad_axes",
        sides=layers.sides(f),
        axes=(f.position("y_dim", 2), f.position("x_dim", 3)),
        value=f.number("val", 0),
    ),
    # fast-neural-style, AdaIN and texture_nets. Their loss layers pass the input on.
    "nn.AdaptiveInstanceNormalization": _adaptive_instance_normalization,
    "nn.GenNoise": lambda f: Layer(
        "noise_planes", planes=f.optional("num_planes"), factor=f.number("mult", 1)
    ),
    "nn.GramMatrix": lambda f: Layer("gram_matrix", normalize=f.flag("normalize")),
    "nn.InstanceNormalization": _instance_normalization,
    "nn.NoiseFill": lambda f: Layer(
        "fill_with_noise",
        planes=f.integer("num_noise_channels", least=0),
        factor=f.number("mult", 1),
    ),
    "nn.ShaveImage": lambda f: nn.ZeroPad2d(-f.integer("size", least=0)),
    "nn.SpatialCircularPadding": lambda f: nn.CircularPad2d(layers.sides(f)),
    **dict.fromkeys(
        [
            "nn.ContentLoss",
            "nn.ContentLossModule",
            "nn.DeepDreamLoss",
            "nn.DummyGradOutput",
            "nn.StyleINLossModule",
            "nn.StyleLoss",
            "nn.TVLoss",
            "nn.TVLossModule",
            "nn.TextureLoss",
            "nn.TotalVariation",
        ],
        layers.identity,
    ),
    # waifu2x
    "w2nn.AuxiliaryLossTable": lambda f: Layer(
        "auxiliary_outputs", index=f.position("i"), training=True
    ),
    "w2nn.EdgeFilter": windows.convolution,
    "w2nn.GradWeight": lambda f: Layer("scale_gradient", factor=f.number("constant_scalar")),
    "w2nn.InplaceClip01": lambda f: layers.clamp(0, 1),
    "w2nn.LeakyReLU": lambda f: lamina_nn.LeakyReLU(f.number("negative_scale")),
    "w2nn.Print": layers.identity,
    "w2nn.PrintTable": layers.identity,
    "w2nn.RandomBinaryConvolution": windows.convolution,
    "w2nn.ScaleTable": lambda f: Layer("scale_table"),
    "w2nn.ShakeShakeTable": lambda f: Layer("shake", training=True),
}

MAKERS = {f"cudnn.{name}": make for name, make in _CUDNN.items()} | _OTHERS
MAKERS |= {f"ccn2.{name}": _batch_last(make) for name, make in _CCN2.items()}
