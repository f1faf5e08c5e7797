"""PyTorch's modules, changed to Torch7's conventions. Pickled models refer to these names."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from lamina import _core
from lamina._passes.arguments import per_axis
from lamina.torch import functional
from lamina.torch import nn as lamina_nn
from lamina.torch._operators import resize

_CCN2_LOWEST = -2e38


def _overhang(size: int, window: int, stride: int) -> int:
    """How far the last window reaches past the end when the number of windows is rounded up."""
    return (window - size) % stride


def _last_starts(pool: Any, input: Tensor) -> list[int]:
    """For each axis, how far past the image the last window starts; negative where it is inside.

    Torch7 keeps such a window if there is no padding at all, and PyTorch never does.
    """
    count = len(pool.kernel_size)
    if not pool.ceil_mode or any(pool.padding):
        return [-1] * count
    dilation = per_axis(getattr(pool, "dilation", 1), count, "dilation")
    windows = [(taps - 1) * gap + 1 for taps, gap in zip(pool.kernel_size, dilation, strict=True)]
    axes = zip(input.shape[-count:], windows, pool.stride, strict=True)
    return [_overhang(size, window, stride) - window for size, window, stride in axes]


def _append(images: Tensor, along: list[bool], value: float) -> Tensor:
    sides = [side for extra in reversed(along) for side in (0, int(extra))]
    return pad(images, sides, value=value) if any(along) else images


def _lowest_of(input: Tensor, lowest: float) -> float:
    return max(lowest, torch.finfo(input.dtype).min)


class _MaxPool(nn.Module):
    """Skips NaN. A window with nothing in it gives the lowest number."""

    lowest = -math.inf
    # For an unpooling layer: where the last input's maxima were, and that input's size.
    is_unpooled = False
    winners: tuple[Tensor, tuple[int, ...]] | None = None

    def forward(self: Any, input: Tensor) -> Tensor:
        lowest = _lowest_of(input, self.lowest)
        window = self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode
        output = self._maxima(input, lowest, *window, self.is_unpooled)
        if self.is_unpooled:
            output, indices = output
            self.winners = indices, tuple(input.shape[-len(self.kernel_size) :])
        return _append(output, [start >= 0 for start in _last_starts(self, input)], lowest)


class MaxPool2d(_MaxPool, lamina_nn.MaxPool2d):
    def _maxima(self, input: Tensor, lowest: float, *options: Any) -> Any:
        return functional.max_pool2d(input, *options, lowest=lowest)


class MaxPool3d(_MaxPool, lamina_nn.MaxPool3d):
    def _maxima(self, input: Tensor, lowest: float, *options: Any) -> Any:
        return functional.max_pool3d(input.nan_to_num(lowest, math.inf, lowest), *options)


class AvgPool2d(lamina_nn.AvgPool2d):
    """An empty window gives `empty` where it starts just past the image, and 0 further out."""

    empty = math.nan
    factor = 1

    def forward(self, input: Tensor) -> Tensor:
        starts = _last_starts(self, input)
        output = _append(super().forward(input), [start > 0 for start in starts], 0)
        output = _append(output, [start == 0 for start in starts], self.empty)
        return output if self.factor == 1 else output * float(self.factor)


class _FullConvolution(nn.Module):
    """The input may be a list, whose second tensor has the size that the output should have."""

    def forward(self: Any, input: Any, output_size: list[int] | None = None) -> Tensor:
        if not isinstance(input, Tensor):
            input, target = input
            count = len(self.stride)
            sizes = input.shape[-count:], target.shape[-count:]
            axes = zip(*sizes, self.kernel_size, self.stride, self.padding, strict=True)
            output_size = [(i - 1) * d - 2 * p + k + (o + 2 * p - k) % d for i, o, k, d, p in axes]
        return super().forward(input, output_size)


class FullConv2d(_FullConvolution, lamina_nn.ConvTranspose2d):
    pass


class FullConv3d(_FullConvolution, lamina_nn.ConvTranspose3d):
    pass


class CrossMapLRN(lamina_nn.LocalResponseNorm):
    """An even window reaches further up the channels. An image need not be in a batch."""

    def forward(self, input: Tensor) -> Tensor:
        if input.dim() == 3:
            return self.forward(input[None])[0]
        options = self.size, self.alpha, self.beta, self.k
        return functional.local_response_norm(input, *options, extra_above=True)


class BatchNorm2d(lamina_nn.BatchNorm2d):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input[None])[0] if input.dim() == 3 else super().forward(input)


class UpSampling(lamina_nn.Upsample):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input[None])[0] if input.dim() == 3 else super().forward(input)


class SoftMax(nn.Module):
    """Over the first axis of one vector or image, and over the second of a batch."""

    def __init__(self, log: bool) -> None:
        super().__init__()
        self.log = log

    def forward(self, input: Tensor) -> Tensor:
        if not 1 <= input.dim() <= 4:
            raise ValueError(f"input: expected 1 to 4 dimensions, got {input.dim()}")
        normalise = functional.log_softmax if self.log else functional.softmax
        return normalise(input, 0 if input.dim() % 2 else 1)

    def extra_repr(self) -> str:
        return f"log={self.log}"


class Abs(nn.Module):
    def forward(self, input: Tensor) -> Tensor:
        return functional.abs(input)


class Dropout(nn.Dropout):
    """Without v2, the scaling is done in evaluation instead of in training."""

    def __init__(self, p: float, v2: bool, stochastic_inference: bool) -> None:
        super().__init__(p)
        self.v2 = v2
        self.stochastic_inference = stochastic_inference

    def forward(self, input: Tensor) -> Tensor:
        output = nn.functional.dropout(input, self.p, self.training or self.stochastic_inference)
        return output if self.v2 else output * (1 - self.p)


class View(nn.Module):
    """Gives the last input_rank axes a new size. What is left over becomes a batch."""

    def __init__(self, size: tuple[int, ...], input_rank: int | None) -> None:
        super().__init__()
        self.size = size
        self.input_rank = input_rank

    def forward(self, input: Tensor) -> Tensor:
        leading = 0 if self.input_rank is None else max(input.dim() - self.input_rank, 0)
        elements, known = math.prod(input.shape[leading:]), abs(math.prod(self.size))
        if elements % known:
            raise ValueError(f"input: cannot view the shape {tuple(input.shape)} as {self.size}")
        size = [elements // known if each == -1 else each for each in self.size]
        batch = math.prod(input.shape[:leading]) * (1 if -1 in self.size else elements // known)
        return input.reshape(size if batch == 1 and not leading else (batch, *size))

    def extra_repr(self) -> str:
        return f"{self.size}, input_rank={self.input_rank}"


class Reshape(nn.Module):
    """Keeps the first axis as a batch, unless the input is one sample or batch_mode says so."""

    def __init__(self, size: tuple[int, ...], batch_mode: bool | None) -> None:
        super().__init__()
        self.size = size
        self.batch_mode = batch_mode

    def forward(self, input: Tensor) -> Tensor:
        batched = self.batch_mode
        if batched is None:
            batched = input.numel() != math.prod(self.size) or input.shape[0] == 1
        return input.reshape((input.shape[0], *self.size) if batched else self.size)

    def extra_repr(self) -> str:
        return f"{self.size}, batch_mode={self.batch_mode}"


class Transpose(nn.Module):
    """The swaps count within the last input_rank axes."""

    input_rank: int | None = None

    def __init__(self, swaps: list[tuple[int, int]], input_rank: int | None) -> None:
        super().__init__()
        self.swaps = swaps
        self.input_rank = input_rank

    def forward(self, input: Tensor) -> Tensor:
        leading = 0 if self.input_rank is None else input.dim() - self.input_rank
        for first, second in self.swaps:
            input = input.transpose(leading + first, leading + second)
        return input

    def extra_repr(self) -> str:
        return f"{self.swaps}, input_rank={self.input_rank}"


# ---- cuda-convnet2. BatchLast wraps each of the others.


class BatchLast(nn.Module):
    """Applies a layer to (C, H, W, N) tensors."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, input: Tensor) -> Tensor:
        if input.dim() != 4:
            raise ValueError(f"input: expected the shape (C, H, W, N), got {tuple(input.shape)}")
        return self.layer(input.permute(3, 0, 1, 2)).permute(1, 2, 3, 0)


def _with_last_window(layer: Any, input: Tensor) -> Tensor:
    axes = zip(input.shape[-2:], layer.padding, layer.kernel_size, layer.stride, strict=True)
    rows, columns = (_overhang(size + 2 * edge, *window) for size, edge, *window in axes)
    return pad(input, (0, columns, 0, rows)) if rows or columns else input


class CeilConv2d(lamina_nn.Conv2d):
    """Rounds the size of its output up."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(_with_last_window(self, input))


class CeilLocallyConnected2d(lamina_nn.LocallyConnected2d):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(_with_last_window(self, input))


class Ccn2MaxPool2d(MaxPool2d):
    lowest = _CCN2_LOWEST


class Ccn2AvgPool2d(AvgPool2d):
    empty = 0.0


class CeilChannelMaxPool(nn.Module):
    def __init__(self, window: int, stride: int) -> None:
        super().__init__()
        self.window = window
        self.stride = stride

    def forward(self, input: Tensor) -> Tensor:
        lowest = _lowest_of(input, _CCN2_LOWEST)
        if extra := _overhang(input.shape[1], self.window, self.stride):
            input = pad(input, (0, 0, 0, 0, 0, extra), value=lowest)
        return functional.channel_max_pool(input, self.window, self.stride, lowest=lowest)

    def extra_repr(self) -> str:
        return f"{self.window}, stride={self.stride}"


class BlockedResponseNorm(nn.LocalResponseNorm):
    """The windows are disjoint blocks of channels."""

    def forward(self, input: Tensor) -> Tensor:
        options = self.size, self.alpha, self.beta, self.k
        return functional.local_response_norm(input, *options, blocked=True)


class CenteredResize(nn.Module):
    """Bilinear, about the image's centre, with `step` input pixels for each output pixel."""

    def __init__(self, step: float, size: int | None) -> None:
        super().__init__()
        self.step = step
        self.size = size

    def forward(self, input: Tensor) -> Tensor:
        size = [self.size or old for old in input.shape[2:]]
        grid = _core.RESIZE_BILINEAR, _core.GRID_CENTERED
        return resize.forward(input, size, *grid, self.step, self.step)

    def extra_repr(self) -> str:
        return f"step={self.step}, size={self.size}"
