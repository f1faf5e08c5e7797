"""Fourier transforms, with the arguments of `torch.fft`, and their gradients.

Real input is promoted to complex. Gradients follow PyTorch's convention: each is the adjoint
applied to grad_output. That of a real argument is the real part of the result.
"""

from dataclasses import dataclass
from typing import Any

from lamina import _core
from lamina._array import as_mask, as_type, layout_of, run
from lamina._functions import ArrayLike, Out, Result
from lamina._functions.reduce import sum_to
from lamina._passes import elementwise
from lamina._passes import fft as passes
from lamina._passes.arguments import PerAxis, as_tuple, require_shape
from lamina._passes.arithmetic import common_type
from lamina._passes.call import Call
from lamina._passes.layout import REAL_OF, Layout, Shape

_FRAME = (-2, -1)


def _complex_type(*layouts: Layout) -> str:
    """Integers count as float64, as in NumPy, but a mask of bytes widens no other operand."""
    counted = [one for one in layouts if one.dtype != "uint8"] or layouts
    dtypes = {one.name: "float64" if "int" in one.dtype else one.dtype for one in counted}
    return common_type(dtypes, is_complex=True)


def _copy_corner(source: Layout, target: Layout) -> Call:
    corner = tuple(map(min, source.shape, target.shape))
    return elementwise.copy_into(source._replace(shape=corner), target._replace(shape=corner))


def _zeros(_: Layout, dtype: str, shape: Shape) -> Call:
    return elementwise.call(_core.FILL, Layout.packed("output", dtype, shape))


def _resized(input: ArrayLike, name: str, shape: Shape) -> Result:
    """input as complex numbers, cut or padded with zeros at the end of each axis."""
    layout = layout_of(input, name)
    if layout.shape == shape:
        return as_type(input, name, _complex_type(layout))
    resized = run(_zeros, {name: input}, _complex_type(layout), shape)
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
        input = as_mask(input, "input")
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
        """The transform along one axis, cut or padded to n points. axis is NumPy's word for dim."""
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
        """The transform of each frame, cut or padded to s. axes is NumPy's word for dim."""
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
        """The transform along dim, the last len(s) axes, or all. axes is NumPy's word for dim."""
        return self._forward(input, s, _either(dim, axes), "s", norm, out)

    def one_backward(
        self,
        grad_output: ArrayLike,
        input_shape: Shape | None = None,
        n: int | None = None,
        dim: int = -1,
        norm: str | None = None,
    ) -> Result:
        """The gradient of the input, whose shape is needed only where n changed it."""
        return self._backward(grad_output, input_shape, n, (dim,), "n", norm)

    def two_backward(
        self,
        grad_output: ArrayLike,
        input_shape: Shape | None = None,
        s: Shape | None = None,
        dim: PerAxis | None = _FRAME,
        norm: str | None = None,
    ) -> Result:
        """The gradient of the input, whose shape is needed only where s changed it."""
        return self._backward(grad_output, input_shape, s, dim, "s", norm)

    def many_backward(
        self,
        grad_output: ArrayLike,
        input_shape: Shape | None = None,
        s: Shape | None = None,
        dim: PerAxis | None = None,
        norm: str | None = None,
    ) -> Result:
        """The gradient of the input, whose shape is needed only where s changed it."""
        return self._backward(grad_output, input_shape, s, dim, "s", norm)

    def _shift(self, input: ArrayLike, name: str, dim: PerAxis | None, out: Out) -> Result:
        def describe(x: Layout) -> Call:
            return passes.shift(x, range(x.rank) if dim is None else as_tuple(dim), self.inverse)

        return run(describe, {name: input}, out=out)

    def shift(
        self,
        input: ArrayLike,
        dim: PerAxis | None = None,
        *,
        axes: PerAxis | None = None,
        out: Out = None,
    ) -> Result:
        """Moves index 0 of dim, or of every axis, to the centre; ifftshift moves it back."""
        return self._shift(input, "input", _either(dim, axes), out)

    def shift_as_gradient(self, grad_output: ArrayLike, dim: PerAxis | None = None) -> Result:
        """The gradient of the input: the opposite shift."""
        return self._shift(grad_output, "grad_output", dim, None)

    def _centered(self, x: ArrayLike, name: str, out: Out) -> Result:
        x = as_mask(x, name)
        shape = layout_of(x, name).shape
        passes.require_frames(name, shape)
        return _transform(x, name, shape, out, _FRAME, self.inverse, _core.NORM_ORTHO, True)

    def centered(self, x: ArrayLike, *, out: Out = None) -> Result:
        """ifftshift, the orthonormal transform and fftshift over the last two axes, in one pass."""
        return self._centered(x, "x", out)

    def centered_as_gradient(self, grad_output: ArrayLike) -> Result:
        """The gradient of x: the opposite transform."""
        return self._centered(grad_output, "grad_output", None)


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


def _promoted(**operands: Any) -> dict[str, Any]:
    """All of one complex type, except that a modulus stays real."""
    operands = {name: as_mask(value, name) for name, value in operands.items()}
    layouts = {name: layout_of(value, name) for name, value in operands.items()}
    dtypes = dict.fromkeys(operands, _complex_type(*layouts.values()))
    if "modulus" in operands:
        if layouts["modulus"].dtype in REAL_OF:
            raise TypeError(f"modulus: expected a real type, got {layouts['modulus'].dtype}")
        dtypes["modulus"] = REAL_OF[dtypes["modulus"]]
    return {name: as_type(value, name, dtypes[name]) for name, value in operands.items()}


def filter2(x: ArrayLike, h: ArrayLike, *, out: Out = None) -> Result:
    """ifft2(fft2(x) * h), fused. h broadcasts."""
    return run(passes.filter2, _promoted(x=x, h=h), False, out=out)


def filter2_backward_data(
    grad_output: ArrayLike, h: ArrayLike, x_shape: Shape | None = None
) -> Result:
    """The gradient of x, whose shape is needed only where it was broadcast."""
    gradient = run(passes.filter2, _promoted(grad_output=grad_output, h=h), True)
    if x_shape is None:
        return gradient
    return sum_to(gradient, "x_shape", require_shape("x_shape", x_shape))


def filter2_backward_filter(grad_output: ArrayLike, x: ArrayLike, h_shape: Shape) -> Result:
    """The gradient of h."""
    inputs = _promoted(x=x, grad_output=grad_output)
    return run(passes.filter2_backward_filter, inputs, require_shape("h_shape", h_shape), False)


def project_modulus2(x: ArrayLike, modulus: ArrayLike, *, out: Out = None) -> Result:
    """ifft2(sign(fft2(x)) * modulus), fused. modulus is real, and broadcasts."""
    return run(passes.project_modulus2, _promoted(x=x, modulus=modulus), out=out)


def project_modulus2_backward(grad_output: ArrayLike, x: ArrayLike, modulus: ArrayLike) -> Result:
    """The gradients of x and of modulus."""
    inputs = _promoted(grad_output=grad_output, x=x, modulus=modulus)
    gradients = run(passes.project_modulus2_backward, inputs, True)
    return tuple(
        sum_to(gradient, name, layout_of(inputs[name], name).shape)
        for gradient, name in zip(gradients, ("x", "modulus"), strict=True)
    )
