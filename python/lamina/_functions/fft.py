"""Fourier transforms, with the arguments of `torch.fft`, and their gradients.

Real input is promoted to complex. Gradients follow PyTorch's convention: each is the adjoint
applied to grad_output. That of a real argument is the real part of the result.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lamina import _core
from lamina._array import as_numbers, as_type, dtype_name, layout_of, run
from lamina._functions import ArrayLike, Out, Result
from lamina._functions.elementwise import copy
from lamina._passes import elementwise
from lamina._passes import fft as passes
from lamina._passes.arguments import PerAxis, as_tuple, require_shape
from lamina._passes.arithmetic import common_type
from lamina._passes.call import Call
from lamina._passes.layout import DTYPES, REAL_OF, Layout, Shape

_FRAME = (-2, -1)


def complex_type(*layouts: Layout) -> str:
    """Integers count as float64, as in NumPy, but a mask of bytes widens no other operand."""
    counted = [one for one in layouts if one.dtype != "uint8"] or layouts
    dtypes = {one.name: "float64" if "int" in one.dtype else one.dtype for one in counted}
    return common_type(dtypes, is_complex=True)


def _copy_corner(source: Layout, target: Layout) -> Call:
    corner = tuple(map(min, source.shape, target.shape))
    return elementwise.copy_into(source._replace(shape=corner), target._replace(shape=corner))


def _zeros(_: Layout, dtype: str, shape: Shape) -> Call:
    return elementwise.call(_core.FILL, Layout.packed("output", dtype, shape))


def signal_type(layout: Layout) -> str:
    if layout.dtype in REAL_OF:
        raise TypeError(f"{layout.name}: expected a real type, got {layout.dtype}")
    return "float64" if "int" in layout.dtype else layout.dtype


def _resized(input: ArrayLike, name: str, shape: Shape, dtype: str | None = None) -> Result:
    """input in a type, by default complex, cut or padded with zeros at the end of each axis."""
    layout = layout_of(input, name)
    dtype = dtype or complex_type(layout)
    if layout.shape == tuple(shape):
        return as_type(input, name, dtype)
    resized = run(_zeros, {name: input}, dtype, shape)
    run(_copy_corner, {name: input, "output": resized})
    return resized


def _transform(input: ArrayLike, name: str, shape: Shape, out: Out, *parameters: Any) -> Result:
    x = _resized(input, name, shape)
    # A copy is ours to overwrite.
    return run(
        passes.transform, {name: x}, *parameters, out=x if out is None and x is not input else out
    )


def _either(dim: Any, alias: Any) -> Any:
    return dim if alias is None else alias


@dataclass(frozen=True)
class _Direction:
    """The transforms of one direction. Its bound methods are the public functions."""

    inverse: bool

    def _forward(
        self, input: ArrayLike, lengths: Any, dim: Any, name: str, norm: str | None, out: Out
    ) -> Result:
        input = as_numbers(input, "input")
        axes, shape = passes.axes_and_shape(layout_of(input, "input").shape, lengths, dim, name)
        parameters = axes, self.inverse, passes.norm_code(norm), False
        return _transform(input, "input", shape, out, *parameters)

    def _backward(
        self,
        grad_output: ArrayLike,
        input_shape: Shape | None,
        lengths: Any,
        dim: Any,
        name: str,
        norm: str | None,
    ) -> Result:
        found = layout_of(grad_output, "grad_output").shape
        input_shape = found if input_shape is None else require_shape("input_shape", input_shape)
        axes, shape = passes.axes_and_shape(input_shape, lengths, dim, name)
        if found != shape:
            raise ValueError(f"grad_output: expected the shape {shape}, got {found}")
        parameters = axes, not self.inverse, passes.ADJOINT_NORMS[passes.norm_code(norm)], False
        gradient = _transform(grad_output, "grad_output", shape, None, *parameters)
        return _resized(gradient, "grad_output", input_shape)

    def one(
        self,
        input: ArrayLike,
        n: int | None = None,
        dim: int = -1,
        norm: str | None = None,
        *,
        axis: int | None = None,
        out: Out = None,
    ) -> Result:
        """The Fourier transform along one axis, or for ifft its inverse.

        The axis is first cut, or padded with zeros, to n points. The result is complex, and keeps
        the other axes. That axis has n points, or n // 2 + 1 for rfft. axis is NumPy's word for
        dim. norm is "backward" (the default), "ortho" or "forward", as in NumPy.

        Raises:
            ValueError: n is under 1, dim is out of range, or norm is unknown.
            TypeError: The input of a real transform is complex.
        """
        return self._forward(input, n, (_either(dim, axis),), "n", norm, out)

    def two(
        self,
        input: ArrayLike,
        s: Shape | None = None,
        dim: PerAxis | None = _FRAME,
        norm: str | None = None,
        *,
        axes: PerAxis | None = _FRAME,
        out: Out = None,
    ) -> Result:
        """The Fourier transform of each frame of (..., h, w), or for ifft2 its inverse.

        The frames are first cut, or padded with zeros, to the size s. The result is complex
        (..., h, w), or (..., h, w // 2 + 1) for rfft2. axes is NumPy's word for dim. norm is
        "backward" (the default), "ortho" or "forward", as in NumPy.

        Raises:
            ValueError: A length is under 1, an axis is out of range or named twice, or norm is
                unknown.
            TypeError: The input of a real transform is complex.
        """
        return self._forward(input, s, dim if axes is _FRAME else axes, "s", norm, out)

    def many(
        self,
        input: ArrayLike,
        s: Shape | None = None,
        dim: PerAxis | None = None,
        norm: str | None = None,
        *,
        axes: PerAxis | None = None,
        out: Out = None,
    ) -> Result:
        """The Fourier transform along dim, the last len(s) axes or all; for ifftn, its inverse.

        Those axes are first cut, or padded with zeros, to the lengths s. The result is complex and
        has that shape, but rfftn keeps only n // 2 + 1 of the n points of the last such axis. axes
        is NumPy's word for dim. norm is "backward" (the default), "ortho" or "forward", as in
        NumPy.

        Raises:
            ValueError: A length is under 1, an axis is out of range or named twice, or norm is
                unknown.
            TypeError: The input of a real transform is complex.
        """
        return self._forward(input, s, _either(dim, axes), "s", norm, out)

    def one_backward(
        self,
        grad_output: ArrayLike,
        input_shape: Shape | None = None,
        n: int | None = None,
        dim: int = -1,
        norm: str | None = None,
    ) -> Result:
        """The gradient of the input, of input_shape.

        The options are the forward function's. input_shape is needed where n changed the shape, and
        always for the transform of a real signal.

        Raises:
            ValueError: grad_output does not have the shape of the forward function's result, or
                input_shape is needed.
        """
        return self._backward(grad_output, input_shape, n, (dim,), "n", norm)

    def two_backward(
        self,
        grad_output: ArrayLike,
        input_shape: Shape | None = None,
        s: Shape | None = None,
        dim: PerAxis | None = _FRAME,
        norm: str | None = None,
    ) -> Result:
        """The gradient of the input, of input_shape.

        The options are the forward function's. input_shape is needed where s changed the shape, and
        always for the transform of a real signal.

        Raises:
            ValueError: grad_output does not have the shape of the forward function's result, or
                input_shape is needed.
        """
        return self._backward(grad_output, input_shape, s, dim, "s", norm)

    def many_backward(
        self,
        grad_output: ArrayLike,
        input_shape: Shape | None = None,
        s: Shape | None = None,
        dim: PerAxis | None = None,
        norm: str | None = None,
    ) -> Result:
        """The gradient of the input, of input_shape.

        The options are the forward function's. input_shape is needed where s changed the shape, and
        always for the transform of a real signal.

        Raises:
            ValueError: grad_output does not have the shape of the forward function's result, or
                input_shape is needed.
        """
        return self._backward(grad_output, input_shape, s, dim, "s", norm)

    def _shift(self, input: ArrayLike, name: str, dim: PerAxis | None, out: Out) -> Result:
        def describe(x: Layout) -> Call:
            return passes.shift(x, range(x.rank) if dim is None else as_tuple(dim), self.inverse)

        if (
            not isinstance(input, np.ndarray)
            or input.dtype.name in DTYPES
            or input.dtype.kind not in "biu"
        ):
            return run(describe, {name: input}, out=out)
        # Every other integer survives the way through int64, if only as bits.
        shifted = run(describe, {name: input.astype(np.int64)}).astype(input.dtype)
        if out is None:
            return shifted
        if not isinstance(out, np.ndarray) or (out.dtype, out.shape) != (input.dtype, input.shape):
            raise TypeError(f"out: expected a NumPy array of the type and the shape of {name}")
        out[...] = shifted
        return out

    def shift(
        self,
        input: ArrayLike,
        dim: PerAxis | None = None,
        *,
        axes: PerAxis | None = None,
        out: Out = None,
    ) -> Result:
        """Moves index 0 of dim, or of every axis, to the centre; ifftshift moves it back.

        The result has the shape and the type of input. axes is NumPy's word for dim.

        Raises:
            ValueError: An axis is out of range.
        """
        return self._shift(input, "input", _either(dim, axes), out)

    def shift_as_gradient(self, grad_output: ArrayLike, dim: PerAxis | None = None) -> Result:
        """The gradient of the input, in its shape: the opposite shift.

        Raises:
            ValueError: An axis is out of range.
        """
        return self._shift(grad_output, "grad_output", dim, None)

    def _centered(self, x: ArrayLike, name: str, out: Out) -> Result:
        x = as_numbers(x, name)
        shape = layout_of(x, name).shape
        passes.require_frames(name, shape)
        return _transform(x, name, shape, out, _FRAME, self.inverse, _core.NORM_ORTHO, True)

    def centered(self, x: ArrayLike, *, out: Out = None) -> Result:
        """ifftshift, the orthonormal transform and fftshift over the last two axes, in one pass.

        x and the complex result are (..., h, w). centered_ifft2 is the inverse of centered_fft2.

        Raises:
            ValueError: x has fewer than two axes, or empty frames.
        """
        return self._centered(x, "x", out)

    def centered_as_gradient(self, grad_output: ArrayLike) -> Result:
        """The gradient of x: the opposite transform of grad_output (..., h, w).

        Raises:
            ValueError: grad_output has fewer than two axes, or empty frames.
        """
        return self._centered(grad_output, "grad_output", None)

    def _centered_along(self, x: ArrayLike, name: str, dim: PerAxis | None, out: Out) -> Result:
        x = as_numbers(x, name)
        axes, shape = passes.axes_and_shape(layout_of(x, name).shape, None, dim, "s")
        return _transform(x, name, shape, out, axes, self.inverse, _core.NORM_ORTHO, True)

    def centered_many(
        self,
        x: ArrayLike,
        dim: PerAxis | None = None,
        *,
        axes: PerAxis | None = None,
        out: Out = None,
    ) -> Result:
        """ifftshift, the orthonormal transform and fftshift along dim, or along every axis.

        The result is complex, and has the shape of x. centered_ifftn is the inverse of
        centered_fftn.

        Raises:
            ValueError: An axis is empty, out of range or named twice.
        """
        return self._centered_along(x, "x", _either(dim, axes), out)

    def centered_many_as_gradient(
        self, grad_output: ArrayLike, dim: PerAxis | None = None
    ) -> Result:
        """The gradient of x, in its shape: the opposite transform.

        Raises:
            ValueError: An axis is empty, out of range or named twice.
        """
        return self._centered_along(grad_output, "grad_output", dim, None)


class _RealDirection(_Direction):
    """The same between real signals and half of their spectra."""

    def _real(
        self,
        input: ArrayLike,
        name: str,
        shapes: Any,
        norm: str | None,
        backward: bool,
        dtype: Any = None,
        out: Out = None,
    ) -> Result:
        axes, signal, bins = shapes
        layout = layout_of(input, name)
        if self.inverse == backward:
            written = wanted = signal_type(layout)
            x = _resized(input, name, signal, written)
        else:
            wanted = REAL_OF[complex_type(layout)] if dtype is None else dtype_name(dtype)
            if "float" not in wanted:
                raise TypeError(f"dtype: expected a real floating-point type, got {wanted}")
            spectrum = "complex128" if wanted == "float64" else complex_type(layout)
            written = "float64" if spectrum == "complex128" else wanted
            x = _resized(input, name, bins, spectrum)
        options = axes, self.inverse, passes.norm_code(norm), signal[axes[-1]], written, backward
        if written == wanted:
            return run(passes.real_transform, {name: x}, *options, out=out)
        return copy(run(passes.real_transform, {name: x}, *options), wanted, out=out)

    def _forward(
        self,
        input: ArrayLike,
        lengths: Any,
        dim: Any,
        name: str,
        norm: str | None,
        out: Out,
        dtype: Any = None,
    ) -> Result:
        input = as_numbers(input, "input")
        shapes = passes.real_shapes(
            layout_of(input, "input").shape, lengths, dim, name, self.inverse
        )
        return self._real(input, "input", shapes, norm, False, dtype, out)

    def _backward(
        self,
        grad_output: ArrayLike,
        input_shape: Shape | None,
        lengths: Any,
        dim: Any,
        name: str,
        norm: str | None,
    ) -> Result:
        found = layout_of(grad_output, "grad_output").shape
        if input_shape is None:
            if not self.inverse:
                raise ValueError("input_shape: is needed, since two lengths have as many bins")
            axes, _ = passes.axes_and_shape(found, lengths, dim, name)
            shapes = passes.real_shapes(found, None, axes, name, False)
            input_shape = shapes[2]
        else:
            input_shape = require_shape("input_shape", input_shape)
            shapes = passes.real_shapes(input_shape, lengths, dim, name, self.inverse)
        expected = shapes[1 if self.inverse else 2]
        if found != expected:
            raise ValueError(f"grad_output: expected the shape {expected}, got {found}")
        gradient = self._real(grad_output, "grad_output", shapes, norm, True)
        return _resized(gradient, "grad_output", input_shape, layout_of(gradient, "output").dtype)


_FORWARD, _INVERSE = _Direction(inverse=False), _Direction(inverse=True)

fft, fft_backward = _FORWARD.one, _FORWARD.one_backward
ifft, ifft_backward = _INVERSE.one, _INVERSE.one_backward
fft2, fft2_backward = _FORWARD.two, _FORWARD.two_backward
ifft2, ifft2_backward = _INVERSE.two, _INVERSE.two_backward
fftn, fftn_backward = _FORWARD.many, _FORWARD.many_backward
ifftn, ifftn_backward = _INVERSE.many, _INVERSE.many_backward
fftshift, fftshift_backward = _FORWARD.shift, _INVERSE.shift_as_gradient
ifftshift, ifftshift_backward = _INVERSE.shift, _FORWARD.shift_as_gradient
centered_fft2, centered_fft2_backward = _FORWARD.centered, _INVERSE.centered_as_gradient
centered_ifft2, centered_ifft2_backward = _INVERSE.centered, _FORWARD.centered_as_gradient
centered_fftn, centered_fftn_backward = _FORWARD.centered_many, _INVERSE.centered_many_as_gradient
centered_ifftn, centered_ifftn_backward = _INVERSE.centered_many, _FORWARD.centered_many_as_gradient

_TO_BINS, _FROM_BINS = _RealDirection(inverse=False), _RealDirection(inverse=True)

rfft, rfft_backward, irfft_backward = _TO_BINS.one, _TO_BINS.one_backward, _FROM_BINS.one_backward
rfft2, rfft2_backward, irfft2_backward = (
    _TO_BINS.two,
    _TO_BINS.two_backward,
    _FROM_BINS.two_backward,
)
rfftn, rfftn_backward, irfftn_backward = (
    _TO_BINS.many,
    _TO_BINS.many_backward,
    _FROM_BINS.many_backward,
)


def irfft(
    input: ArrayLike,
    n: int | None = None,
    dim: int = -1,
    norm: str | None = None,
    *,
    axis: int | None = None,
    dtype: Any = None,
    out: Out = None,
) -> Result:
    """The real signal of n points, and of any floating-point dtype, that has this half spectrum.

    An axis of m bins becomes one of n points, by default 2 * (m - 1). The other axes stay.

    Raises:
        ValueError: n is under 1, dim is out of range, or norm is unknown.
        TypeError: dtype is not a real floating-point type.
    """
    return _FROM_BINS._forward(input, n, (_either(dim, axis),), "n", norm, out, dtype)


def irfft2(
    input: ArrayLike,
    s: Shape | None = None,
    dim: PerAxis | None = _FRAME,
    norm: str | None = None,
    *,
    axes: PerAxis | None = _FRAME,
    dtype: Any = None,
    out: Out = None,
) -> Result:
    """The real frames, of the size s, that have these half spectra.

    input is (..., h, m). Without s, the result is (..., h, 2 * (m - 1)).

    Raises:
        ValueError: A length is under 1, an axis is out of range or named twice, or norm is unknown.
        TypeError: dtype is not a real floating-point type.
    """
    return _FROM_BINS._forward(input, s, dim if axes is _FRAME else axes, "s", norm, out, dtype)


def irfftn(
    input: ArrayLike,
    s: Shape | None = None,
    dim: PerAxis | None = None,
    norm: str | None = None,
    *,
    axes: PerAxis | None = None,
    dtype: Any = None,
    out: Out = None,
) -> Result:
    """As `irfft`, along dim, the last len(s) axes, or all.

    Those axes get the lengths s. Without s, the last of them goes from m bins to 2 * (m - 1)
    points.

    Raises:
        ValueError: A length is under 1, an axis is out of range or named twice, or norm is unknown.
        TypeError: dtype is not a real floating-point type.
    """
    return _FROM_BINS._forward(input, s, _either(dim, axes), "s", norm, out, dtype)
