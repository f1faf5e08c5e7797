"""Swapping a model's layers for Lamina's, and back."""

from collections.abc import Iterator
from typing import TypeVar

import torch
from torch.nn.utils.parametrize import is_parametrized, type_before_parametrizations

from lamina.torch import _tensors, nn

Model = TypeVar("Model", bound=torch.nn.Module)

REPLACEMENTS = {
    getattr(torch.nn, name): getattr(nn, name) for name in nn.__all__ if hasattr(torch.nn, name)
}
ORIGINALS = {ours: stock for stock, ours in REPLACEMENTS.items()}
# These gain only by fusing. Alone, PyTorch's are as fast, and cost less for each call.
_NO_GAIN = frozenset(
    getattr(torch.nn, name)
    for name in ("Linear", "ReLU", "ReLU6", "LeakyReLU", "Hardsigmoid", "Hardswish")
)


def _is_on_our_device(model: torch.nn.Module) -> bool:
    weights = (one for one in model.parameters() if not torch.nn.parameter.is_lazy(one))
    device = next((one.device for one in weights), torch.device("cpu"))
    return _tensors.is_ours(device) or device.type == "meta"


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
    left alone. Unless force is set, so are linear layers and ReLU's family, which gain only by
    fusing, and a whole model on a device that Lamina lacks.

    Raises:
        TypeError: model is not a `torch.nn.Module`.
    """
    stock = [layer for layer in _layers(model) if type(layer) in REPLACEMENTS]
    if force or _is_on_our_device(model):
        for layer in stock:
            if force or type(layer) not in _NO_GAIN:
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
