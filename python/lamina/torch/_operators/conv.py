"""Convolution's passes. Each is bilinear, so its derivatives are the other two, to any order."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from lamina._passes import conv
from lamina._passes.layout import is_channels_last
from lamina.torch._operators import batching, elementwise, reduce
from lamina.torch._operators.registry import define
from lamina.torch._operators.rules import Gradients, Rules
from lamina.torch._tensors import dtype_of

Geometry = Sequence[Any]  # stride, padding, dilation, groups, local


def data_gradient(dy: Tensor, w: Tensor, like: Tensor, geometry: Geometry) -> Tensor:
    size = like.shape[-len(geometry[0]) :]
    channels_last = is_channels_last(like.shape, like.stride(), max(len(size), 2) + 2)
    return backward_data(dy, w, size, channels_last, *geometry)


def filter_gradient(x: Tensor, dy: Tensor, like: Tensor, geometry: Geometry) -> Tensor:
    return backward_filter(x, dy, like.shape[-len(geometry[0]) :], like.stride(), *geometry)


def transposed_gradients(dy: Tensor, x: Tensor, w: Tensor, window: Any, needed: Any) -> Gradients:
    """Those of the input and the weight, by the convolution that this layer is the gradient of."""
    stride, padding, output_padding, dilation, groups = window
    geometry = stride, conv.transposed_padding(padding, output_padding), dilation, groups, False
    return (
        forward(dy, w, None, *geometry) if needed[0] else None,
        filter_gradient(dy, x, w, geometry) if needed[1] else None,
    )


def for_two_local_passes(images: Tensor) -> Tensor:
    """On a GPU, each pass of a planar local layer would make this copy for itself."""
    planar = images.is_cuda and images.dim() == 4 and images.is_contiguous()
    if not planar or images.shape[0] % 8 != 0:  # the passes want whole vectors
        return images
    return elementwise.copy(images, dtype_of("input", images), (1, 2, 3, 0))


def _bias_gradient(dy: Tensor, bias_rank: int, axes: int) -> Tensor:
    batch = [0] if dy.dim() == axes + 2 else []
    return reduce.sum(dy, batch + (list(range(-axes, 0)) if bias_rank == 1 else []), False)


def _over_groups(
    size: int, dims: Any, x: Tensor, w: Tensor, bias: Tensor | None, axes: int
) -> Gradients:
    """With a filter for each mapped index, the mapped axis becomes more groups."""
    if bias is not None:
        bias = batching.in_front(bias, dims[2], size).flatten(0, 1)
    x, w = batching.fold(x, dims[0], size, -axes - 1), batching.fold(w, dims[1], size, -axes - 2)
    return x, w, bias


def flops(outputs: Sequence[int], weight: Sequence[int], axes: int) -> int:
    """Each of the layer's outputs takes a product and a sum for every weight of its filter."""
    return 2 * math.prod(outputs) * math.prod(weight[-axes - 1 :])


class _Forward(Rules):
    linear_in: tuple[int, ...] = (0, 1, 2)
    follows_autocast = True

    @classmethod
    def tangent(cls, operator: Any, arguments: list[Any], place: int, tangent: Tensor) -> Tensor:
        x, w, _, *parameters = arguments  # the bias is a term of its own
        x = torch.zeros_like(x) if place == 2 else x
        return super().tangent(operator, [x, w, None, *parameters], place, tangent)

    @staticmethod
    def flops(x: Any, w: Any, bias: Any, stride: Any, *_: Any, out_shape: Any) -> int:
        return flops(out_shape, w, len(stride))

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(arguments[0], arguments[1])
        ctx.bias_rank = 0 if arguments[2] is None else arguments[2].dim()

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Gradients:
        (x, w, *output), geometry, needed = ctx.saved_tensors, ctx.parameters, ctx.needs_input_grad
        if output:
            dy = elementwise.relu_backward(dy, *output)
        shared = for_two_local_passes(dy) if geometry[-1] and needed[0] and needed[1] else dy
        return (
            data_gradient(shared, w, x, geometry) if needed[0] else None,
            filter_gradient(x, shared, w, geometry) if needed[1] else None,
            _bias_gradient(dy, ctx.bias_rank, len(geometry[0])) if needed[2] else None,
        )

    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, int]:
        x, w, bias, stride, padding, dilation, groups, local = arguments
        axes = len(stride)
        if dims[1] is None and dims[2] is None:
            return batching.over_images(operator, size, dims, arguments, 1, axes + 1)
        tensors = _over_groups(size, dims, x, w, bias, axes)
        y = operator(*tensors, stride, padding, dilation, groups * size, local)
        return batching.unfold(y, size, -axes - 1)


class _ForwardRelu(_Forward):
    linear_in = ()

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        _Forward.save(ctx, arguments, output)
        ctx.save_for_backward(arguments[0], arguments[1], output)


class _Transposed(_Forward):
    @staticmethod
    def flops(x: Any, w: Any, bias: Any, stride: Any, *_: Any, out_shape: Any) -> int:
        return flops(x, w, len(stride))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        (x, w), needed = ctx.saved_tensors, ctx.needs_input_grad
        return (
            *transposed_gradients(grad, x, w, ctx.parameters, needed),
            _bias_gradient(grad, 1, len(ctx.parameters[0])) if needed[2] else None,
        )

    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, int]:
        x, w, bias, *window, groups = arguments
        axes = len(window[0])
        if dims[1] is None and dims[2] is None:
            return batching.over_images(operator, size, dims, arguments, 1, axes + 1)
        y = operator(*_over_groups(size, dims, x, w, bias, axes), *window, groups * size)
        return batching.unfold(y, size, -axes - 1)


class _BackwardData(Rules):
    linear_in = (0, 1)

    @staticmethod
    def flops(dy: Any, w: Any, size: Any, /, *_: Any, out_shape: Any) -> int:
        return flops(dy, w, len(size))

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(arguments[0], arguments[1])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        (dy, w), geometry, needed = ctx.saved_tensors, ctx.parameters[2:], ctx.needs_input_grad
        return (
            forward(grad, w, None, *geometry) if needed[0] else None,
            filter_gradient(grad, dy, w, geometry) if needed[1] else None,
        )

    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, int]:
        dy, w, input_size, *others, groups, local = arguments
        axes = len(input_size)
        if dims[1] is None:
            return batching.over_images(operator, size, dims, arguments, 1, axes + 1)
        tensors = _over_groups(size, dims, dy, w, None, axes)[:2]
        dx = operator(*tensors, input_size, *others, groups * size, local)
        return batching.unfold(dx, size, -axes - 1)


class _BackwardFilter(_BackwardData):
    @staticmethod
    def flops(x: Any, dy: Any, size: Any, /, *_: Any, out_shape: Any) -> int:
        return flops(dy, out_shape, len(size))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        (x, dy), geometry, needed = ctx.saved_tensors, ctx.parameters[2:], ctx.needs_input_grad
        return (
            data_gradient(dy, grad, x, geometry) if needed[0] else None,
            forward(x, grad, None, *geometry) if needed[1] else None,
        )

    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, int]:
        x, dy, kernel_size, *others, groups, local = arguments
        channels = -len(kernel_size) - 1
        x = batching.fold(x, dims[0], size, channels)
        dy = batching.fold(dy, dims[1], size, channels)
        dw = operator(x, dy, kernel_size, *others, groups * size, local)
        return batching.unfold(dw, size, channels - 1)


class _FilterTiles(Rules):
    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, int]:
        dy, x, (filters, *filter_shape), *others, groups = arguments
        dy, x = batching.fold(dy, dims[0], size, -3), batching.fold(x, dims[1], size, -3)
        dw = operator(dy, x, (filters * size, *filter_shape), *others, groups * size)
        return batching.unfold(dw, size, -4)


forward = define("conv", conv.forward, _Forward)
forward_relu = define("conv_relu", conv.forward_relu, _ForwardRelu)
transposed = define("conv_transpose", conv.transposed, _Transposed)
backward_data = define("conv_backward_data", conv.backward_data, _BackwardData)
backward_filter = define("conv_backward_filter", conv.backward_filter, _BackwardFilter)
filter_tiles = define("conv_filter_tiles", conv.filter_tiles, _FilterTiles)
