"""Makes the convolutions, pooling layers and norms of nn, which other packages build on."""

from typing import Any

import torch
from torch import nn

from lamina.torch import nn as lamina_nn
from lamina.torch._t7 import modules
from lamina.torch._t7.encodings import FormatError
from lamina.torch._t7.fields import Fields
from lamina.torch._t7.formulas import Layer

# The letters that end the names of a window's fields, in the order of a tensor's axes.
IMAGE, VOLUME = "HW", "THW"


def with_weights(layer: Any, weight: nn.Parameter | None, bias: nn.Parameter | None) -> Any:
    """Layers are made on the meta device, which neither allocates nor draws random numbers."""
    if weight is not None and bias is not None and weight.dtype != bias.dtype:
        raise FormatError(f"bias: expected {weight.dtype}, like the weight, found {bias.dtype}")
    layer.weight, layer.bias = weight, bias
    return layer


def window(f: Fields, axes: str) -> tuple[Any, Any, Any]:
    """Kernel size, stride and padding. The oldest layers have only the first."""
    return f.per_axis("k", axes), f.per_axis("d", axes, 1), f.per_axis("pad", axes, 0, least=0)


def planes(f: Fields, groups: int = 1) -> tuple[int, int]:
    inputs, outputs = f.integer("nInputPlane"), f.integer("nOutputPlane")
    if inputs % groups or outputs % groups:
        raise FormatError(f"groups: {groups} does not divide {inputs} and {outputs} planes")
    return inputs, outputs


# ---- Convolution


def _padded_window(f: Fields) -> tuple[Any, Any, Any]:
    """nn lets an old layer's single `padding` replace padH and padW."""
    kernel, stride, padding = window(f, IMAGE)
    return kernel, stride, (f.integer("padding", least=0),) * 2 if "padding" in f else padding


def convolution(f: Fields, axes: str = IMAGE, groups: int = 1, dilated: bool = False) -> nn.Module:
    inputs, outputs = planes(f, groups)
    kernel, stride, padding = _padded_window(f) if axes == IMAGE else window(f, axes)
    dilation = f.per_axis("dilation", axes, 1) if dilated else 1
    weight = f.parameter("weight", (outputs, inputs // groups, *kernel))
    kind = lamina_nn.Conv2d if axes == IMAGE else lamina_nn.Conv3d
    layer = kind(inputs, outputs, kernel, stride, padding, dilation, groups, device="meta")
    return with_weights(layer, weight, f.optional_parameter("bias", (outputs,)))


def full_convolution(f: Fields, axes: str = IMAGE, groups: int = 1) -> nn.Module:
    inputs, outputs = planes(f, groups)
    kernel, stride, padding = window(f, axes)
    if axes == VOLUME and "adjW" not in f:
        # The first version had the weight of an ordinary convolution, and pW for padW.
        weight = f.parameter("weight", (outputs, inputs, *kernel), (1, 0, 2, 3, 4))
        padding = padding if "padW" in f else f.per_axis("p", axes, 0, least=0)
    else:
        weight = f.parameter("weight", (inputs, outputs // groups, *kernel))
    extra = f.per_axis("adj", axes, 0, least=0)
    kind = modules.FullConv2d if axes == IMAGE else modules.FullConv3d
    layer = kind(inputs, outputs, kernel, stride, padding, extra, groups, device="meta")
    return with_weights(layer, weight, f.optional_parameter("bias", (outputs,)))


def _by_input_plane(f: Fields, name: str, shape: tuple[int, ...]) -> nn.Parameter:
    """The first two axes are swapped and merged."""
    stored = f.parameter(name, shape, (1, 0, *range(2, len(shape))))
    return nn.Parameter(stored.detach().flatten(0, 1))


def depthwise_convolution(f: Fields) -> nn.Module:
    inputs, each = planes(f)
    kernel, stride, padding = _padded_window(f)
    weight = _by_input_plane(f, "weight", (each, inputs, 1, *kernel))
    layer = lamina_nn.Conv2d(
        inputs, inputs * each, kernel, stride, padding, groups=inputs, device="meta"
    )
    return with_weights(
        layer, weight, _by_input_plane(f, "bias", (each, inputs)) if "bias" in f else None
    )


def local_convolution(f: Fields) -> nn.Module:
    (inputs, outputs), input_size, size = planes(f), f.per_axis("i", IMAGE), f.per_axis("o", IMAGE)
    kernel, stride, padding = window(f, IMAGE)
    weight = f.parameter("weight", (*size, outputs, inputs, *kernel))
    axes = zip(input_size, kernel, stride, padding, strict=True)
    if size != (expected := tuple((i + 2 * p - k) // d + 1 for i, k, d, p in axes)):
        raise FormatError(f"oH and oW: expected {expected}, found {size}")
    layer = lamina_nn.LocallyConnected2d(
        inputs, outputs, input_size, kernel, stride, padding, device="meta"
    )
    return with_weights(layer, weight, f.optional_parameter("bias", (outputs, *size)))


def mapped_convolution(f: Fields, full: bool) -> nn.Module:
    inputs, outputs = planes(f)
    kernel, stride, _ = window(f, IMAGE)
    count = f.shape("connTable", 2)[0]
    links = f.parameter("connTable", (count, 2)).detach()
    if not ((links >= 1) & (links.double() <= torch.tensor([inputs, outputs]))).all():
        raise FormatError(
            f"connTable: names a plane beyond the {inputs} and {outputs} of the layer"
        )
    f.weights.reserve(8 * links.numel())
    weight, bias = f.parameter("weight", (count, *kernel)), f.parameter("bias", (outputs,))
    settings = dict(links=links.long() - 1, inputs=inputs, stride=stride, full=full)
    return Layer("mapped_convolution", weight=weight, bias=bias, **settings)


def subsampling(f: Fields, planes: int, kernel: Any, stride: Any) -> nn.Module:
    """One weight for each plane, or in some old files one for each tap."""
    taps = kernel if len(f.shape("weight")) == 3 else (1, 1)
    weight, bias = f.parameter("weight", (planes, 1, *taps)), f.parameter("bias", (planes,))
    return Layer("subsample", weight=weight, bias=bias, kernel=kernel, stride=stride)


# ---- Sequences, as images of one column


def column_window(f: Fields, axis: str = "W") -> tuple[Any, Any]:
    return (f.integer(f"k{axis}"), 1), (f.integer(f"d{axis}", 1), 1)


def temporal_convolution(f: Fields, axis: str = "W", padding: int = 0) -> nn.Module:
    inputs, outputs = f.integer("inputFrameSize"), f.integer("outputFrameSize")
    kernel, stride = column_window(f, axis)
    weight = f.parameter("weight", (outputs, kernel[0], inputs, 1), (0, 2, 1, 3))
    layer = lamina_nn.Conv2d(inputs, outputs, kernel, stride, (padding, 0), device="meta")
    return Layer(
        "along_frames", layer=with_weights(layer, weight, f.optional_parameter("bias", (outputs,)))
    )


def row_convolution(f: Fields) -> nn.Module:
    features, (kernel, stride) = f.integer("inputFrameSize"), column_window(f)
    weight = f.parameter("weight", (features, 1, *kernel))
    layer = lamina_nn.Conv2d(features, features, kernel, stride, groups=features, device="meta")
    with_weights(layer, weight, f.optional_parameter("bias", (features,)))
    return Layer("along_frames", layer=layer, features_first=f.flag("featFirst"))


# ---- Pooling


def max_pooling(f: Fields, axes: str = IMAGE, dilated: bool = False) -> nn.Module:
    kind = modules.MaxPool2d if axes == IMAGE else modules.MaxPool3d
    dilation = f.per_axis("dilation", axes, 1) if dilated else 1
    return kind(*window(f, axes), dilation, ceil_mode=f.flag("ceil_mode"))


def max_unpooling(f: Fields) -> nn.Module:
    pool = f.child("pooling")
    if not isinstance(pool, modules.MaxPool2d | modules.MaxPool3d):
        raise f.wrong("pooling", "a max pooling layer")
    pool.is_unpooled = True
    return Layer("max_unpool", pool=pool)


def average_window(f: Fields) -> tuple[Any, Any, Any]:
    """nn drops the padding of a layer that is too old to have ceil_mode."""
    kernel, stride, padding = window(f, IMAGE)
    return kernel, stride, padding if "ceil_mode" in f else (0, 0)


def average_pooling(f: Fields) -> nn.Module:
    kernel, stride, padding = average_window(f)
    include_padding = f.flag("count_include_pad") or "ceil_mode" not in f
    layer = modules.AvgPool2d(kernel, stride, padding, f.flag("ceil_mode"), include_padding)
    if not f.flag("divide"):
        layer.factor = kernel[0] * kernel[1]
    return layer


def fractional_max_pooling(f: Fields, axes: str) -> nn.Module:
    """Here a volume has its time last, and its three random numbers in the reverse order."""
    by_ratio = "ratioW" in f
    samples = None
    if f.flag("newRandomPool") and "randomSamples" in f:
        samples = f.parameter(
            "randomSamples", (*f.shape("randomSamples", 3)[:2], len(axes))
        ).detach()
        f.weights.reserve(samples.nbytes)
        samples = samples.flip(2) if len(axes) == 3 else samples
    layer = Layer(
        "fractional_max_pool",
        kernel=f.per_axis("poolSize", axes),
        size=None if by_ratio else f.per_axis("out", axes),
        ratio=tuple(f.number(f"ratio{axis}") for axis in axes) if by_ratio else None,
        samples=samples,
    )
    return Layer("batched", layer=layer, rank=len(axes) + 1)


# ---- Normalisation


def batch_normalization(f: Fields, spatial_axes: int) -> nn.Module:
    shape, eps = f.shape("running_mean", 1), f.number("eps")
    mean = f.parameter("running_mean", shape).detach()
    if "running_std" in f and (f.version < 2 or "running_var" not in f):
        f.weights.reserve(mean.nbytes)
        variance = (f.parameter("running_std", shape).detach().double() ** -2 - eps).to(mean.dtype)
    else:
        variance = f.parameter("running_var", shape).detach()
    kind = {0: lamina_nn.BatchNorm1d, 2: modules.BatchNorm2d, 3: lamina_nn.BatchNorm3d}[
        spatial_axes
    ]
    layer = kind(shape[0], eps, f.number("momentum", 0.1), "weight" in f, device="meta")
    layer.running_mean, layer.running_var = mean, variance
    layer.num_batches_tracked = torch.tensor(0)
    with_weights(layer, f.optional_parameter("weight", shape), f.optional_parameter("bias", shape))
    return layer if spatial_axes == 2 else Layer("batched", layer=layer, rank=spatial_axes + 1)
