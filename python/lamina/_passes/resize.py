"""Nearest and linear resizing of (n, c, length), (n, c, h, w) or (n, c, d, h, w).

A step is the input pixels for each output pixel, and 0 means the ratio of the sizes.
"""

import math
from collections.abc import Sequence
from typing import Any

from lamina import _core
from lamina._passes.arguments import per_axis, require_integers, require_real
from lamina._passes.call import Call
from lamina._passes.layout import Layout

Ints = Sequence[int]

CENTERED = "bilinear-centered"  # cuda-convnet2's; the other modes are PyTorch's
# The numbers of axes that each mode takes here.
_RANKS = {
    "nearest": (3, 4, 5),
    "nearest-exact": (3, 4, 5),
    "linear": (3,),
    "bilinear": (4,),
    "trilinear": (5,),
    CENTERED: (4,),
}
_GRIDS = {"nearest-exact": _core.GRID_EXACT, CENTERED: _core.GRID_CENTERED}


def _scaled(image: Ints, scale_factor: Any, mode: str) -> tuple[Ints, Sequence[float]]:
    factors = per_axis(scale_factor, len(image), "scale_factor")
    size, steps = [], []
    for pixels, factor in zip(image, factors, strict=True):
        if not 0 < require_real("scale_factor", factor) < 2**31 or pixels * factor < 1:
            raise ValueError(f"scale_factor: cannot resize {pixels} pixels by {factor}")
        size.append(math.floor(pixels * factor))
        copies = size[-1] == pixels and mode != CENTERED  # as PyTorch does
        steps.append(0.0 if copies else 1 / factor)
    return size, steps


def parameters(
    shape: Ints,
    size: Any,
    scale_factor: Any,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
    antialias: bool,
) -> tuple[Ints, int, int, float, float, float]:
    """The arguments of PyTorch's interpolate, in the form that the passes take."""
    if not isinstance(mode, str) or mode not in _RANKS:
        raise ValueError(f"mode: expected one of {', '.join(_RANKS)}, got {mode!r}")
    if len(shape) not in _RANKS[mode]:
        raise ValueError(f"input: {mode} cannot resize the shape {tuple(shape)}")
    if antialias:
        raise ValueError("antialias: is not supported")
    if (size is None) == (scale_factor is None) and (size is None or mode != CENTERED):
        raise ValueError("size: give either it or scale_factor")
    if size is not None and recompute_scale_factor:
        raise ValueError("recompute_scale_factor: cannot be set with size")
    nearest = mode.startswith("nearest")
    if (nearest or mode == CENTERED) and align_corners is not None:
        raise ValueError(f"align_corners: cannot be set for {mode}")

    scaled, steps = ((), ()) if scale_factor is None else _scaled(shape[2:], scale_factor, mode)
    if not steps or recompute_scale_factor or align_corners:
        steps = ()
    frame_step, row_step, column_step = (0.0, 0.0, 0.0, *steps)[-3:]
    return (
        scaled if size is None else per_axis(size, len(shape) - 2, "size"),
        _core.RESIZE_NEAREST if nearest else _core.RESIZE_BILINEAR,
        _core.GRID_ALIGN_CORNERS if align_corners else _GRIDS.get(mode, _core.GRID_DEFAULT),
        row_step,
        column_step,
        frame_step,
    )


def _resized(images: Layout, name: str, size: Ints, channels_last: bool) -> Layout:
    return images.images(name, (*images.shape[: -len(size)], *size), channels_last, len(size))


def forward(
    input: Layout,
    size: Ints,
    mode: int,
    grid: int,
    row_step: float,
    column_step: float,
    frame_step: float = 0.0,
) -> Call:
    require_integers("size", size, 1)
    y = _resized(input, "output", size, input.is_channels_last(len(size)))
    fields = {"mode": mode, "grid": grid, "step": (row_step, column_step), "depth_step": frame_step}
    operands = dict(x=input.as_nchw(len(size)), y=y.as_nchw(len(size)))
    return Call(_core.resize_forward, fields, operands, (y,))


def backward(
    grad_output: Layout,
    input_size: Ints,
    channels_last: bool,
    size: Ints,
    mode: int,
    grid: int,
    row_step: float,
    column_step: float,
    frame_step: float = 0.0,
) -> Call:
    dx = _resized(grad_output, "grad_input", input_size, channels_last)
    fields = {"mode": mode, "grid": grid, "step": (row_step, column_step), "depth_step": frame_step}
    operands = dict(dy=grad_output.as_nchw(len(size)), dx=dx.as_nchw(len(size)))
    return Call(_core.resize_backward, fields, operands, (dx,))
