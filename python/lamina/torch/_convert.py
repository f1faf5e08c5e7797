"""Swapping a model's layers for Lamina's, and back."""

import json
from collections.abc import Callable, Iterator, Sequence
from importlib import resources
from itertools import filterfalse
from typing import Any, TypeVar

import torch
from torch.nn.utils.parametrize import is_parametrized, type_before_parametrizations

from lamina._passes.layout import is_channels_last
from lamina.torch import _tensors, nn

Model = TypeVar("Model", bound=torch.nn.Module)

# For each device type and layout, the shape classes where the published benchmark shows a loss.
# A CPU's further losses in 16-bit types are listed apart. `python -m bench.report` writes the file.
LOSSES = json.loads(resources.files(__package__).joinpath("losses.json").read_text())

REPLACEMENTS = {
    getattr(torch.nn, name): getattr(nn, name) for name in nn.__all__ if hasattr(torch.nn, name)
}
ORIGINALS = {ours: stock for stock, ours in REPLACEMENTS.items()}
# The shape class of each layer that is not a convolution. It is named after a benchmarked one.
_MAP_CLASSES = {
    getattr(torch.nn, layer): shape_class
    for shape_class, layers in {
        "avg_pool": "AdaptiveAvgPool1d AdaptiveAvgPool2d AdaptiveAvgPool3d "
        "AvgPool1d AvgPool2d AvgPool3d",
        "batch_norm": "BatchNorm1d BatchNorm2d BatchNorm3d GroupNorm "
        "InstanceNorm1d InstanceNorm2d InstanceNorm3d",
        "elu": "ELU GELU Sigmoid SiLU Tanh",
        "layer_norm": "LayerNorm RMSNorm",
        "lrn": "LocalResponseNorm",
        "max_pool": "MaxPool1d MaxPool2d MaxPool3d",
        "relu": "Hardsigmoid Hardswish LeakyReLU ReLU ReLU6",
        "softmax": "LogSoftmax Softmax",
    }.items()
    for layer in layers.split()
}


def conv_class(weight_shape: Sequence[int], stride: Sequence[int], groups: int) -> str:
    """The shape class of a convolution, by which the benchmark's wins and losses are summed up."""
    _, group_channels, *taps = weight_shape
    if len(taps) == 3:
        return "depthwise_volumes" if groups > 1 and group_channels == 1 else "volumes"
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


def _leaves_alone(model: torch.nn.Module) -> Callable[[torch.nn.Module], bool]:
    """Tells the layers that would gain nothing, going by the model's parameters."""
    weights = [one for one in model.parameters() if not torch.nn.parameter.is_lazy(one)]
    device = weights[0].device if weights else torch.device("cpu")
    if not _tensors.is_ours(device) and device.type != "meta":
        return lambda _: True
    filters = [one for one in weights if not _tensors.why_unreadable(one) and one.dim() >= 4]
    channels_last = any(is_channels_last(one.shape, one.stride(), one.dim()) for one in filters)
    layout = "nhwc" if channels_last else "nchw"
    narrow = torch.is_autocast_enabled("cpu") or any(one.itemsize == 2 for one in weights)
    lists = [device.type, f"{device.type} 16-bit"] if narrow else [device.type]
    losses = [loss for name in lists for loss in LOSSES.get(name, {}).get(layout, [])]
    return lambda layer: type(layer) is torch.nn.Linear or _shape_class(layer) in losses


def _layers(model: torch.nn.Module) -> Iterator[torch.nn.Module]:
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model: expected a torch.nn.Module, got {type(model).__name__}")
    return model.modules()


def _swap(layer: torch.nn.Module) -> None:
    if not any(one.is_complex() for one in layer.parameters()):
        layer.__class__ = REPLACEMENTS[type(layer)]


def convert(model: Model, force: bool = False) -> Model:
    """Swaps the supported layers in place and returns the model.

    Parameters, hooks and `state_dict` keys stay as they are. Subclasses of the stock layers are
    left alone. Unless force is set, so are linear layers, a whole model on a device that Lamina
    lacks, and the shape classes that lose in the published benchmark on the device and in the type
    and memory format that the model's parameters have now.

    Raises:
        TypeError: model is not a `torch.nn.Module`.
    """
    stock = [layer for layer in _layers(model) if type(layer) in REPLACEMENTS]
    for layer in stock if force else filterfalse(_leaves_alone(model), stock):
        _swap(layer)
    return model


def pack_filters(model: Model) -> Model:
    """Swaps every Conv1d and Conv2d layer in place, and returns the model.

    The layers pack their filters at each call. A packed copy would miss a write through `.data` or
    NumPy, and looking for one costs as much as packing.

    Raises:
        TypeError: model is not a `torch.nn.Module`.
    """
    for layer in _layers(model):
        if type(layer) in (torch.nn.Conv1d, torch.nn.Conv2d):
            _swap(layer)
    return model


def revert(model: Model) -> Model:
    """Swaps Lamina's layers for their namesakes in `torch.nn`, in place, and returns the model.

    It is for tools that test a layer's exact type, such as `fuse_modules` and quantisation.

    Raises:
        TypeError: model is not a `torch.nn.Module`.
    """
    for layer in _layers(model):
        stock = ORIGINALS.get(type_before_parametrizations(layer))
        if stock and is_parametrized(layer):  # its class was made for it, from ours
            layer.__class__ = type(type(layer).__name__, (stock,), dict(vars(type(layer))))
        elif stock:
            layer.__class__ = stock
    return model
