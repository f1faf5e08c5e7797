"""The fused transforms of imaging and of long convolutions."""

import torch
from torch import Tensor

from lamina import _core
from lamina._passes import fft as passes
from lamina._passes.arguments import PerAxis, as_tuple
from lamina._passes.layout import Shape
from lamina.torch._fx import one_node
from lamina.torch._operators import fft as operators
from lamina.torch._operators import patches as patch_operators
from lamina.torch._stand_in import REAL
from lamina.torch._tensors import require_tensor
from lamina.torch.fft._dtypes import as_signal, as_type, complex_type, real_part

_OTHER_INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.uint16, torch.uint32)


def _centered(x: Tensor, inverse: bool) -> Tensor:
    x = as_type(x, complex_type(x=x))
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
    x = as_type(x, complex_type(x=x))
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
    dtype = complex_type(x=x, h=h)
    return operators.filter2(as_type(x, dtype), as_type(h, dtype), False)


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
    dtype = complex_type(x=x, modulus=modulus)
    if modulus.is_complex():
        raise TypeError(f"modulus: expected a real type, got {modulus.dtype}")
    return operators.project_modulus2(
        as_type(x, dtype), as_type(modulus, real_part(dtype)), bool(residual)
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
    x = as_signal("x", x)
    return operators.rfilter2(x, as_type(require_tensor("h", h), complex_type(x=x)), False)


@one_node
def fft_conv1d(x: Tensor, kernel: Tensor) -> Tensor:
    """The causal convolution y[t] = sum of kernel[j] * x[t - j], with the size and the type of x.

    x is (..., channels, length), and kernel is (channels, taps) or broadcasts in another way. There
    may be any number of taps.

    Raises:
        ValueError: x has no axes, or the leading axes of kernel do not broadcast.
        TypeError: x or kernel is complex.
    """
    x, kernel = as_signal("x", x), as_signal("kernel", kernel)
    if torch.float64 in (x.dtype, kernel.dtype):
        kernel = as_type(kernel, real_part(complex_type(x=x)))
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
    dtype = complex_type(x=x, maps=maps)
    if require_tensor("mask", mask).is_complex():
        raise TypeError(f"mask: expected a real or boolean type, got {mask.dtype}")
    if mask.dtype not in REAL:
        mask = mask.view(torch.uint8) if mask.dtype == torch.bool else mask.to(real_part(dtype))
    return operators.sense_normal(as_type(x, dtype), as_type(maps, dtype), mask)


def _for_patches(corners: Tensor, **tensors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The first tensor, the corners and the second, in types that the passes take."""
    dtype = complex_type(**tensors)
    if not any(one.is_complex() for one in tensors.values()):
        dtype = real_part(dtype)
    if require_tensor("corners", corners).dtype in _OTHER_INTEGERS:
        corners = corners.long()
    elif corners.dtype == torch.uint64:
        signed = corners.view(torch.int64)
        corners = signed.masked_fill(signed < 0, 2**62)  # which misses any image too
    first, second = tensors.values()
    return as_type(first, dtype), corners, as_type(second, dtype)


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
