"""Fourier transforms, their shifts and the fused transforms of imaging."""

from collections.abc import Sequence
from typing import Any

from lamina import _core
from lamina._passes.arguments import as_tuple, distinct_axes, require_integers
from lamina._passes.call import Call
from lamina._passes.layout import Layout, Shape, broadcast, require_broadcast

Ints = Sequence[int]

_MAX_LENGTH = 2**28  # the library's limit, which it would check only after the padding

_NORMS = {
    None: _core.NORM_BACKWARD,
    "backward": _core.NORM_BACKWARD,
    "ortho": _core.NORM_ORTHO,
    "forward": _core.NORM_FORWARD,
}
# The adjoint of a transform runs the other way, with the same scale.
ADJOINT_NORMS = {
    _core.NORM_BACKWARD: _core.NORM_FORWARD,
    _core.NORM_ORTHO: _core.NORM_ORTHO,
    _core.NORM_FORWARD: _core.NORM_BACKWARD,
}


def norm_code(norm: str | None) -> int:
    if not (norm is None or isinstance(norm, str)) or norm not in _NORMS:
        raise ValueError(f"norm: expected None, 'backward', 'ortho' or 'forward', got {norm!r}")
    return _NORMS[norm]


def axes_and_shape(shape: Shape, lengths: Any, dim: Any, name: str) -> tuple[Ints, Shape]:
    """What torch.fft's s (or n, as name says) and dim ask for: the axes, and the result's shape."""
    rank = len(shape)
    lengths = None if lengths is None else as_tuple(lengths)
    if dim is not None:
        axes = distinct_axes("dim", as_tuple(dim), rank)
    else:
        axes = tuple(range(0 if lengths is None else max(rank - len(lengths), 0), rank))
    if lengths is None:
        return axes, tuple(shape)
    if len(lengths) != len(axes):
        raise ValueError(f"{name}: has {len(lengths)} lengths for {len(axes)} axes")
    resized = list(shape)
    for axis, length in zip(axes, lengths, strict=True):
        if name == "n" or length != -1:
            require_integers(name, [length], 1, _MAX_LENGTH)
            resized[axis] = length
    return axes, tuple(resized)


def require_frames(name: str, shape: Shape) -> None:
    if len(shape) < 2:
        raise ValueError(f"{name}: expected the shape (..., h, w), got {tuple(shape)}")


def _along(input: Layout, dim: Ints, inverse: bool) -> dict[str, Any]:
    axes = distinct_axes("dim", dim, input.rank)
    return {"axis_count": len(axes), "axes": axes, "inverse": int(inverse)}


def _result(input: Layout, row_major: bool) -> Layout:
    return input.images("output", input.shape, False) if row_major else input.similar("output")


def transform(
    input: Layout, dim: Ints, inverse: bool, norm: int, centered: bool, row_major: bool = False
) -> Call:
    fields = _along(input, dim, inverse) | {"norm": norm, "centered": int(centered)}
    if any(input.shape[axis] == 0 for axis in dim):
        raise ValueError(f"{input.name}: cannot transform an empty axis of {input.shape}")
    y = _result(input, row_major)
    return Call(_core.fft, fields, dict(x=input, y=y), (y,))


def shift(input: Layout, dim: Ints, inverse: bool, row_major: bool = False) -> Call:
    y = _result(input, row_major)
    return Call(_core.fftshift, _along(input, dim, inverse), dict(x=input, y=y), (y,))


def _frames(name: str, x: Layout, spectrum: Layout) -> Layout:
    require_frames(x.name, x.shape)
    result = broadcast(name, x.dtype, [x, spectrum])
    if result.shape[-2:] != x.shape[-2:]:
        raise ValueError(f"{spectrum.name}: {spectrum.shape} exceeds the frames of {x.shape}")
    return result


def filter2(x: Layout, h: Layout, conjugate: bool) -> Call:
    y = _frames("output", x, h)
    fields = {"conjugate": int(conjugate)}
    return Call(_core.filter2_forward, fields, dict(x=x, h=h, y=y), (y,))


def filter2_backward_filter(x: Layout, grad_output: Layout, h_shape: Ints, conjugate: bool) -> Call:
    require_broadcast("h_shape", h_shape, grad_output.shape)
    dh = Layout.packed("grad_h", x.dtype, h_shape)
    fields = {"conjugate": int(conjugate)}
    operands = dict(x=x, dy=grad_output, dh=dh)
    return Call(_core.filter2_backward_filter, fields, operands, (dh,))


def project_modulus2(x: Layout, modulus: Layout) -> Call:
    y = _frames("output", x, modulus)
    operands = dict(x=x, modulus=modulus, y=y)
    return Call(_core.project_modulus2_forward, {}, operands, (y,))


def project_modulus2_backward(
    grad_output: Layout, x: Layout, modulus: Layout, for_modulus: bool
) -> Call:
    """Both gradients have the output's shape."""
    dx = _frames("grad_x", x, modulus)
    if grad_output.shape != dx.shape:
        raise ValueError(f"grad_output: expected the shape {dx.shape}, got {grad_output.shape}")
    dm = dx._replace(name="grad_modulus", dtype=modulus.dtype)
    operands = dict(
        x=x, modulus=modulus, dy=grad_output, dx=dx, dmodulus=dm if for_modulus else None
    )
    outputs = (dx, dm if for_modulus else dm.unwanted())
    return Call(_core.project_modulus2_backward, {}, operands, outputs)
