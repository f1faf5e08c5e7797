"""The transforms of `torch.fft`, and the fused transforms of imaging."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from lamina import _core
from lamina._passes import fft as passes
from lamina._passes.arguments import PerAxis, as_tuple
from lamina._passes.layout import Shape
from lamina.torch._fx import one_node
from lamina.torch._operators import fft as operators
from lamina.torch._operators import patches as patch_operators
from lamina.torch._stand_in import INEXACT, REAL, stands_in_for
from lamina.torch._tensors import dtype_of, require_tensor

__all__ = [
    "centered_fft2",
    "centered_fftn",
    "centered_ifft2",
    "centered_ifftn",
    "fft",
    "fft2",
    "fft_conv1d",
    "fftn",
    "fftshift",
    "filter2",
    "gather_patches",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "irfft",
    "irfft2",
    "irfftn",
    "project_modulus2",
    "rfft",
    "rfft2",
    "rfftn",
    "rfilter2",
    "scatter_patches",
    "sense_normal",
]

# The types that Lamina lacks, and those that a shift moves them as. float16 will not do for 16
# bits, since a GPU changes the patterns that are NaNs.
_MOVED_AS = {
    torch.bool: torch.uint8,
    torch.int8: torch.uint8,
    torch.int16: torch.int32,
    torch.uint16: torch.int32,
    torch.uint32: torch.int32,
    torch.uint64: torch.int64,
    torch.complex32: torch.complex64,
}
_TYPES = INEXACT | {torch.uint8, torch.int32, torch.int64, *_MOVED_AS}
_OTHER_INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.uint16, torch.uint32)


def _complex_type(**tensors: Tensor) -> torch.dtype:
    """Integers count as the default floating-point type, as in PyTorch."""
    dtypes = [require_tensor(name, tensor).dtype for name, tensor in tensors.items()]
    inexact = [one for one in dtypes if one.is_floating_point or one.is_complex]
    wide = any(
        one in (torch.float64, torch.complex128) for one in inexact or [torch.get_default_dtype()]
    )
    return torch.complex128 if wide else torch.complex64


def _as(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor if tensor.dtype == dtype else tensor.to(dtype)


def _widening(stock: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """PyTorch's transforms refuse most 16-bit input, and keep the rest narrow."""

    def call(input: Tensor, *arguments: Any, **options: Any) -> Tensor:
        narrow = input.dtype in (torch.float16, torch.bfloat16, torch.complex32)
        return stock(input.to(torch.complex64) if narrow else input, *arguments, **options)

    return call


def _widening_reals(stock: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def call(input: Tensor, *arguments: Any, **options: Any) -> Tensor:
        narrow = input.dtype in (torch.float16, torch.bfloat16)
        return stock(input.float() if narrow else input, *arguments, **options)

    return call


def _narrowing(stock: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """PyTorch's inverse real transform, with our dtype."""

    def call(input: Tensor, *arguments: Any, dtype: Any = None, **options: Any) -> Tensor:
        if (dtype := _signal_type(input, dtype)) is None:
            return _widening(stock)(input, *arguments, **options)
        out = options.pop("out", None)
        y = stock(_as(input, _spectrum_type(input, dtype)), *arguments, **options)
        return _into(out, y.to(dtype))

    return call


def _signal_type(input: Tensor, dtype: torch.dtype | None) -> torch.dtype | None:
    """Of an inverse real transform, or None for the parts of its spectrum."""
    is_half = require_tensor("input", input).dtype in (torch.float16, torch.complex32)
    return torch.float16 if dtype is None and is_half else dtype


def _spectrum_type(input: Tensor, dtype: torch.dtype | None) -> torch.dtype:
    if dtype is not None and not (isinstance(dtype, torch.dtype) and dtype in REAL):
        raise TypeError(f"dtype: expected a real floating-point type, got {dtype}")
    return torch.complex128 if dtype == torch.float64 else _complex_type(input=input)


def _real_part(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype == torch.complex128 else torch.float32


def _signal(name: str, x: Tensor) -> Tensor:
    if require_tensor(name, x).is_complex():
        raise TypeError(f"{name}: expected a real type, got {x.dtype}")
    return x if x.is_floating_point() else x.to(torch.get_default_dtype())


def _resized(x: Tensor, shape: Shape) -> Tensor:
    """Cut, or padded with zeros, at the end of each axis."""
    if shape == x.shape:
        return x
    for axis, size in enumerate(shape):
        if size < x.shape[axis]:
            x = x.narrow(axis, 0, size)
    if shape == x.shape:
        return x
    missing = [shape[axis] - x.shape[axis] for axis in reversed(range(len(shape)))]
    return torch.nn.functional.pad(x, [side for size in missing for side in (0, size)])


def _into(out: Tensor | None, y: Tensor) -> Tensor:
    if out is None:
        return y
    if not (require_tensor("out", out).is_complex() if y.is_complex() else out.is_floating_point()):
        kind = "complex" if y.is_complex() else "real floating-point"
        raise TypeError(f"out: expected a {kind} type, got {out.dtype}")
    return out.resize_(y.shape).copy_(y)


def _transform(
    input: Tensor,
    lengths: Any,
    dim: Any,
    name: str,
    norm: str | None,
    inverse: bool,
    out: Tensor | None,
) -> Tensor:
    x = _as(input, _complex_type(input=input))
    axes, shape = passes.axes_and_shape(x.shape, lengths, dim, name)
    code = passes.norm_code(norm)
    return _into(out, operators.transform(_resized(x, shape), axes, inverse, code, False, True))


def _to_bins(
    input: Tensor, lengths: Any, dim: Any, name: str, norm: str | None, out: Tensor | None
) -> Tensor:
    x = _signal("input", input)
    axes, shape, _ = passes.real_shapes(x.shape, lengths, dim, name, False)
    options = passes.norm_code(norm), shape[axes[-1]], dtype_of("input", x), False, True
    return _into(out, operators.real_transform(_resized(x, shape), axes, False, *options))


def _from_bins(
    input: Tensor,
    lengths: Any,
    dim: Any,
    name: str,
    norm: str | None,
    dtype: torch.dtype | None,
    out: Tensor | None,
) -> Tensor:
    dtype = _signal_type(input, dtype)
    x = _as(input, _spectrum_type(input, dtype))
    axes, shape, bins = passes.real_shapes(x.shape, lengths, dim, name, True)
    written = dtype if dtype and x.dtype == torch.complex64 else _real_part(x.dtype)
    options = (
        passes.norm_code(norm),
        shape[axes[-1]],
        str(written).removeprefix("torch."),
        False,
        True,
    )
    y = operators.real_transform(_resized(x, bins), axes, True, *options)
    return _into(out, _as(y, dtype or written))


@stands_in_for(_widening(torch.fft.fft), _TYPES)
def fft(
    input: Tensor,
    n: int | None = None,
    dim: int = -1,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """As `torch.fft.fft`. The result is complex, with n points along dim."""
    return _transform(input, n, (dim,), "n", norm, False, out)


@stands_in_for(_widening(torch.fft.ifft), _TYPES)
def ifft(
    input: Tensor,
    n: int | None = None,
    dim: int = -1,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """As `torch.fft.ifft`. The result is complex, with n points along dim."""
    return _transform(input, n, (dim,), "n", norm, True, out)


@stands_in_for(_widening(torch.fft.fft2), _TYPES)
def fft2(
    input: Tensor,
    s: Shape | None = None,
    dim: PerAxis | None = (-2, -1),
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """As `torch.fft.fft2`. input is (..., h, w), and the complex result has frames of size s."""
    return _transform(input, s, dim, "s", norm, False, out)


@stands_in_for(_widening(torch.fft.ifft2), _TYPES)
def ifft2(
    input: Tensor,
    s: Shape | None = None,
    dim: PerAxis | None = (-2, -1),
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """As `torch.fft.ifft2`. input is (..., h, w), and the complex result has frames of size s."""
    return _transform(input, s, dim, "s", norm, True, out)


@stands_in_for(_widening(torch.fft.fftn), _TYPES)
def fftn(
    input: Tensor,
    s: Shape | None = None,
    dim: PerAxis | None = None,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """As `torch.fft.fftn`. The result is complex, with the lengths s along dim."""
    return _transform(input, s, dim, "s", norm, False, out)


@stands_in_for(_widening(torch.fft.ifftn), _TYPES)
def ifftn(
    input: Tensor,
    s: Shape | None = None,
    dim: PerAxis | None = None,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """As `torch.fft.ifftn`. The result is complex, with the lengths s along dim."""
    return _transform(input, s, dim, "s", norm, True, out)


@stands_in_for(_widening_reals(torch.fft.rfft), _TYPES)
def rfft(
    input: Tensor,
    n: int | None = None,
    dim: int = -1,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """As `torch.fft.rfft`. A 16-bit signal has a complex64 spectrum.

    An axis of n points becomes one of n // 2 + 1 bins.
    """
    return _to_bins(input, n, (dim,), "n", norm, out)


@stands_in_for(_narrowing(torch.fft.irfft), _TYPES)
def irfft(
    input: Tensor,
    n: int | None = None,
    dim: int = -1,
    norm: str | None = None,
    *,
    dtype: torch.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """As `torch.fft.irfft`, with a result of any real floating-point dtype.

    An axis of m bins becomes one of n points, by default 2 * (m - 1).
    """
    return _from_bins(input, n, (dim,), "n", norm, dtype, out)


@stands_in_for(_widening_reals(torch.fft.rfft2), _TYPES)
def rfft2(
    input: Tensor,
    s: Shape | None = None,
    dim: PerAxis | None = (-2, -1),
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """As `torch.fft.rfft2`. A 16-bit signal has a complex64 spectrum.

    input is (..., h, w), and the result is (..., h, w // 2 + 1).
    """
    return _to_bins(input, s, dim, "s", norm, out)


@stands_in_for(_narrowing(torch.fft.irfft2), _TYPES)
def irfft2(
    input: Tensor,
    s: Shape | None = None,
    dim: PerAxis | None = (-2, -1),
    norm: str | None = None,
    *,
    dtype: torch.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """As `torch.fft.irfft2`, with a result of any real floating-point dtype.

    input is (..., h, m). The frames of the result have the size s, by default (h, 2 * (m - 1)).
    """
    return _from_bins(input, s, dim, "s", norm, dtype, out)


@stands_in_for(_widening_reals(torch.fft.rfftn), _TYPES)
def rfftn(
    input: Tensor,
    s: Shape | None = None,
    dim: PerAxis | None = None,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """As `torch.fft.rfftn`. A 16-bit signal has a complex64 spectrum.

    The last axis of dim goes from n points to n // 2 + 1 bins.
    """
    return _to_bins(input, s, dim, "s", norm, out)


@stands_in_for(_narrowing(torch.fft.irfftn), _TYPES)
def irfftn(
    input: Tensor,
    s: Shape | None = None,
    dim: PerAxis | None = None,
    norm: str | None = None,
    *,
    dtype: torch.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """As `torch.fft.irfftn`, with a result of any real floating-point dtype.

    The axes of dim get the lengths s. Without s, the last goes from m bins to 2 * (m - 1) points.
    """
    return _from_bins(input, s, dim, "s", norm, dtype, out)


def _shift(input: Tensor, dim: PerAxis | None, inverse: bool) -> Tensor:
    rank, dtype = require_tensor("input", input).dim(), input.dtype
    axes = tuple(range(rank)) if dim is None else as_tuple(dim)
    carrier = _MOVED_AS.get(dtype)
    if carrier is None:
        return operators.shift(input, axes, inverse, True)
    recast = Tensor.view if carrier.itemsize == dtype.itemsize else Tensor.to
    return recast(operators.shift(recast(input, carrier), axes, inverse, True), dtype)


@stands_in_for(torch.fft.fftshift, _TYPES)
def fftshift(input: Tensor, dim: PerAxis | None = None) -> Tensor:
    """As `torch.fft.fftshift`. The result has the shape and the type of input."""
    return _shift(input, dim, False)


@stands_in_for(torch.fft.ifftshift, _TYPES)
def ifftshift(input: Tensor, dim: PerAxis | None = None) -> Tensor:
    """As `torch.fft.ifftshift`. The result has the shape and the type of input."""
    return _shift(input, dim, True)


def _centered(x: Tensor, inverse: bool) -> Tensor:
    x = _as(x, _complex_type(x=x))
    passes.require_frames("x", x.shape)
    return operators.transform(x, (-2, -1), inverse, _core.NORM_ORTHO, True)


@one_node
def centered_fft2(x: Tensor) -> Tensor:
    """fftshift(fft2(ifftshift(x), norm="ortho")) over the last two axes, fused.

    x and the complex result are (..., h, w).

    Raises:
        ValueError: x has fewer than two axes, or empty frames.
    """
    return _centered(x, False)


@one_node
def centered_ifft2(x: Tensor) -> Tensor:
    """The inverse of `centered_fft2`.

    x and the complex result are (..., h, w).

    Raises:
        ValueError: x has fewer than two axes, or empty frames.
    """
    return _centered(x, True)


def _centered_along(x: Tensor, dim: PerAxis | None, inverse: bool) -> Tensor:
    x = _as(x, _complex_type(x=x))
    axes, _ = passes.axes_and_shape(x.shape, None, dim, "s")
    return operators.transform(x, axes, inverse, _core.NORM_ORTHO, True)


@one_node
def centered_fftn(x: Tensor, dim: PerAxis | None = None) -> Tensor:
    """fftshift(fftn(ifftshift(x), norm="ortho")) along dim, or along every axis, fused.

    The result is complex, and has the shape of x.

    Raises:
        ValueError: An axis is empty, out of range or named twice.
    """
    return _centered_along(x, dim, False)


@one_node
def centered_ifftn(x: Tensor, dim: PerAxis | None = None) -> Tensor:
    """The inverse of `centered_fftn`.

    The result is complex, and has the shape of x.

    Raises:
        ValueError: An axis is empty, out of range or named twice.
    """
    return _centered_along(x, dim, True)


@one_node
def filter2(x: Tensor, h: Tensor) -> Tensor:
    """ifft2(fft2(x) * h), fused.

    x is (..., rows, columns), and h broadcasts against it. The result is complex, of their common
    shape.

    Raises:
        ValueError: x has fewer than two axes, or h does not broadcast or would enlarge the frames.
    """
    dtype = _complex_type(x=x, h=h)
    return operators.filter2(_as(x, dtype), _as(h, dtype), False)


@one_node
def project_modulus2(x: Tensor, modulus: Tensor, *, residual: bool = False) -> Tensor:
    """Gives the spectrum of each frame these moduli: ifft2(sign(fft2(x)) * modulus), fused.

    x is (..., h, w), and modulus broadcasts against it. The result is complex, of their common
    shape. With residual, it is x less that projection.

    Raises:
        ValueError: x has fewer than two axes, or modulus does not broadcast or would enlarge the
            frames.
        TypeError: modulus is complex.
    """
    dtype = _complex_type(x=x, modulus=modulus)
    if modulus.is_complex():
        raise TypeError(f"modulus: expected a real type, got {modulus.dtype}")
    return operators.project_modulus2(
        _as(x, dtype), _as(modulus, _real_part(dtype)), bool(residual)
    )


@one_node
def rfilter2(x: Tensor, h: Tensor) -> Tensor:
    """irfft2(rfft2(x) * h), fused, with the frames and the type of x.

    x is real (..., rows, columns), and h broadcasts against its half spectra
    (..., rows, columns // 2 + 1).

    Raises:
        ValueError: x has fewer than two axes, or h does not broadcast or would enlarge the frames.
        TypeError: x is complex.
    """
    x = _signal("x", x)
    return operators.rfilter2(x, _as(require_tensor("h", h), _complex_type(x=x)), False)


@one_node
def fft_conv1d(x: Tensor, kernel: Tensor) -> Tensor:
    """The causal convolution y[t] = sum of kernel[j] * x[t - j], with the size and the type of x.

    x is (..., channels, length), and kernel is (channels, taps) or broadcasts in another way. There
    may be any number of taps.

    Raises:
        ValueError: x has no axes, or the leading axes of kernel do not broadcast.
        TypeError: x or kernel is complex.
    """
    x, kernel = _signal("x", x), _signal("kernel", kernel)
    if torch.float64 in (x.dtype, kernel.dtype):
        kernel = _as(kernel, _real_part(_complex_type(x=x)))
    return operators.fft_conv1d(x, kernel, False)


@one_node
def sense_normal(x: Tensor, maps: Tensor, mask: Tensor) -> Tensor:
    """The sum over coils of conj(maps) * centered_ifft2(mask * centered_fft2(maps * x)), fused.

    x and the result are (..., h, w), and maps is (..., coils, h, w). mask is real or boolean, and
    broadcasts to the shape of x. Both x and mask may instead have an axis for the coils.

    Raises:
        ValueError: maps has fewer than three axes, or the shapes do not agree.
        TypeError: mask is complex.
    """
    dtype = _complex_type(x=x, maps=maps)
    if require_tensor("mask", mask).is_complex():
        raise TypeError(f"mask: expected a real or boolean type, got {mask.dtype}")
    if mask.dtype not in REAL:
        mask = mask.view(torch.uint8) if mask.dtype == torch.bool else mask.to(_real_part(dtype))
    return operators.sense_normal(_as(x, dtype), _as(maps, dtype), mask)


def _for_patches(corners: Tensor, **tensors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The first tensor, the corners and the second, in types that the passes take."""
    dtype = _complex_type(**tensors)
    if not any(one.is_complex() for one in tensors.values()):
        dtype = _real_part(dtype)
    if require_tensor("corners", corners).dtype in _OTHER_INTEGERS:
        corners = corners.long()
    elif corners.dtype == torch.uint64:
        signed = corners.view(torch.int64)
        corners = signed.masked_fill(signed < 0, 2**62)  # which misses any image too
    first, second = tensors.values()
    return _as(first, dtype), corners, _as(second, dtype)


@one_node
def gather_patches(image: Tensor, corners: Tensor, probe: Tensor) -> Tensor:
    """Cuts patches of the probe's size from image (..., h, w), and multiplies them by the probe.

    corners is (n, 2): the row and column of each patch's first pixel. Pixels outside the image are
    zero. The result is (..., n, p, q), to which probe broadcasts.

    Raises:
        ValueError: corners is not (n, 2), or probe does not broadcast to the patches.
        TypeError: corners is not of an integer type.
    """
    return patch_operators.gather(*_for_patches(corners, image=image, probe=probe))


@one_node
def scatter_patches(patches: Tensor, corners: Tensor, probe: Tensor, shape: Shape) -> Tensor:
    """The adjoint of gather_patches: adds conj(probe) * patches to zeros, in a fixed order.

    patches is (..., n, p, q) and corners is (n, 2). The result is an image of shape, (..., h, w).
    What lies outside it is dropped.

    Raises:
        ValueError: The shapes of patches, corners and probe do not agree with each other or with
            shape.
        TypeError: corners is not of an integer type.
    """
    tensors = _for_patches(corners, patches=patches, probe=probe)
    return patch_operators.scatter(*tensors, as_tuple(shape))
