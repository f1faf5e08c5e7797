"""Convolutions, and linear and locally connected layers."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, Unpack

import torch
from torch import Tensor, is_grad_enabled
from torch.nn import functional as stock

from lamina._passes.arguments import PerAxis, per_axis, span
from lamina._passes.conv import Padding, geometry, is_relu, sides, tiling
from lamina._passes.elementwise import named_activation
from lamina.torch._autocast import autocast
from lamina.torch._fx import one_node
from lamina.torch._operators import conv, fused_conv
from lamina.torch._operators.activation import has_two_slopes
from lamina.torch._private import (
    gets_slow_kernel,
    is_any_autocast_enabled,
    is_cudnn_enabled,
    is_transformed,
)
from lamina.torch._stand_in import stands_in_for
from lamina.torch._tensors import require_tensor
from lamina.torch.functional._epilogue import Scaled, then_scaled


def _fused(
    layer: Callable[..., Any],
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    geometry: tuple[Any, ...],
    activation: str | None,
    *,
    activation_parameter: float | None = None,
    scale: Tensor | None = None,
    residual: Tensor | None = None,
) -> Tensor:
    if is_any_autocast_enabled():
        input, weight, residual = autocast(input), autocast(weight), autocast(residual)
    name, parameter = named_activation(activation, activation_parameter)
    tensors = input, weight, scale, bias, residual
    needs_value = name != "none" and is_grad_enabled() and not has_two_slopes(name, parameter)
    return layer(*tensors, *geometry, name, parameter, "value" if needs_value else "", "")[0]


def _as_pytorchs(output: Tensor, suits_cudnn: bool = True) -> Tensor:
    """On a GPU only cuDNN gives channels-last results, and not in float64."""
    if not output.is_cuda:
        return output
    by_cudnn = suits_cudnn and output.dtype is not torch.float64 and is_cudnn_enabled()
    return output if by_cudnn else output.contiguous()


def _as_pytorchs_volume(
    output: Tensor,
    input: Tensor,
    weight: Tensor,
    stride: PerAxis,
    dilation: PerAxis,
    groups: int,
    output_padding: PerAxis | None = None,
) -> Tensor:
    """On the CPU only oneDNN gives channels-last volumes. It leaves some small layers alone."""
    if output.is_cuda or output.is_contiguous():
        return output
    transposed = output_padding is not None
    steps, gaps, extras = (per_axis(one, 3, "") for one in (stride, dilation, output_padding or 0))
    # Any padding will do that the filter fits.
    padding = [0 if transposed else span(weight.shape[2 + i], gaps[i]) for i in range(3)]
    tensors = [output.new_empty(()).expand(one.shape) for one in (input, weight)]
    layer = steps, padding, gaps, transposed, extras, groups
    return output.contiguous() if gets_slow_kernel(*tensors, None, *layer) else output


def _stock(layer: Callable[..., Tensor], axes: int) -> Callable[..., Tensor]:
    """PyTorch's convolution, with an epilogue and with padding that may differ on each side."""

    def call(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: PerAxis = 1,
        padding: Padding = 0,
        *arguments: Any,
        **options: Any,
    ) -> Tensor:
        if isinstance(padding, (tuple, list)) and any(
            isinstance(p, (tuple, list)) for p in padding
        ):
            zeros = sides(padding, axes)
            last_first = [pad for axis in reversed(range(axes)) for pad in zeros[axis::axes]]
            input, padding = stock.pad(input, last_first), 0
        return layer(input, weight, bias, stride, padding, *arguments, **options)

    return then_scaled(call, axes)


def _convolve(
    axes: int,
    local: bool,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: PerAxis,
    padding: Padding,
    dilation: PerAxis,
    groups: int,
    activation: str | None,
    epilogue: Scaled,
) -> Tensor:
    window = *geometry(axes, weight, stride, padding, dilation), groups
    if not local and (epilogue or activation not in (None, "relu")):
        return _fused(fused_conv.forward, input, weight, bias, window, activation, **epilogue)
    if is_any_autocast_enabled():
        input, weight, bias = autocast(input), autocast(weight), autocast(bias)
    forward = conv.forward_relu if is_relu(activation) else conv.forward
    learns = local and is_grad_enabled() and getattr(weight, "requires_grad", False)
    if learns and isinstance(input, Tensor):
        input = conv.for_two_local_passes(input)  # the filter's gradient reads it again
    return forward(input, weight, bias, *window, local)


@stands_in_for(then_scaled(stock.linear, 0))
def linear(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    activation: str | None = None,
    **epilogue: Unpack[Scaled],
) -> Tensor:
    """As `torch.nn.functional.linear`, with activation(scale * sums + bias + residual) fused.

    input is (..., c), weight is (k, c), bias is (k), and the result is (..., k). The keywords are
    those of `conv2d`.
    """
    if is_transformed():
        raise ValueError("input: PyTorch has a faster rule for vmap")
    if bias is not None and require_tensor("bias", bias).shape != weight.shape[:1]:
        raise ValueError(f"bias: expected a value for each row of weight, got {tuple(bias.shape)}")
    return _fused(fused_conv.linear, input, weight, bias, (), activation, **epilogue)


@stands_in_for(_stock(torch.conv1d, 1))
def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    activation: str | None = None,
    **epilogue: Unpack[Scaled],
) -> Tensor:
    """As `torch.nn.functional.conv1d`, with activation(scale * sums + bias + residual) fused.

    input is (n, c, length), with or without n. weight is (k, c / groups, s), bias is (k), and the
    result is (n, k, q). The keywords and the pairs in padding are those of `conv2d`.
    """
    window = stride, padding, dilation, groups
    return _convolve(1, False, input, weight, bias, *window, activation, epilogue)


@stands_in_for(_stock(torch.conv2d, 2))
def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    activation: str | None = None,
    **epilogue: Unpack[Scaled],
) -> Tensor:
    """As `torch.nn.functional.conv2d`, with activation(scale * sums + bias + residual) fused.

    input is (n, c, h, w), with or without n. weight is (k, c / groups, r, s), bias is (k), and the
    result is (n, k, p, q). An axis's padding may be a pair (before, after).

    scale is (k), and residual has the shape of the result. activation is a name such as "relu",
    "silu" or "gelu_tanh", and activation_parameter is leaky ReLU's slope or ELU's alpha.
    """
    window = stride, padding, dilation, groups
    return _as_pytorchs(_convolve(2, False, input, weight, bias, *window, activation, epilogue))


@stands_in_for(_stock(torch.conv3d, 3))
def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    activation: str | None = None,
    **epilogue: Unpack[Scaled],
) -> Tensor:
    """As `torch.nn.functional.conv3d`, with activation(scale * sums + bias + residual) fused.

    input is (n, c, d, h, w), with or without n. weight is (k, c / groups, t, r, s), bias is (k),
    and the result is (n, k, z, p, q). The keywords and the pairs in padding are those of `conv2d`.
    """
    window = stride, padding, dilation, groups
    output = _as_pytorchs(_convolve(3, False, input, weight, bias, *window, activation, epilogue))
    return _as_pytorchs_volume(output, input, weight, stride, dilation, groups)


@one_node
def local_conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    activation: str | None = None,
) -> Tensor:
    """`conv2d` with a filter and a bias for each output position.

    input is (n, c, h, w) or (c, h, w), and the result is (n, k, p, q). weight is
    (p, q, k, c / groups, r, s), and bias is (k, p, q). activation is None or "relu".

    Raises:
        ValueError: weight does not have one filter for each output position, or the channels do not
            agree.
        TypeError: A tensor is not of a real floating-point type, or the types differ.
    """
    return _convolve(
        2, True, input, weight, bias, stride, padding, dilation, groups, activation, {}
    )


@one_node
def conv2d_backward_filter_tiles(
    grad_output: Tensor,
    input: Tensor,
    weight_shape: Sequence[int],
    tile: PerAxis,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """The weight's gradient from each tile of output positions.

    grad_output is (n, k, p, q) and input is (n, c, h, w). The result is
    `(rows, columns, *weight_shape)`, with rows and columns of tiles that cover (p, q). The options
    are those of `conv2d`. It has no derivative.

    Raises:
        ValueError: tile is under 1, or the layer does not give the shape of grad_output.
        TypeError: A tensor is not of a real floating-point type, or the types differ.
    """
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
    activation: str | None,
    epilogue: Scaled,
) -> Tensor:
    window = (
        per_axis(stride, axes, "stride"),
        per_axis(padding, axes, "padding"),
        per_axis(output_padding, axes, "output_padding"),
        per_axis(dilation, axes, "dilation"),
        groups,
    )
    if epilogue or activation is not None:
        output = _fused(fused_conv.transposed, input, weight, bias, window, activation, **epilogue)
    else:
        if is_any_autocast_enabled():
            input, weight, bias = autocast(input), autocast(weight), autocast(bias)
        output = conv.transposed(input, weight, bias, *window)
    return _as_pytorchs(output, all(map(operator.lt, window[2], window[0])))


@stands_in_for(then_scaled(torch.conv_transpose1d, 1))
def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
    *,
    activation: str | None = None,
    **epilogue: Unpack[Scaled],
) -> Tensor:
    """As `torch.nn.functional.conv_transpose1d`, with the keywords of `conv2d`.

    input is (n, c, length), with or without n. weight is (c, k / groups, s), bias is (k), and the
    result is (n, k, q).
    """
    window = stride, padding, output_padding, groups, dilation
    return _transpose(1, input, weight, bias, *window, activation, epilogue)


@stands_in_for(then_scaled(torch.conv_transpose2d, 2))
def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
    *,
    activation: str | None = None,
    **epilogue: Unpack[Scaled],
) -> Tensor:
    """As `torch.nn.functional.conv_transpose2d`, with the keywords of `conv2d`.

    input is (n, c, h, w), with or without n. weight is (c, k / groups, r, s), bias is (k), and the
    result is (n, k, p, q).
    """
    window = stride, padding, output_padding, groups, dilation
    return _transpose(2, input, weight, bias, *window, activation, epilogue)


@stands_in_for(then_scaled(torch.conv_transpose3d, 3))
def conv_transpose3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
    *,
    activation: str | None = None,
    **epilogue: Unpack[Scaled],
) -> Tensor:
    """As `torch.nn.functional.conv_transpose3d`, with the keywords of `conv2d`.

    input is (n, c, d, h, w), with or without n. weight is (c, k / groups, t, r, s), bias is (k),
    and the result is (n, k, z, p, q).
    """
    window = stride, padding, output_padding, groups, dilation
    output = _transpose(3, input, weight, bias, *window, activation, epilogue)
    return _as_pytorchs_volume(output, input, weight, stride, dilation, groups, output_padding)
