"""The table of nn's and nngraph's classes: how each becomes a module."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import nn

from lamina.torch import nn as lamina_nn
from lamina.torch._t7 import graphs, modules, objects, windows
from lamina.torch._t7.encodings import FormatError
from lamina.torch._t7.fields import Fields, Maker
from lamina.torch._t7.formulas import Layer
from lamina.torch._t7.windows import IMAGE, VOLUME


def sequential(f: Fields) -> nn.Module:
    return nn.Sequential(*f.children())


def wrapper(f: Fields) -> nn.Module:
    """One that runs its first module, and changes nothing about the result."""
    return nn.Sequential(f.first_child())


def identity(f: Fields) -> nn.Module:
    return nn.Identity()


def sides(f: Fields, prefix: str = "pad_", names: Iterable[str] = "lrtb") -> Any:
    return tuple(f.signed(prefix + name) for name in names)


def clamp(least: float, most: float) -> nn.Module:
    if not least < most:
        raise FormatError(f"expected a range, found {least} to {most}")
    return nn.Hardtanh(least, most)


def _linear_of(f: Fields, weight: nn.Parameter) -> nn.Module:
    outputs, inputs = weight.shape
    bias = f.optional_parameter("bias", (outputs,))
    return windows.with_weights(lamina_nn.Linear(inputs, outputs, device="meta"), weight, bias)


def _matrix(f: Fields, name: str = "weight") -> nn.Parameter:
    return f.parameter(name, f.shape(name, 2))


def _direction_and_gain(f: Fields) -> tuple[torch.Tensor, torch.Tensor]:
    """Of a weight-normalised layer, whose weight is worked out once, here."""
    direction = _matrix(f, "v").detach()
    f.weights.reserve(direction.nbytes)
    return direction, f.parameter("g", (len(direction), 1)).detach()


def _linear_weight_norm(f: Fields) -> nn.Module:
    direction, gain = _direction_and_gain(f)
    norms = direction.double().norm(dim=1, keepdim=True).clamp(min=f.number("eps"))
    return _linear_of(f, nn.Parameter(direction * (gain / norms).to(direction.dtype)))


def _weight_norm(f: Fields) -> nn.Module:
    direction, gain = _direction_and_gain(f)
    norms = (direction.double().square().sum(1, keepdim=True) + 1e-4).sqrt()
    rows = (direction * (gain / norms).to(direction.dtype)).numpy()
    weight = np.moveaxis(rows.reshape(f.sizes("viewOut")), 0, f.integer("outputDim") - 1)
    inner = next(iter(f.array("modules")), None)
    fields = f.within(inner, "modules").table | {"weight": objects.Tensor.of(weight)}
    if not isinstance(inner, objects.Instance):
        raise f.wrong("modules", "a list of one layer")
    return nn.Sequential(f.build(objects.Instance(inner.class_name, inner.version, fields), "[0]"))


def _threshold(f: Fields) -> nn.Module:
    threshold, value = f.number("threshold", 0), f.number("val", 0)
    return lamina_nn.ReLU() if threshold == value == 0 else nn.Threshold(threshold, value)


def _hard_tanh(f: Fields) -> nn.Module:
    return clamp(f.number("min_val", -1), f.number("max_val", 1))


def _stored_type(f: Fields, name: str) -> torch.dtype:
    tensor = f.table.get(name)
    if not isinstance(tensor, objects.Tensor):
        return torch.get_default_dtype()
    return torch.from_numpy(np.empty(0, tensor.dtype)).dtype


def _copy(f: Fields) -> nn.Module:
    source, target = _stored_type(f, "gradInput"), _stored_type(f, "output")
    return nn.Identity() if source == target else Layer("cast", dtype=target)


def _convert(f: Fields) -> nn.Module:
    source, target = f.text("inputShape"), f.text("outputShape")
    if source == target:
        return nn.Identity()
    if "b" not in source or (target != "bf" and sorted(source) != sorted(target)):
        raise FormatError(f"cannot convert the layout {source[:32]!r} to {target[:32]!r}")
    return Layer("convert", source=source, target=target)


def _add_constant(f: Fields) -> nn.Module:
    name = "constant_scalar"
    is_tensor = isinstance(f.table.get(name), objects.Tensor)
    constant = f.parameter(name).detach() if is_tensor else f.number(name)
    return Layer("with_constant", operation="add", constant=constant)


def _reduction(f: Fields, operation: str) -> nn.Module:
    axis, rank = f.position("dimension"), f.optional("nInputDims")
    return Layer(
        "reduce", operation=operation, axis=axis, rank=rank, keep_axis=not f.flag("squeeze", True)
    )


def _drop_planes(f: Fields, axes: int) -> nn.Module:
    always = f.flag("stochastic_inference")
    return Layer("drop_planes", p=f.number("p"), axes=axes, always=always, training=True)


def _upsampling(f: Fields, linear: bool) -> nn.Module:
    if "scale_factor" in f:
        return Layer("upsample", factor=f.integer("scale_factor"), size=None, linear=linear)
    size = f.integer("odepth", 1), f.integer("oheight"), f.integer("owidth")
    return Layer("upsample", factor=None, size=size, linear=linear)


def _optional_axis(f: Fields, name: str) -> int | None:
    return f.position(name) if name in f else None


def _select_table(f: Fields) -> nn.Module:
    is_name = isinstance(f.table.get("index"), str)
    return Layer("entry", index=f.text("index") if is_name else f.position("index"))


def positive(f: Fields, name: str, default: float | None = None) -> float:
    if not f.number(name, default) > 0:
        raise f.wrong(name, "a positive number")
    return f.number(name, default)


_CONTAINERS: dict[str, Maker] = {
    "Bottle": lambda f: Layer("bottle", layer=f.first_child(), rank=f.integer("nInputDim")),
    "Concat": lambda f: Layer("concat", branches=graphs.branches(f), axis=f.position("dimension")),
    "ConcatTable": graphs.branches,
    "DepthConcat": lambda f: Layer(
        "depth_concat", branches=graphs.branches(f), axis=f.position("dimension")
    ),
    "MapTable": lambda f: Layer("map_table", layers=nn.ModuleList(f.children())),
    "Parallel": lambda f: Layer(
        "parallel",
        layers=nn.ModuleList(f.children()),
        input_axis=f.position("inputDimension"),
        output_axis=f.position("outputDimension"),
    ),
    "ParallelTable": lambda f: Layer("parallel_table", layers=nn.ModuleList(f.children())),
    "WeightNorm": _weight_norm,
    "gModule": graphs.nngraph,
    **dict.fromkeys(["LayerNormalization", "Maxout", "Sequential", "SpatialLPPooling"], sequential),
    **dict.fromkeys(["Decorator", "DontCast", "GPU", "NaN", "Profile"], wrapper),
}

_TABLES: dict[str, Maker] = {
    "Bilinear": lambda f: Layer(
        "bilinear",
        weight=f.parameter("weight", f.shape("weight", 3)),
        bias=f.optional_parameter("bias", f.shape("weight")[:1]),
    ),
    "CAddTable": lambda f: Layer("combine", operation="add"),
    "CAddTensorTable": lambda f: Layer("add_to_each"),
    "CDivTable": lambda f: Layer("combine", operation="div", count=2),
    "CMaxTable": lambda f: Layer("combine", operation="maximum"),
    "CMinTable": lambda f: Layer("combine", operation="minimum"),
    "CMulTable": lambda f: Layer("combine", operation="mul"),
    "CSubTable": lambda f: Layer("combine", operation="sub", count=2),
    "CosineDistance": lambda f: Layer("cosine_distance"),
    "DotProduct": lambda f: Layer("dot_product"),
    "FlattenTable": lambda f: Layer("flatten_table"),
    "Index": lambda f: Layer("index", axis=f.position("dimension")),
    "JoinTable": lambda f: Layer(
        "join_table", axis=f.position("dimension"), rank=f.optional("nInputDims")
    ),
    "MM": lambda f: Layer("matrix_product", transposed=(f.flag("transA"), f.flag("transB"))),
    "MV": lambda f: Layer("matrix_times_vector", transposed=f.flag("trans")),
    "MaskedSelect": lambda f: Layer("masked_select"),
    "MixtureTable": lambda f: Layer("mixture", axis=_optional_axis(f, "dim")),
    "NarrowTable": lambda f: Layer(
        "narrow_table", first=f.integer("offset") - 1, length=f.integer("length")
    ),
    "PairwiseDistance": lambda f: Layer("pairwise_distance", p=f.number("norm")),
    "SelectTable": _select_table,
    "SplitTable": lambda f: Layer(
        "split_table", axis=f.position("dimension"), rank=f.optional("nInputDims")
    ),
    "ZipTable": lambda f: Layer("zip_table"),
    "ZipTableOneToMany": lambda f: Layer("zip_one_to_many"),
}

_CONVOLUTIONS: dict[str, Maker] = {
    "SpatialConvolution": windows.convolution,
    "SpatialConvolutionLocal": windows.local_convolution,
    "SpatialConvolutionMM": windows.convolution,
    "SpatialConvolutionMap": lambda f: windows.mapped_convolution(f, full=False),
    "SpatialDepthWiseConvolution": windows.depthwise_convolution,
    "SpatialDilatedConvolution": lambda f: windows.convolution(f, dilated=True),
    "SpatialFullConvolution": windows.full_convolution,
    "SpatialFullConvolutionMap": lambda f: windows.mapped_convolution(f, full=True),
    "TemporalConvolution": windows.temporal_convolution,
    "TemporalRowConvolution": windows.row_convolution,
    "VolumetricConvolution": lambda f: windows.convolution(f, VOLUME),
    "VolumetricDilatedConvolution": lambda f: windows.convolution(f, VOLUME, dilated=True),
    "VolumetricFullConvolution": lambda f: windows.full_convolution(f, VOLUME),
}

_POOLING: dict[str, Maker] = {
    "FeatureLPPooling": lambda f: Layer(
        "feature_lp_pool",
        p=positive(f, "power"),
        window=f.integer("width"),
        stride=f.integer("stride"),
        axis=int(f.flag("batch_mode")),
    ),
    "SpatialAdaptiveAveragePooling": lambda f: lamina_nn.AdaptiveAvgPool2d(f.per_axis("", IMAGE)),
    "SpatialAdaptiveMaxPooling": lambda f: nn.AdaptiveMaxPool2d(f.per_axis("", IMAGE)),
    "SpatialAveragePooling": windows.average_pooling,
    "SpatialDilatedMaxPooling": lambda f: windows.max_pooling(f, dilated=True),
    "SpatialFractionalMaxPooling": lambda f: windows.fractional_max_pooling(f, IMAGE),
    "SpatialMaxPooling": windows.max_pooling,
    "SpatialMaxUnpooling": windows.max_unpooling,
    "SpatialSubSampling": lambda f: windows.subsampling(
        f, f.integer("nInputPlane"), *windows.window(f, IMAGE)[:2]
    ),
    "TemporalDynamicKMaxPooling": lambda f: Layer(
        "k_max_pool", least=f.integer("minK"), fraction=f.number("factor")
    ),
    "TemporalMaxPooling": lambda f: Layer(
        "along_frames", layer=modules.MaxPool2d(*windows.column_window(f), (0, 0))
    ),
    "TemporalSubSampling": lambda f: Layer(
        "along_frames",
        layer=windows.subsampling(f, f.integer("inputFrameSize"), *windows.column_window(f)),
    ),
    "VolumetricAveragePooling": lambda f: lamina_nn.AvgPool3d(*windows.window(f, VOLUME)[:2]),
    "VolumetricDilatedMaxPooling": lambda f: windows.max_pooling(f, VOLUME, dilated=True),
    "VolumetricFractionalMaxPooling": lambda f: windows.fractional_max_pooling(f, "HWT"),
    "VolumetricMaxPooling": lambda f: windows.max_pooling(f, VOLUME),
    "VolumetricMaxUnpooling": windows.max_unpooling,
}

_PADDING_AND_UPSAMPLING: dict[str, Maker] = {
    "Padding": lambda f: Layer(
        "insert_padding",
        axis=f.integer("dim") - 1,
        count=f.signed("pad"),
        rank=f.optional("nInputDim"),
        value=f.number("value", 0),
        inset=f.integer("index", 1) - 1,
    ),
    "PixelShuffle": lambda f: nn.PixelShuffle(f.integer("upscaleFactor")),
    "SpatialReflectionPadding": lambda f: nn.ReflectionPad2d(sides(f)),
    "SpatialReplicationPadding": lambda f: nn.ReplicationPad2d(sides(f)),
    "SpatialUpSamplingBilinear": lambda f: Layer("batched", layer=_upsampling(f, True), rank=3),
    "SpatialUpSamplingNearest": lambda f: modules.UpSampling(None, f.integer("scale_factor")),
    "SpatialZeroPadding": lambda f: nn.ZeroPad2d(sides(f)),
    "UpSampling": lambda f: _upsampling(f, f.text("mode") != "nearest"),
    "VolumetricReplicationPadding": lambda f: nn.ReplicationPad3d(
        sides(f, "p", ["left", "right", "top", "bottom", "front", "back"])
    ),
}

_NORMALISATION_AND_NOISE: dict[str, Maker] = {
    "BatchNormalization": lambda f: windows.batch_normalization(f, 0),
    "Dropout": lambda f: modules.Dropout(
        f.number("p"), f.flag("v2"), f.flag("stochastic_inference")
    ),
    "Normalize": lambda f: Layer("normalize", p=positive(f, "p"), eps=f.number("eps", 1e-10)),
    "SpatialBatchNormalization": lambda f: windows.batch_normalization(f, 2),
    "SpatialContrastiveNormalization": lambda f: f.child("normalizer"),
    "SpatialCrossMapLRN": lambda f: modules.CrossMapLRN(
        f.integer("size"), f.number("alpha"), f.number("beta"), f.number("k")
    ),
    "SpatialDivisiveNormalization": lambda f: Layer(
        "divisive_norm",
        mean=f.child("meanestimator"),
        deviation=f.child("stdestimator"),
        floor=f.child("thresholder"),
    ),
    "SpatialDropout": lambda f: _drop_planes(f, 2),
    "SpatialSubtractiveNormalization": lambda f: Layer(
        "subtractive_norm", mean=f.child("meanestimator")
    ),
    "VolumetricBatchNormalization": lambda f: windows.batch_normalization(f, 3),
    "VolumetricDropout": lambda f: _drop_planes(f, 3),
    "WhiteNoise": lambda f: Layer(
        "white_noise", mean=f.number("mean"), deviation=f.number("std"), training=True
    ),
}

_ACTIVATIONS: dict[str, Maker] = {
    "Abs": lambda f: modules.Abs(),
    "CReLU": lambda f: Layer("concatenated_relu", rank=f.integer("nInputDims")),
    "Clamp": _hard_tanh,
    "ELU": lambda f: lamina_nn.ELU(f.number("alpha")),
    "GatedLinearUnit": lambda f: nn.GLU(f.position("dim", -1)),
    "HardShrink": lambda f: nn.Hardshrink(f.number("lambda")),
    "HardTanh": _hard_tanh,
    "LeakyReLU": lambda f: lamina_nn.LeakyReLU(f.number("negval")),
    "LogSigmoid": lambda f: nn.LogSigmoid(),
    "LogSoftMax": lambda f: modules.SoftMax(log=True),
    "PReLU": lambda f: Layer("prelu", weight=f.parameter("weight", f.shape("weight", 1))),
    "RReLU": lambda f: nn.RReLU(f.number("lower"), f.number("upper")),
    "ReLU": _threshold,
    "ReLU6": lambda f: lamina_nn.ReLU6(),
    "Sigmoid": lambda f: lamina_nn.Sigmoid(),
    "SoftMax": lambda f: modules.SoftMax(log=False),
    "SoftMin": lambda f: nn.Sequential(Layer("unary", operation="neg"), modules.SoftMax(log=False)),
    "SoftPlus": lambda f: nn.Softplus(f.number("beta", 1), f.number("threshold", 20)),
    "SoftShrink": lambda f: nn.Softshrink(f.number("lambda")),
    "SoftSign": lambda f: nn.Softsign(),
    "SpatialLogSoftMax": lambda f: modules.SoftMax(log=True),
    "SpatialSoftMax": lambda f: modules.SoftMax(log=False),
    "Tanh": lambda f: lamina_nn.Tanh(),
    "TanhShrink": lambda f: nn.Tanhshrink(),
    "Threshold": _threshold,
}

_ARITHMETIC: dict[str, Maker] = {
    "Add": lambda f: Layer("add_bias", bias=f.parameter("bias"), broadcasts=False),
    "AddConstant": _add_constant,
    "CAdd": lambda f: Layer("add_bias", bias=f.parameter("bias"), broadcasts=True),
    "CMul": lambda f: Layer("scale", weight=f.parameter("weight")),
    "Constant": lambda f: Layer(
        "constant", value=f.parameter("value").detach(), rank=f.optional("nInputDim")
    ),
    "Cosine": lambda f: Layer("cosine", weight=_matrix(f)),
    "Euclidean": lambda f: Layer("euclidean", weight=_matrix(f), scales=None),
    "Exp": lambda f: Layer("unary", operation="exp"),
    "GradientReversal": lambda f: Layer("scale_gradient", factor=-f.number("lambda", 1)),
    "Linear": lambda f: _linear_of(f, _matrix(f)),
    "LinearWeightNorm": _linear_weight_norm,
    "Log": lambda f: Layer("unary", operation="log"),
    "LookupTable": lambda f: Layer(
        "lookup",
        weight=_matrix(f),
        max_norm=f.number("maxNorm") if "maxNorm" in f else None,
        p=f.number("normType", 2),
    ),
    "Max": lambda f: _reduction(f, "amax"),
    "Mean": lambda f: _reduction(f, "mean"),
    "Min": lambda f: _reduction(f, "amin"),
    "Mul": lambda f: Layer("scale", weight=f.parameter("weight", (1,))),
    "MulConstant": lambda f: Layer(
        "with_constant", operation="mul", constant=f.number("constant_scalar")
    ),
    "OneHot": lambda f: Layer(
        "one_hot",
        classes=f.integer("outputSize"),
        zero=torch.zeros((), dtype=_stored_type(f, "output")),
    ),
    "Power": lambda f: Layer("with_constant", operation="pow", constant=f.number("pow")),
    "Sqrt": lambda f: Layer("unary", operation="sqrt"),
    "Square": lambda f: Layer("unary", operation="square"),
    "Sum": lambda f: _reduction(f, "mean" if f.flag("sizeAverage") else "sum"),
    "WeightedEuclidean": lambda f: Layer(
        "euclidean", weight=_matrix(f), scales=f.parameter("diagCov", f.shape("weight"))
    ),
    "ZeroGrad": lambda f: Layer("scale_gradient", factor=0.0),
    **dict.fromkeys(["Identity", "L1Penalty", "PrintSize"], identity),
}

_SHAPES: dict[str, Maker] = {
    "Collapse": lambda f: Layer("collapse", rank=f.integer("nInputDim", least=0)),
    "Contiguous": lambda f: Layer("contiguous"),
    "Convert": _convert,
    "Copy": _copy,
    "Narrow": lambda f: Layer(
        "narrow", axis=f.position("dimension"), start=f.signed("index"), length=f.signed("length")
    ),
    "Replicate": lambda f: Layer(
        "replicate",
        count=f.integer("nfeatures"),
        axis=f.integer("dim", 1) - 1,
        rank=f.optional("ndim"),
    ),
    "Reshape": lambda f: modules.Reshape(
        f.sizes("size"), f.flag("batchMode") if "batchMode" in f else None
    ),
    "Select": lambda f: Layer("select", axis=f.position("dimension"), index=f.position("index")),
    "Squeeze": lambda f: Layer(
        "squeeze", axis=_optional_axis(f, "dim"), rank=f.optional("numInputDims")
    ),
    "Transpose": lambda f: modules.Transpose(
        f.position_pairs("permutations"), f.optional("numInputDims")
    ),
    "Unsqueeze": lambda f: Layer(
        "unsqueeze", axis=f.integer("pos") - 1, rank=f.optional("numInputDims")
    ),
    "View": lambda f: modules.View(f.sizes("size"), f.optional("numInputDims")),
}

_NN = _CONTAINERS | _TABLES | _CONVOLUTIONS | _POOLING | _PADDING_AND_UPSAMPLING
_NN |= _NORMALISATION_AND_NOISE | _ACTIVATIONS | _ARITHMETIC | _SHAPES

MAKERS: dict[str, Maker] = {f"nn.{name}": make for name, make in _NN.items()} | {
    "nngraph.JustElement": lambda f: Layer("entry", index=0),
    "nngraph.JustTable": lambda f: Layer("in_table"),
}
