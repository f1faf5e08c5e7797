"""Swapping a model's layers for Lamina's."""

import json
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any, TypeVar

import torch

from lamina._passes.layout import is_channels_last
from lamina.torch import nn

Model = TypeVar("Model", bound=torch.nn.Module)

# For each device type and layout, the shape classes where the published benchmark shows a loss.
# A CPU's further losses in 16-bit types are listed apart. `python -m bench.report` writes the file.
LOSSES = json.loads(resources.files(__package__).joinpath("losses.json").read_text())

_REPLACEMENTS = {
    getattr(torch.nn, name): getattr(nn, name) for name in nn.__all__ if hasattr(torch.nn, name)
}
_MAP_CLASSES = {
    torch.nn.AdaptiveAvgPool2d: "avg_pool",
    torch.nn.AvgPool2d: "avg_pool",
    torch.nn.BatchNorm1d: "batch_norm",
    torch.nn.BatchNorm2d: "batch_norm",
    torch.nn.ELU: "elu",
    torch.nn.LocalResponseNorm: "lrn",
    torch.nn.LogSoftmax: "softmax",
    torch.nn.MaxPool2d: "max_pool",
    torch.nn.ReLU: "relu",
    torch.nn.Softmax: "softmax",
    torch.nn.Tanh: "elu",
}


def conv_class(weight_shape: Sequence[int], stride: Sequence[int], groups: int) -> str:
    """The shape class of a convolution, by which the benchmark's wins and losses are summed up."""
    _, group_channels, *taps = weight_shape
    if groups > 1 and group_channels == 1:
        if groups % 8 != 0:  # channels-last pixels are then not aligned for vector loads
            return "depthwise_unaligned"
        return "depthwise_large" if max(taps) > 7 else "depthwise"
    if groups > 1 and group_channels <= 32:
        return "narrow_groups"
    if group_channels <= 4:
        return "few_channels"
    if max(stride) > 1:
        return "strided"
    return "pointwise" if max(taps) == 1 else "dense"


def _shape_class(layer: Any) -> str:
    if type(layer) in _MAP_CLASSES:
        return _MAP_CLASSES[type(layer)]
    if type(layer) is torch.nn.Upsample:
        return "upsample_nearest" if layer.mode.startswith("nearest") else "resize_bilinear"
    return conv_class(layer.weight.shape, layer.stride, layer.groups)


def _losses(model: torch.nn.Module) -> list[str]:
    weights = [one for one in model.parameters() if not torch.nn.parameter.is_lazy(one)]
    device = weights[0].device.type if weights else "cpu"
    channels_last = any(is_channels_last(one.shape, one.stride()) for one in weights)
    layout = "nhwc" if channels_last else "nchw"
    narrow = torch.is_autocast_enabled("cpu") or any(one.itemsize == 2 for one in weights)
    lists = [device, f"{device} 16-bit"] if narrow else [device]
    return [loss for name in lists for loss in LOSSES.get(name, {}).get(layout, [])]


def require_module(model: Model) -> Model:
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model: expected a torch.nn.Module, got {type(model).__name__}")
    return model


def convert_layer(layer: torch.nn.Module, replacements: Mapping[Any, type]) -> None:
    if type(layer) in replacements and not any(one.is_complex() for one in layer.parameters()):
        layer.__class__ = replacements[type(layer)]


def convert(model: Model, force: bool = False) -> Model:
    """Swaps the supported layers in place and returns the model.

    Parameters, hooks and `state_dict` keys stay as they are. Subclasses of the stock layers are
    left alone, as are, unless force is set, the shape classes that lose in the published benchmark
    on the device and in the type and memory format that the model's parameters have now.
    """
    require_module(model)
    losses = [] if force else _losses(model)
    for layer in model.modules():
        if type(layer) in _REPLACEMENTS and _shape_class(layer) not in losses:
            convert_layer(layer, _REPLACEMENTS)
    return model
