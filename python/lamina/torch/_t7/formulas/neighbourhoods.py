"""Convolution, pooling and normalisation."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as stock

from lamina.torch import functional
from lamina.torch._t7.formulas.axes import Ints, Table


def mapped_convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    links: Tensor,
    inputs: int,
    stride: Ints,
    full: bool,
) -> Tensor:
    """Row i of `links` has the input plane and the output plane that weight[i] joins."""
    input = input[..., :inputs, :, :]  # A random table may leave out the last planes.
    dense = weight.new_zeros(inputs, len(bias), *weight.shape[1:])
    dense = dense.index_put((links[:, 0], links[:, 1]), weight, accumulate=True)
    if full:
        return functional.conv_transpose2d(input, dense, bias, stride)
    return functional.conv2d(input, dense.transpose(0, 1), bias, stride)


def subsample(input: Tensor, weight: Tensor, bias: Tensor, kernel: Ints, stride: Ints) -> Tensor:
    filters = weight.expand(len(weight), 1, *kernel)
    return functional.conv2d(input, filters, bias, stride, groups=len(weight))


def feature_lp_pool(input: Tensor, p: float, window: int, stride: int, axis: int) -> Tensor:
    return (input**p).unfold(axis, window, stride).sum(-1) ** (1 / p)


def k_max_pool(input: Tensor, least: int, fraction: float) -> Tensor:
    k = max(least, math.ceil(fraction * input.shape[-2]))
    return input.gather(-2, input.topk(k, -2).indices.sort(-2).values)


def fractional_max_pool(
    input: Tensor, kernel: Ints, size: Ints | None, ratio: Ints | None, samples: Tensor | None
) -> Tensor:
    """The regions are random, unless they were fixed for this number of images and planes."""
    pool = stock.fractional_max_pool2d if len(kernel) == 2 else stock.fractional_max_pool3d
    is_fixed = samples is not None and samples.shape[:2] == input.shape[:2]
    return pool(input, kernel, size, ratio, _random_samples=samples if is_fixed else None)


def max_unpool(input: Tensor, pool: Any) -> Tensor:
    if pool.winners is None:
        raise ValueError("input: an unpooling layer must run after its pooling layer")
    indices, size = pool.winners
    unpool = stock.max_unpool2d if len(size) == 2 else stock.max_unpool3d
    return unpool(input, indices, pool.kernel_size, pool.stride, pool.padding, size)


def normalize(input: Tensor, p: float, eps: float) -> Tensor:
    if p == math.inf:
        return input / (input.abs().amax(-1, keepdim=True) + eps)
    return input / ((input.abs() ** p).sum(-1, keepdim=True) + eps) ** (1 / p)


def instance_norm(input: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    if input.dim() == 3:
        return instance_norm(input[None], weight, bias, eps)[0]
    return functional.instance_norm(input, weight=weight, bias=bias, eps=eps)


def adaptive_instance_norm(input: Table, eps: float) -> Tensor:
    content, style = (each[None] if each.dim() == 3 else each for each in input)
    deviation, mean = torch.std_mean(style, (2, 3), correction=0, keepdim=True)
    return instance_norm(content, None, None, eps) * deviation + mean


def _local_average(sums: Tensor, estimator: nn.Module, input: Tensor) -> Tensor:
    """Near an edge, the window holds less than the whole kernel."""
    return (sums / estimator(torch.ones_like(input))).reshape(input.shape)


def subtractive_norm(input: Tensor, mean: nn.Module) -> Tensor:
    return input - _local_average(mean(input), mean, input)


def divisive_norm(input: Tensor, mean: nn.Module, deviation: nn.Module, floor: nn.Module) -> Tensor:
    return input / floor(_local_average(deviation(input), mean, input))


def contrast_norm(
    input: Tensor, mean: nn.Module, variance: nn.Module, floor: float | None
) -> Tensor:
    """Without a floor, the image's mean deviation is the least divisor."""
    centred = subtractive_norm(input[None] if input.dim() == 2 else input, mean)
    deviations = _local_average(variance(centred**2).sqrt(), mean, centred)
    return centred / deviations.clamp(
        min=deviations.mean().clamp(min=1e-3) if floor is None else floor
    )
