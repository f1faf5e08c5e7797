"""Modules. One that has a namesake in `torch.nn` subclasses it, and adds no state to it."""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn

from lamina._passes import conv
from lamina._passes.arguments import PerAxis, per_axis, require_integers
from lamina._passes.layout import Layout
from lamina.torch import functional
from lamina.torch._fx import one_node

__all__ = [
    "ELU",
    "GELU",
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "ChannelMaxPool",
    "ContrastNorm",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "GroupNorm",
    "Hardsigmoid",
    "Hardswish",
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LocalResponseNorm",
    "LocallyConnected2d",
    "LogSoftmax",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "RMSNorm",
    "ReLU",
    "ReLU6",
    "ResponseNorm",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Tanh",
    "Upsample",
]


class _Layer(nn.Module):
    """What a layer adds to its namesake, which is the last of its bases."""

    def _get_name(self) -> str:
        name = super()._get_name()
        return "Lamina" + name if type(self).__module__ == __name__ else name

    def __prepare_scriptable__(self) -> nn.Module:
        """TorchScript gets the namesake, with the same parameters."""
        if type(self).__module__ != __name__:
            return self
        stock = copy.copy(self)
        stock.__class__ = type(self).__bases__[-1]
        return stock


def _convolve(layer: Any, function: Any, input: Tensor, weight: Tensor, bias: Any) -> Tensor:
    padding = layer.padding
    if layer.padding_mode != "zeros":
        input = nn.functional.pad(input, layer._reversed_padding_repeated_twice, layer.padding_mode)
        padding = 0
    return function(input, weight, bias, layer.stride, padding, layer.dilation, layer.groups)


class Conv1d(_Layer, nn.Conv1d):
    """`torch.nn.Conv1d` on Lamina's kernels.

    (n, in_channels, length) becomes (n, out_channels, q). It raises what
    `lamina.torch.functional.conv1d` does.
    """

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return _convolve(self, functional.conv1d, input, weight, bias)


class Conv2d(_Layer, nn.Conv2d):
    """`torch.nn.Conv2d` on Lamina's kernels.

    (n, in_channels, h, w) becomes (n, out_channels, p, q). It raises what
    `lamina.torch.functional.conv2d` does.
    """

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return _convolve(self, functional.conv2d, input, weight, bias)


class Conv3d(_Layer, nn.Conv3d):
    """`torch.nn.Conv3d` on Lamina's kernels.

    (n, in_channels, d, h, w) becomes (n, out_channels, z, p, q). It raises what
    `lamina.torch.functional.conv3d` does.
    """

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return _convolve(self, functional.conv3d, input, weight, bias)


@one_node
def _transpose(layer: Any, input: Tensor, output_size: list[int] | None) -> Tensor:
    stride, padding, taps, dilation = layer.stride, layer.padding, layer.kernel_size, layer.dilation
    function = getattr(functional, f"conv_transpose{len(taps)}d")
    extra = layer._output_padding(input, output_size, stride, padding, taps, len(taps), dilation)
    return function(input, layer.weight, layer.bias, stride, padding, extra, layer.groups, dilation)


class ConvTranspose1d(_Layer, nn.ConvTranspose1d):
    """`torch.nn.ConvTranspose1d` on Lamina's kernels.

    (n, in_channels, length) becomes (n, out_channels, q). It raises what
    `lamina.torch.functional.conv_transpose1d` does.
    """

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        return _transpose(self, input, output_size)


class ConvTranspose2d(_Layer, nn.ConvTranspose2d):
    """`torch.nn.ConvTranspose2d` on Lamina's kernels.

    (n, in_channels, h, w) becomes (n, out_channels, p, q). It raises what
    `lamina.torch.functional.conv_transpose2d` does.
    """

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        return _transpose(self, input, output_size)


class ConvTranspose3d(_Layer, nn.ConvTranspose3d):
    """`torch.nn.ConvTranspose3d` on Lamina's kernels.

    (n, in_channels, d, h, w) becomes (n, out_channels, z, p, q). It raises what
    `lamina.torch.functional.conv_transpose3d` does.
    """

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        return _transpose(self, input, output_size)


class Linear(_Layer, nn.Linear):
    """`torch.nn.Linear` on Lamina's kernels.

    (..., in_features) becomes (..., out_features). It raises what `lamina.torch.functional.linear`
    does.
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.linear(input, self.weight, self.bias)


class LocallyConnected2d(nn.Module):
    """A convolution with a filter and a bias of its own at each output position.

    input_size is (h, w), and (n, in_channels, h, w) becomes (n, out_channels, p, q). weight is (p,
    q, out_channels, in_channels / groups, r, s) and bias is (out_channels, p, q); both start as a
    Conv2d's do.

    Raises:
        ValueError: A size is under 1, groups does not divide the channels, or the filter does not
            fit the padded input.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        input_size: PerAxis,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis | str = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.input_size = per_axis(input_size, 2, "input_size")
        self.kernel_size = per_axis(kernel_size, 2, "kernel_size")
        self.stride = per_axis(stride, 2, "stride")
        self.padding = padding if isinstance(padding, str) else per_axis(padding, 2, "padding")
        self.dilation = per_axis(dilation, 2, "dilation")
        self.groups = groups
        require_integers("groups", [groups], 1)
        require_integers("input_size", self.input_size, 1)
        require_integers("kernel_size", self.kernel_size, 1)
        for name, channels in (("in_channels", in_channels), ("out_channels", out_channels)):
            require_integers(name, [channels], 1)
            if channels % groups:
                raise ValueError(f"{name}: {channels} is not a multiple of groups, {groups}")

        filters = (out_channels, in_channels // groups, *self.kernel_size)
        x = Layout.packed("input_size", "float32", (in_channels, *self.input_size))
        w = Layout.packed("kernel_size", "float32", filters)
        geometry = conv.geometry(2, w, stride, padding, dilation)
        output = conv.forward(x, w, None, *geometry, groups, False).outputs[0].shape
        self.output_size = output[1:]

        def parameter(*shape: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(shape, device=device, dtype=dtype))

        self.weight = parameter(*self.output_size, *filters)
        self.bias: nn.Parameter | None
        self.register_parameter("bias", parameter(*output) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = math.prod(self.weight.shape[3:]) ** -0.5
        for parameter in self.parameters(recurse=False):
            nn.init.uniform_(parameter, -bound, bound)

    def forward(self, input: Tensor) -> Tensor:
        return functional.local_conv2d(
            input, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
        )

    def extra_repr(self) -> str:
        names = ("input_size", "kernel_size", "stride", "padding", "dilation", "groups")
        options = ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
        return f"{self.in_channels}, {self.out_channels}, {options}, bias={self.bias is not None}"


class MaxPool1d(_Layer, nn.MaxPool1d):
    """`torch.nn.MaxPool1d` on Lamina's kernels.

    (n, c, length) becomes (n, c, q). It raises what `lamina.torch.functional.max_pool1d` does.
    """

    def forward(self, input: Tensor) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return functional.max_pool1d(input, *window, self.ceil_mode, self.return_indices)


class MaxPool2d(_Layer, nn.MaxPool2d):
    """`torch.nn.MaxPool2d` on Lamina's kernels.

    (n, c, h, w) becomes (n, c, p, q). It raises what `lamina.torch.functional.max_pool2d` does.
    """

    def forward(self, input: Tensor) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return functional.max_pool2d(input, *window, self.ceil_mode, self.return_indices)


class MaxPool3d(_Layer, nn.MaxPool3d):
    """`torch.nn.MaxPool3d` on Lamina's kernels.

    (n, c, d, h, w) becomes (n, c, z, p, q). It raises what `lamina.torch.functional.max_pool3d`
    does.
    """

    def forward(self, input: Tensor) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return functional.max_pool3d(input, *window, self.ceil_mode, self.return_indices)


class ChannelMaxPool(nn.Module):
    """The maximum of each window of kernel_size channels, which is also the default stride.

    (n, c, h, w) becomes (n, (c - kernel_size) // stride + 1, h, w). It raises what
    `lamina.torch.functional.channel_max_pool` does.
    """

    def __init__(self, kernel_size: int, stride: int | None = None) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.stride = kernel_size if stride is None else stride

    def forward(self, input: Tensor) -> Tensor:
        return functional.channel_max_pool(input, self.kernel_size, self.stride)

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}"


class AvgPool1d(_Layer, nn.AvgPool1d):
    """`torch.nn.AvgPool1d` on Lamina's kernels.

    (n, c, length) becomes (n, c, q). It raises what `lamina.torch.functional.avg_pool1d` does.
    """

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return functional.avg_pool1d(input, *window, self.count_include_pad)


class AvgPool2d(_Layer, nn.AvgPool2d):
    """`torch.nn.AvgPool2d` on Lamina's kernels.

    (n, c, h, w) becomes (n, c, p, q). It raises what `lamina.torch.functional.avg_pool2d` does.
    """

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return functional.avg_pool2d(input, *window, self.count_include_pad, self.divisor_override)


class AvgPool3d(_Layer, nn.AvgPool3d):
    """`torch.nn.AvgPool3d` on Lamina's kernels.

    (n, c, d, h, w) becomes (n, c, z, p, q). It raises what `lamina.torch.functional.avg_pool3d`
    does.
    """

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return functional.avg_pool3d(input, *window, self.count_include_pad, self.divisor_override)


class AdaptiveAvgPool1d(_Layer, nn.AdaptiveAvgPool1d):
    """`torch.nn.AdaptiveAvgPool1d` on Lamina's kernels.

    (n, c, length) becomes (n, c, q). It raises what `lamina.torch.functional.adaptive_avg_pool1d`
    does.
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2d(_Layer, nn.AdaptiveAvgPool2d):
    """`torch.nn.AdaptiveAvgPool2d` on Lamina's kernels.

    (n, c, h, w) becomes (n, c, p, q). It raises what `lamina.torch.functional.adaptive_avg_pool2d`
    does.
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.adaptive_avg_pool2d(input, self.output_size)


class AdaptiveAvgPool3d(_Layer, nn.AdaptiveAvgPool3d):
    """`torch.nn.AdaptiveAvgPool3d` on Lamina's kernels.

    (n, c, d, h, w) becomes (n, c, z, p, q). It raises what
    `lamina.torch.functional.adaptive_avg_pool3d` does.
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.adaptive_avg_pool3d(input, self.output_size)


def _upsample(
    input: Tensor, mode: str, size: Any, scale_factor: Any, align_corners: Any, recompute: Any
) -> Tensor:
    """Stored models that were traced call this by name."""
    return functional.interpolate(input, size, scale_factor, mode, align_corners, recompute)


class Upsample(_Layer, nn.Upsample):
    """`torch.nn.Upsample` on Lamina's kernels.

    It resizes the one to three axes after (n, c). It raises what
    `lamina.torch.functional.interpolate` does.
    """

    def forward(self, input: Tensor) -> Tensor:
        options = self.size, self.scale_factor, self.align_corners, self.recompute_scale_factor
        return _upsample(input, self.mode, *options)


@one_node  # which takes the layer, and so follows train() and eval()
def _normalise_batch(layer: Any, input: Tensor) -> Tensor:
    layer._check_input_dim(input)
    momentum, running = layer.momentum or 0.0, (layer.running_mean, layer.running_var)
    if layer.training and not layer.track_running_stats:
        running = None, None
    elif layer.training and layer.num_batches_tracked is not None:
        layer.num_batches_tracked.add_(1)
        if layer.momentum is None:  # every batch weighs the same
            momentum = 1 / float(layer.num_batches_tracked)
    from_batch = layer.training or (running[0] is None and running[1] is None)
    return functional.batch_norm(
        input, *running, layer.weight, layer.bias, from_batch, momentum, layer.eps
    )


class BatchNorm1d(_Layer, nn.BatchNorm1d):
    """`torch.nn.BatchNorm1d` on Lamina's kernels.

    It keeps the shape (n, num_features, length) or (n, num_features). It raises what
    `lamina.torch.functional.batch_norm` does.
    """

    def forward(self, input: Tensor) -> Tensor:
        return _normalise_batch(self, input)


class BatchNorm2d(_Layer, nn.BatchNorm2d):
    """`torch.nn.BatchNorm2d` on Lamina's kernels.

    It keeps the shape (n, num_features, h, w). It raises what `lamina.torch.functional.batch_norm`
    does.
    """

    def forward(self, input: Tensor) -> Tensor:
        return _normalise_batch(self, input)


class BatchNorm3d(_Layer, nn.BatchNorm3d):
    """`torch.nn.BatchNorm3d` on Lamina's kernels.

    It keeps the shape (n, num_features, d, h, w). It raises what
    `lamina.torch.functional.batch_norm` does.
    """

    def forward(self, input: Tensor) -> Tensor:
        return _normalise_batch(self, input)


@one_node
def _normalise_instances(layer: Any, input: Tensor) -> Tensor:
    layer._check_input_dim(input)
    tensors = layer.running_mean, layer.running_var, layer.weight, layer.bias
    options = layer.training or not layer.track_running_stats, layer.momentum or 0.0, layer.eps
    if input.dim() == layer._get_no_batch_dim():
        return functional.instance_norm(input[None], *tensors, *options)[0]
    return functional.instance_norm(input, *tensors, *options)


class InstanceNorm1d(_Layer, nn.InstanceNorm1d):
    """`torch.nn.InstanceNorm1d` on Lamina's kernels.

    It keeps the shape (n, num_features, length). It raises what
    `lamina.torch.functional.instance_norm` does.
    """

    def forward(self, input: Tensor) -> Tensor:
        return _normalise_instances(self, input)


class InstanceNorm2d(_Layer, nn.InstanceNorm2d):
    """`torch.nn.InstanceNorm2d` on Lamina's kernels.

    It keeps the shape (n, num_features, h, w). It raises what
    `lamina.torch.functional.instance_norm` does.
    """

    def forward(self, input: Tensor) -> Tensor:
        return _normalise_instances(self, input)


class InstanceNorm3d(_Layer, nn.InstanceNorm3d):
    """`torch.nn.InstanceNorm3d` on Lamina's kernels.

    It keeps the shape (n, num_features, d, h, w). It raises what
    `lamina.torch.functional.instance_norm` does.
    """

    def forward(self, input: Tensor) -> Tensor:
        return _normalise_instances(self, input)


class GroupNorm(_Layer, nn.GroupNorm):
    """`torch.nn.GroupNorm` on Lamina's kernels.

    It keeps the shape (n, num_channels, ...). It raises what `lamina.torch.functional.group_norm`
    does.
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class LayerNorm(_Layer, nn.LayerNorm):
    """`torch.nn.LayerNorm` on Lamina's kernels.

    It keeps any shape that ends in normalized_shape. It raises what
    `lamina.torch.functional.layer_norm` does.
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(_Layer, nn.RMSNorm):
    """`torch.nn.RMSNorm` on Lamina's kernels.

    It keeps any shape that ends in normalized_shape. It raises what
    `lamina.torch.functional.rms_norm` does.
    """

    def forward(self, x: Tensor) -> Tensor:
        return functional.rms_norm(x, self.normalized_shape, self.weight, self.eps)


class _WithinChannels(nn.Module):
    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        super().__init__()
        self.size, self.alpha, self.beta, self.k = size, alpha, beta, k

    def extra_repr(self) -> str:
        return f"{self.size}, alpha={self.alpha}, beta={self.beta}, k={self.k}"


class ResponseNorm(_WithinChannels):
    """`lamina.torch.functional.response_norm` as a module.

    It keeps the shape (n, c, h, w), and raises what that function does.
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.response_norm(input, self.size, self.alpha, self.beta, self.k)


class ContrastNorm(_WithinChannels):
    """`lamina.torch.functional.contrast_norm` as a module.

    It keeps the shape (n, c, h, w), and raises what that function does.
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.contrast_norm(input, self.size, self.alpha, self.beta, self.k)


class LocalResponseNorm(_Layer, nn.LocalResponseNorm):
    """`torch.nn.LocalResponseNorm` on Lamina's kernels.

    It keeps the shape (n, c, ...). It raises what `lamina.torch.functional.local_response_norm`
    does.
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.local_response_norm(input, self.size, self.alpha, self.beta, self.k)


class Softmax(_Layer, nn.Softmax):
    """`torch.nn.Softmax` on Lamina's kernels.

    It keeps any shape. It raises what `lamina.torch.functional.softmax` does.
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.softmax(input, self.dim, _stacklevel=5)


class LogSoftmax(_Layer, nn.LogSoftmax):
    """`torch.nn.LogSoftmax` on Lamina's kernels.

    It keeps any shape. It raises what `lamina.torch.functional.log_softmax` does.
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.log_softmax(input, self.dim, _stacklevel=5)


class ReLU(_Layer, nn.ReLU):
    """`torch.nn.ReLU` on Lamina's kernels.

    It keeps any shape. It raises what `lamina.torch.functional.relu` does.
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.relu(input, self.inplace)


class ELU(_Layer, nn.ELU):
    """`torch.nn.ELU` on Lamina's kernels.

    It keeps any shape. It raises what `lamina.torch.functional.elu` does.
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.elu(input, self.alpha, self.inplace)


class Tanh(_Layer, nn.Tanh):
    """`torch.nn.Tanh` on Lamina's kernels.

    It keeps any shape. It raises what `lamina.torch.functional.tanh` does.
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.tanh(input)


class SiLU(_Layer, nn.SiLU):
    """`torch.nn.SiLU` on Lamina's kernels.

    It keeps any shape. It raises what `lamina.torch.functional.silu` does.
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.silu(input, self.inplace)


class GELU(_Layer, nn.GELU):
    """`torch.nn.GELU` on Lamina's kernels.

    It keeps any shape. It raises what `lamina.torch.functional.gelu` does.
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.gelu(input, approximate=self.approximate)


class Sigmoid(_Layer, nn.Sigmoid):
    """`torch.nn.Sigmoid` on Lamina's kernels.

    It keeps any shape. It raises what `lamina.torch.functional.sigmoid` does.
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.sigmoid(input)


class LeakyReLU(_Layer, nn.LeakyReLU):
    """`torch.nn.LeakyReLU` on Lamina's kernels.

    It keeps any shape. It raises what `lamina.torch.functional.leaky_relu` does.
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.leaky_relu(input, self.negative_slope, self.inplace)


class ReLU6(_Layer, nn.ReLU6):
    """`torch.nn.ReLU6` on Lamina's kernels.

    It keeps any shape. It raises what `lamina.torch.functional.relu6` does.
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.relu6(input, self.inplace)


class Hardswish(_Layer, nn.Hardswish):
    """`torch.nn.Hardswish` on Lamina's kernels.

    It keeps any shape. It raises what `lamina.torch.functional.hardswish` does.
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.hardswish(input, self.inplace)


class Hardsigmoid(_Layer, nn.Hardsigmoid):
    """`torch.nn.Hardsigmoid` on Lamina's kernels.

    It keeps any shape. It raises what `lamina.torch.functional.hardsigmoid` does.
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.hardsigmoid(input, self.inplace)
