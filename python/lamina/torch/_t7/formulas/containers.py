"""Layers around other layers."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as stock

from lamina.torch._t7.formulas.axes import Table


def batched(input: Tensor, layer: nn.Module, rank: int) -> Tensor:
    return layer(input[None])[0] if input.dim() == rank else layer(input)


def along_frames(input: Tensor, layer: nn.Module, features_first: bool = False) -> Tensor:
    """Gives a layer for images a sequence, as an image of one column."""
    if features_first:
        return layer(input[..., None])[..., 0]
    return layer(input.mT[..., None])[..., 0].mT


def at_each_pixel(input: Tensor, layer: nn.Module, as_image: bool) -> Tensor:
    output = layer(input.flatten(1).T)
    return output.T.unflatten(1, input.shape[1:]) if as_image else output


def bottle(input: Tensor, layer: nn.Module, rank: int) -> Tensor:
    leading = input.dim() - rank + 1
    if leading <= 1:
        return layer(input)
    return layer(input.flatten(0, leading - 1)).unflatten(0, input.shape[:leading])


def concat(input: Any, branches: nn.Module, axis: int) -> Tensor:
    return torch.cat(branches(input), axis)


def depth_concat(input: Any, branches: nn.Module, axis: int) -> Tensor:
    """Along the other axes, a smaller output is centred among zeros."""
    outputs = branches(input)
    largest = [max(sizes) for sizes in zip(*(output.shape for output in outputs), strict=True)]
    padded = []
    for output in outputs:
        gaps = [most - size for most, size in zip(largest, output.shape, strict=True)]
        gaps[axis] = 0
        sides = [side for gap in reversed(gaps) for side in (gap // 2, gap - gap // 2)]
        padded.append(stock.pad(output, sides) if any(gaps) else output)
    return torch.cat(padded, axis)


def parallel(input: Tensor, layers: nn.ModuleList, input_axis: int, output_axis: int) -> Tensor:
    return torch.cat(
        [layers[i](part) for i, part in enumerate(input.unbind(input_axis))], output_axis
    )


def parallel_table(input: Table, layers: nn.ModuleList) -> Table:
    return [layer(input[i]) for i, layer in enumerate(layers)]


def map_table(input: Table, layers: nn.ModuleList) -> Table:
    return [layers[i if i < len(layers) else 0](each) for i, each in enumerate(input)]
