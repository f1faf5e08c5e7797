"""The complex transforms of `torch.fft`, and the fused transforms of imaging."""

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
from lamina.torch._stand_in import INEXACT, stands_in_for
from lamina.torch._tensors import require_tensor

__all__ = [
    "centered_fft2",
    "centered_ifft2",
    "fft",
    "fft2",
    "fftn",
    "fftshift",
    "filter2",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "project_modulus2",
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
    if lengths is not None:
        for axis in axes:
            x = x.narrow(axis, 0, min(shape[axis], x.shape[axis]))
        if shape != x.shape:
            missing = [shape[axis] - x.shape[axis] for axis in reversed(range(len(shape)))]
            x = torch.nn.functional.pad(x, [side for size in missing for side in (0, size)])
    y = operators.transform(x, axes, inverse, passes.norm_code(norm), False, True)
    if out is None:
        return y
    if not require_tensor("out", out).is_complex():
        raise TypeError(f"out: expected a complex type, got {out.dtype}")
    return out.resize_(y.shape).copy_(y)


@stands_in_for(_widening(torch.fft.fft), _TYPES)
def fft(
    input: Tensor,
    n: int | None = None,
    dim: int = -1,
    norm: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """As `torch.fft.fft`."""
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
    """As `torch.fft.ifft`."""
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
    """As `torch.fft.fft2`."""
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
    """As `torch.fft.ifft2`."""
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
    """As `torch.fft.fftn`."""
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
    """As `torch.fft.ifftn`."""
    return _transform(input, s, dim, "s", norm, True, out)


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
    """As `torch.fft.fftshift`."""
    return _shift(input, dim, False)


@stands_in_for(torch.fft.ifftshift, _TYPES)
def ifftshift(input: Tensor, dim: PerAxis | None = None) -> Tensor:
    """As `torch.fft.ifftshift`."""
    return _shift(input, dim, True)


def _centered(x: Tensor, inverse: bool) -> Tensor:
    x = _as(x, _complex_type(x=x))
    passes.require_frames("x", x.shape)
    return operators.transform(x, (-2, -1), inverse, _core.NORM_ORTHO, True)


@one_node
def centered_fft2(x: Tensor) -> Tensor:
    """fftshift(fft2(ifftshift(x), norm="ortho")) over the last two axes, fused."""
    return _centered(x, False)


@one_node
def centered_ifft2(x: Tensor) -> Tensor:
    """The inverse of centered_fft2."""
    return _centered(x, True)


@one_node
def filter2(x: Tensor, h: Tensor) -> Tensor:
    """ifft2(fft2(x) * h), fused. h broadcasts."""
    dtype = _complex_type(x=x, h=h)
    return operators.filter2(_as(x, dtype), _as(h, dtype), False)


@one_node
def project_modulus2(x: Tensor, modulus: Tensor) -> Tensor:
    """ifft2(sgn(fft2(x)) * modulus), fused. modulus is real, and broadcasts."""
    dtype = _complex_type(x=x, modulus=modulus)
    if modulus.is_complex():
        raise TypeError(f"modulus: expected a real type, got {modulus.dtype}")
    real = torch.float64 if dtype == torch.complex128 else torch.float32
    return operators.project_modulus2(_as(x, dtype), _as(modulus, real))
