"""Convolutions and locally connected layers."""

from collections.abc import Sequence

from torch import Tensor, is_grad_enabled
from torch._C import _is_any_autocast_enabled
from torch.fx import Proxy

from lamina._passes.arguments import PerAxis, per_axis
from lamina._passes.conv import geometry, is_relu, tiling
from lamina.torch._fx import as_node
from lamina.torch._operators import conv
from lamina.torch.functional._autocast import autocast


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
    if _is_any_autocast_enabled():
        input, weight, bias = autocast(input), autocast(weight), autocast(bias)
    stride, padding, dilation = geometry(axes, weight, stride, padding, dilation)
    forward = conv.forward_relu if is_relu(activation) else conv.forward
    learns = local and is_grad_enabled() and getattr(weight, "requires_grad", False)
    if learns and isinstance(input, Tensor):
        input = conv.for_two_local_passes(input)  # the filter's gradient reads it again
    return forward(input, weight, bias, stride, padding, dilation, groups, local)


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
    if isinstance(input, Proxy) or isinstance(weight, Proxy):
        return as_node(conv1d, locals())
    return _convolve(1, False, input, weight, bias, stride, padding, dilation, groups, activation)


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
    if isinstance(input, Proxy) or isinstance(weight, Proxy):
        return as_node(conv2d, locals())
    return _convolve(2, False, input, weight, bias, stride, padding, dilation, groups, activation)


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
    if isinstance(input, Proxy) or isinstance(weight, Proxy):
        return as_node(local_conv2d, locals())
    return _convolve(2, True, input, weight, bias, stride, padding, dilation, groups, activation)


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
    if isinstance(grad_output, Proxy) or isinstance(input, Proxy):
        return as_node(conv2d_backward_filter_tiles, locals())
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
    if _is_any_autocast_enabled():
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
    if isinstance(input, Proxy) or isinstance(weight, Proxy):
        return as_node(conv_transpose1d, locals())
    return _transpose(1, input, weight, bias, stride, padding, output_padding, groups, dilation)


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
    if isinstance(input, Proxy) or isinstance(weight, Proxy):
        return as_node(conv_transpose2d, locals())
    return _transpose(2, input, weight, bias, stride, padding, output_padding, groups, dilation)
