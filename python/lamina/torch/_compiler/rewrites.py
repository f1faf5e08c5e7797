"""Work before a convolution that a change of its geometry does for free."""

from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.nn.functional import pad

from lamina import _core
from lamina.torch._compiler.graphs import (
    CAST,
    Kernel,
    Rules,
    are_equal,
    aten,
    inline,
    is_call,
    replace,
    shares_an_input,
    sole_source,
    value,
)
from lamina.torch._compiler.lowering import recast
from lamina.torch._operators.rules import widened


def _zeros_around(node: Any, axes: int) -> list[int] | None:
    """The margins of a padding with zeros, in a convolution's order: before, then after."""
    if not is_call(node, aten.constant_pad_nd.default) or node.args[2:] not in ((), (0,)):
        return None
    sides = [*node.args[1], *[0] * (2 * axes - len(node.args[1]))]
    if len(sides) > 2 * axes or not all(isinstance(side, int) for side in sides):
        return None
    return sides[-2::-2] + sides[::-2]


def _plus(padding: Any, margins: list[int]) -> list[int]:
    return [own + abs(margin) for own, margin in zip(padding, margins, strict=True)]


def _has_fixed_padding(conv: Kernel) -> bool:
    return all(isinstance(one, int) for one in conv["padding"])


def _pad_in_convolution(conv: Kernel) -> bool:
    margins = _zeros_around(conv["input"], len(conv["stride"]))
    if not margins or min(margins) < 0 or not _has_fixed_padding(conv):
        return False
    if len(conv["input"].users) == 1 or not shares_an_input(conv["input"].args[0]):
        conv.update(input=conv["input"].args[0], padding=_plus(conv["padding"], margins))
    return False


def _crop_in_gradient(crop: Node) -> bool:
    conv = sole_source(crop.args[0], crop, "fused_conv_backward_data")
    margins = conv and _zeros_around(crop, len(conv["stride"]))
    if not conv or not margins or max(margins) > 0 or not _has_fixed_padding(conv):
        return False
    size = value(crop).shape[-len(conv["stride"]) :]
    if not all(isinstance(one, int) for one in size):
        return False
    conv.update(input_size=list(size), padding=_plus(conv["padding"], margins))
    return replace(crop, conv.result())


def _spread_over_doubled_pixels(weight: Tensor) -> Tensor:
    """A pixel stands for two, and so meets the sum of two neighbouring taps."""
    taps = pad(widened(weight)[0].flip(2, 3).transpose(0, 1), (1, 1, 1, 1))
    rows = taps[:, :, :-1] + taps[:, :, 1:]
    return (rows[..., :-1] + rows[..., 1:]).to(weight.dtype)


def _enlarge_without_widening(narrowing: Node) -> bool:
    """Some models cast to float32 and back around it, though it only copies pixels."""
    resize = sole_source(narrowing.args[0], narrowing, "resize")
    if not resize or resize["mode"] != _core.RESIZE_NEAREST or not is_call(resize["input"], CAST):
        return False
    source, dtype = resize["input"].args[:2]
    if dtype != torch.float32 or value(source).dtype != value(narrowing).dtype:
        return False
    if value(source).dtype not in (torch.float16, torch.bfloat16):
        return False
    resize.update(input=source)
    return replace(narrowing, resize.result())


def _enlarge_in_convolution(conv: Kernel) -> bool:
    """Doubling the pixels before a 3x3 filter is a 4x4 transposed one, at 4/9 of the products."""
    resize = sole_source(conv["input"], conv.node, "resize")
    if not resize or resize["mode"] != _core.RESIZE_NEAREST or value(conv["input"]).dim() != 4:
        return False
    doubled = [2 * size for size in value(resize["input"]).shape[2:]]
    geometry = [*conv["stride"], *conv["padding"], *conv["dilation"], conv["groups"]]
    if not (
        are_equal(value(conv["input"]).shape[2:], doubled)
        and {resize["row_step"], resize["column_step"]} <= {0, 0.5}
        and are_equal(value(conv["weight"]).shape[2:], (3, 3))
        and all(one == 1 for one in geometry)
    ):
        return False
    weight = inline(conv.node, _spread_over_doubled_pixels, conv["weight"])
    window = dict(stride=[2, 2], padding=[1, 1], output_padding=[0, 0])
    return recast(conv, "fused_conv_transpose", input=resize["input"], weight=weight, **window)


RULES: Rules = {
    "fused_conv": [_pad_in_convolution, _enlarge_in_convolution],
    "conv_backward_filter": [_pad_in_convolution],
    CAST: [_enlarge_without_widening],
    aten.constant_pad_nd.default: [_crop_in_gradient],
}
