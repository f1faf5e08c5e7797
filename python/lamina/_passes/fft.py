"""Fourier transforms, their shifts and the fused transforms of imaging."""

from collections.abc import Sequence
from typing import Any

from lamina import _core
from lamina._passes.arguments import as_tuple, distinct_axes, require_integers
from lamina._passes.call import Call
from lamina._passes.layout import (
    COMPLEX_OF,
    Layout,
    Shape,
    axis_order,
    broadcast,
    require_broadcast,
)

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
        if rank == 0 and as_tuple(dim):
            raise ValueError("dim: a tensor of the shape () has no axis to transform")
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


def with_size(shape: Shape, axis: int, size: int) -> tuple[int, ...]:
    return (*shape[:axis], size, *shape[axis:][1:])


def real_shapes(
    shape: Shape, lengths: Any, dim: Any, name: str, inverse: bool
) -> tuple[Ints, Shape, Shape]:
    """The same for a real transform: the axes, and the shapes of the signal and of its spectrum."""
    axes, signal = axes_and_shape(shape, lengths, dim, name)
    if not axes:
        raise ValueError("dim: a real transform needs at least one axis")
    last = axes[-1]
    if inverse and (lengths is None or as_tuple(lengths)[-1] == -1):
        if shape[last] < 2:
            raise ValueError(f"{name}: is needed for a spectrum of the shape {tuple(shape)}")
        signal = with_size(signal, last, 2 * (shape[last] - 1))
    return axes, signal, with_size(signal, last, signal[last] // 2 + 1)


def require_frames(name: str, shape: Shape) -> None:
    if len(shape) < 2:
        raise ValueError(f"{name}: expected the shape (..., h, w), got {tuple(shape)}")


def require_leading_axes(one: Layout, other: Layout, last: int) -> None:
    """Passes if the two broadcast together, apart from this many of their last axes."""
    sizes = zip(reversed(one.shape[:-last]), reversed(other.shape[:-last]), strict=False)
    if any(a != b and 1 not in (a, b) for a, b in sizes):
        raise ValueError(
            f"{one.name}: the leading axes of {one.shape} do not broadcast with those of "
            f"{other.name}, which is {other.shape}"
        )


def _along(input: Layout, dim: Ints, inverse: bool) -> dict[str, Any]:
    axes = distinct_axes("dim", dim, input.rank)
    return {"axis_count": len(axes), "axes": axes, "inverse": int(inverse)}


def _require_points(input: Layout, dim: Ints) -> None:
    if any(input.shape[axis] == 0 for axis in dim):
        raise ValueError(f"{input.name}: cannot transform an empty axis of {input.shape}")


def _result(input: Layout, row_major: bool) -> Layout:
    return input.images("output", input.shape, False) if row_major else input.similar("output")


def transform(
    input: Layout, dim: Ints, inverse: bool, norm: int, centered: bool, row_major: bool = False
) -> Call:
    fields = _along(input, dim, inverse) | {"norm": norm, "centered": int(centered)}
    _require_points(input, dim)
    y = _result(input, row_major)
    return Call(_core.fft, fields, dict(x=input, y=y), (y,))


def real_transform(
    input: Layout,
    dim: Ints,
    inverse: bool,
    norm: int,
    length: int,
    dtype: str,
    backward: bool,
    row_major: bool = False,
) -> Call:
    """length and dtype are the signal's. With backward, the input is the output's gradient."""
    fields = _along(input, dim, inverse) | {"norm": norm}
    _require_points(input, dim)
    if inverse == backward:
        input.require_floating()
        length, dtype = length // 2 + 1, COMPLEX_OF[input.accumulator]
    order = None if row_major else axis_order(input.shape, input.strides)
    y = Layout.packed("output", dtype, with_size(input.shape, dim[-1], length), order)
    return Call(
        _core.rfft_backward if backward else _core.rfft_forward, fields, dict(x=input, y=y), (y,)
    )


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


def _along_signal(x: Layout, other: Layout) -> Layout:
    """A result like x, with the leading axes of other, whose last axis has another meaning."""
    require_leading_axes(other, x, 1)
    lines = other._replace(shape=(*other.shape[:-1], 1), strides=(*other.strides[:-1], 0))
    return broadcast("output", x.dtype, [x, lines])


def rfilter2(x: Layout, h: Layout, conjugate: bool) -> Call:
    x.require_floating()
    require_frames(x.name, x.shape)
    y = _along_signal(x, h)
    bins = (*y.shape[:-2], x.shape[-2], x.shape[-1] // 2 + 1)
    require_broadcast(h.name, h.shape, bins)
    return Call(_core.rfilter2_forward, {"conjugate": int(conjugate)}, dict(x=x, h=h, y=y), (y,))


def rfilter2_backward_filter(
    x: Layout, grad_output: Layout, h_shape: Ints, conjugate: bool
) -> Call:
    require_frames(grad_output.name, grad_output.shape)
    shape = grad_output.shape
    require_broadcast("h_shape", h_shape, with_size(shape, -1, shape[-1] // 2 + 1))
    dh = Layout.packed("grad_h", COMPLEX_OF[x.accumulator], h_shape)
    fields = {"conjugate": int(conjugate)}
    return Call(_core.rfilter2_backward_filter, fields, dict(x=x, dy=grad_output, dh=dh), (dh,))


def _require_lines(name: str, shape: Shape) -> None:
    if len(shape) == 0:
        raise ValueError(f"{name}: expected the shape (..., length), got ()")


def fft_conv1d(x: Layout, kernel: Layout, reverse: bool) -> Call:
    """With reverse, the kernel runs backwards in time, which makes the gradient of x."""
    for one in (x, kernel):
        one.require_floating()
        _require_lines(one.name, one.shape)
    y = _along_signal(x, kernel)
    planner = _core.fft_conv_backward_data if reverse else _core.fft_conv_forward
    return Call(planner, {}, dict(x=x, w=kernel, y=y), (y,))


def fft_conv1d_backward_filter(
    x: Layout, grad_output: Layout, kernel_shape: Ints, reverse: bool
) -> Call:
    """The gradient is float32, or float64 if x is."""
    _require_lines("kernel_shape", kernel_shape)
    require_broadcast("kernel_shape", kernel_shape[:-1], grad_output.shape[:-1])
    dw = Layout.packed("grad_kernel", x.accumulator, kernel_shape)
    if reverse:
        x, grad_output = grad_output, x.expanded(grad_output.shape)
    return Call(_core.fft_conv_backward_filter, {}, dict(x=x, dy=grad_output, dw=dw), (dw,))


def with_coil_axis(x: Shape, maps: Shape, mask: Shape) -> tuple[Shape, Shape]:
    """The shapes of x and of the mask, given an axis for the coils unless they have it."""
    require_frames("x", x)
    if len(maps) < 3:
        raise ValueError(f"maps: expected the shape (..., coils, h, w), got {tuple(maps)}")
    if len(x) == len(maps) and x[-3] == 1:
        return x, mask
    lacks_it = 2 < len(mask) <= len(x)
    return (*x[:-2], 1, *x[-2:]), (*mask[:-2], 1, *mask[-2:]) if lacks_it else mask


def sense_normal(x: Layout, maps: Layout, mask: Layout) -> Call:
    image, mask_shape = with_coil_axis(x.shape, maps.shape, mask.shape)
    for name, shape in (("maps", maps.shape), ("mask", mask_shape)):
        require_broadcast(name, shape, with_size(image, -3, maps.shape[-3]))
    y = x.similar("output")
    operands = dict(
        x=x.viewed_as(image), maps=maps, mask=mask.viewed_as(mask_shape), y=y.viewed_as(image)
    )
    return Call(_core.sense_normal, {}, operands, (y,))


def project_modulus2(x: Layout, modulus: Layout, residual: bool = False) -> Call:
    y = _frames("output", x, modulus)
    operands = dict(x=x, modulus=modulus, y=y)
    return Call(_core.project_modulus2_forward, {"residual": int(residual)}, operands, (y,))


def project_modulus2_backward(
    grad_output: Layout, x: Layout, modulus: Layout, for_modulus: bool, residual: bool = False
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
    return Call(_core.project_modulus2_backward, {"residual": int(residual)}, operands, outputs)
