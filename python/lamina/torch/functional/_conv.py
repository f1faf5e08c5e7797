"""Convolutions and locally connected layers."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, is_grad_enabled

from lamina._passes.arguments import PerAxis, per_axis
from lamina._passes.conv import geometry, is_relu, tiling
from lamina.torch._autocast import autocast
from lamina.torch._fx import one_node
from lamina.torch._operators import conv
from lamina.torch._private import is_any_autocast_enabled
from lamina.torch._stand_in import stands_in_for


def _convolve(
    axes: int,
    local: bool,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: PerAxis,
    padding: PerAxis | str,
    dilation: PerAxis,
    groups: int,
    activation: str | None,
) -> Tensor:
    if is_any_autocast_enabled():
        input, weight, bias = autocast(input), autocast(weight), autocast(bias)
    stride, padding, dilation = geometry(axes, weight, stride, padding, dilation)
    forward = conv.forward_relu if is_relu(activation) else conv.forward
    learns = local and is_grad_enabled() and getattr(weight, "requires_grad", False)
    if learns and isinstance(input, Tensor):
        input = conv.for_two_local_passes(input)  # the filter's gradient reads it again
    return forward(input, weight, bias, stride, padding, dilation, groups, local)


def _then_activation(convolve: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def stock(*arguments: Any, activation: str | None = None, **options: Any) -> Tensor:
        fused = is_relu(activation)
        output = convolve(*arguments, **options)
        return output.relu() if fused else output

    return stock


@stands_in_for(_then_activation(torch.conv1d))
def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    activation: str | None = None,
) -> Tensor:
    """As `torch.nn.functional.conv1d`. activation="relu" is fused into the output."""
    return _convolve(1, False, input, weight, bias, stride, padding, dilation, groups, activation)


@stands_in_for(_then_activation(torch.conv2d))
def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    activation: str | None = None,
) -> Tensor:
    """As `torch.nn.functional.conv2d`. activation="relu" is fused into the output."""
    return _convolve(2, False, input, weight, bias, stride, padding, dilation, groups, activation)


@one_node
def local_conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    activation: str | None = None,
) -> Tensor:
    """conv2d with a filter and a bias for each output position.

    weight is (oH, oW, K, C / groups, kH, kW), and bias is (K, oH, oW).
    """
    return _convolve(2, True, input, weight, bias, stride, padding, dilation, groups, activation)


@one_node
def conv2d_backward_filter_tiles(
    grad_output: Tensor,
    input: Tensor,
    weight_shape: Sequence[int],
    tile: PerAxis,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """The weight's gradient from each tile of output positions: (rows, columns, *weight_shape)."""
    parameters = tiling(weight_shape, tile, stride, padding, dilation)
    return conv.filter_tiles(grad_output, input, *parameters, groups)


def _transpose(
    axes: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: PerAxis,
    padding: PerAxis,
    output_padding: PerAxis,
    groups: int,
    dilation: PerAxis,
) -> Tensor:
    if is_any_autocast_enabled():
        input, weight, bias = autocast(input), autocast(weight), autocast(bias)
    return conv.transposed(
        input,
        weight,
        bias,
        per_axis(stride, axes, "stride"),
        per_axis(padding, axes, "padding"),
        per_axis(output_padding, axes, "output_padding"),
        per_axis(dilation, axes, "dilation"),
        groups,
    )


@stands_in_for(torch.conv_transpose1d)
def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Tensor:
    """As `torch.nn.functional.conv_transpose1d`."""
    return _transpose(1, input, weight, bias, stride, padding, output_padding, groups, dilation)


@stands_in_for(torch.conv_transpose2d)
def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Tensor:
    """As `torch.nn.functional.conv_transpose2d`."""
    return _transpose(2, input, weight, bias, stride, padding, output_padding, groups, dilation)
