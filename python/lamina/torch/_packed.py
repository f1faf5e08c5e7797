"""Convolution layers that pack their filters once, for inference on a CPU."""

from functools import cache
from typing import Any, Self
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer, register_optimizer_step_post_hook

from lamina._passes import conv
from lamina._passes.call import Call
from lamina.torch import nn
from lamina.torch._convert import Model, convert_layer, require_module
from lamina.torch._launch import Pass
from lamina.torch._operators.registry import is_intercepted


class _WithConstantFilter(Pass):
    def describe(self, *arguments: Any) -> Call:
        return conv.with_constant_filter(super().describe(*arguments))


_FORWARD = _WithConstantFilter(conv.forward)


class _Packing:
    """The forward pass for one value of one weight. Its launcher's plans hold the packed copies."""

    def __init__(self, weight: Tensor) -> None:
        self.launcher = _FORWARD.new_launcher(conv.MOST_PACKINGS)
        self.stamp = _stamp(weight)
        # While this lives, no other weight can take its address.
        self._storage = weight.untyped_storage()
        _watch_optimisers()


def _stamp(weight: Tensor) -> tuple[int, int, int]:
    return id(weight), weight.data_ptr(), 0 if weight.is_inference() else weight._version


# Kept outside the layers, so that copies and pickles of them pack afresh.
_packings: WeakKeyDictionary[torch.nn.Module, _Packing] = WeakKeyDictionary()


def _forget_trained(optimiser: Optimizer, *_: Any) -> None:
    """A fused optimiser changes its weights and not their versions."""
    if not _packings:
        return
    trained = {id(weight) for group in optimiser.param_groups for weight in group["params"]}
    for layer, packing in list(_packings.items()):
        if packing.stamp[0] in trained:
            _packings.pop(layer, None)


@cache
def _watch_optimisers() -> None:
    register_optimizer_step_post_hook(_forget_trained)


def _run_packed(layer: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor | None:
    """None for a call that needs more than the kernel: autograd, autocast or compilation."""
    if is_intercepted():
        return None
    plain = type(weight) is torch.nn.Parameter and weight.is_cpu and layer.padding_mode == "zeros"
    learning = torch.is_grad_enabled() and weight.requires_grad
    if not plain or learning or torch.is_autocast_enabled("cpu"):
        _packings.pop(layer, None)  # the copy would only take up memory
        return None
    packing = _packings.get(layer)
    if packing is None or packing.stamp != _stamp(weight):
        packing = _packings[layer] = _Packing(weight)
    window = conv.geometry(len(layer.stride), weight, layer.stride, layer.padding, layer.dilation)
    arguments = (input, weight, bias, *window, layer.groups, False)
    result = packing.launcher.launch_or_route(arguments, torch.is_grad_enabled())
    return None if type(result) is int else result


class _Packed(torch.nn.modules.conv._ConvNd):
    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        result = _run_packed(self, input, weight, bias)
        return super()._conv_forward(input, weight, bias) if result is None else result

    def train(self, mode: bool = True) -> Self:
        _packings.pop(self, None)
        return super().train(mode)

    def _load_from_state_dict(self, *arguments: Any, **options: Any) -> None:
        _packings.pop(self, None)  # a weight created in inference mode has no version
        super()._load_from_state_dict(*arguments, **options)


class PackedConv1d(_Packed, nn.Conv1d):
    pass


class PackedConv2d(_Packed, nn.Conv2d):
    pass


_PACKED = {
    torch.nn.Conv1d: PackedConv1d,
    torch.nn.Conv2d: PackedConv2d,
    nn.Conv1d: PackedConv1d,
    nn.Conv2d: PackedConv2d,
}


def pack_filters(model: Model) -> Model:
    """Has the model's Conv1d and Conv2d layers keep their packed filters, and returns the model.

    A layer packs again after `train()`, `eval()`, `load_state_dict()`, an optimiser's step, or
    another change of its weight that PyTorch sees. It does not see one made through `.data`,
    through shared memory, or to a weight created in inference mode.
    """
    for layer in require_module(model).modules():
        convert_layer(layer, _PACKED)
        _packings.pop(layer, None)
    return model
