"""The transforms and shifts that `torch.fft` has too."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from lamina._passes import fft as passes
from lamina._passes.arguments import PerAxis, as_tuple
from lamina._passes.layout import Shape
from lamina.torch._operators import fft as operators
from lamina.torch._stand_in import INEXACT, REAL, stands_in_for
from lamina.torch._tensors import dtype_of, require_tensor
from lamina.torch.fft._dtypes import as_signal, as_type, complex_type, real_part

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
        y = stock(as_type(input, _spectrum_type(input, dtype)), *arguments, **options)
        return _into(out, y.to(dtype))

    return call


def _signal_type(input: Tensor, dtype: torch.dtype | None) -> torch.dtype | None:
    """Of an inverse real transform, or None for the parts of its spectrum."""
    is_half = require_tensor("input", input).dtype in (torch.float16, torch.complex32)
    return torch.float16 if dtype is None and is_half else dtype


def _spectrum_type(input: Tensor, dtype: torch.dtype | None) -> torch.dtype:
    if dtype is not None and not (isinstance(dtype, torch.dtype) and dtype in REAL):
        raise TypeError(f"dtype: expected a real floating-point type, got {dtype}")
    return torch.complex128 if dtype == torch.float64 else complex_type(input=input)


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
    x = as_type(input, complex_type(input=input))
    axes, shape = passes.axes_and_shape(x.shape, lengths, dim, name)
    code = passes.norm_code(norm)
    return _into(out, operators.transform(_resized(x, shape), axes, inverse, code, False, True))


def _to_bins(
    input: Tensor, lengths: Any, dim: Any, name: str, norm: str | None, out: Tensor | None
) -> Tensor:
    x = as_signal("input", input)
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
    x = as_type(input, _spectrum_type(input, dtype))
    axes, shape, bins = passes.real_shapes(x.shape, lengths, dim, name, True)
    written = dtype if dtype and x.dtype == torch.complex64 else real_part(x.dtype)
    options = (
        passes.norm_code(norm),
        shape[axes[-1]],
        str(written).removeprefix("torch."),
        False,
        True,
    )
    y = operators.real_transform(_resized(x, bins), axes, True, *options)
    return _into(out, as_type(y, dtype or written))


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
