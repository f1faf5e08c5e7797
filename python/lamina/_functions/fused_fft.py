"""Filters, long convolutions and imaging steps, each fused with its transforms.

Their gradients follow the convention of `fft`.
"""

from typing import Any

from lamina._array import as_numbers, as_type, layout_of, run
from lamina._functions import ArrayLike, Out, Result
from lamina._functions.arithmetic import add, conj, multiply, real
from lamina._functions.fft import centered_fft2, centered_ifft2, complex_type, signal_type
from lamina._functions.reduce import reshaped, sum_to
from lamina._passes import fft as passes
from lamina._passes.arguments import require_shape
from lamina._passes.layout import REAL_OF, Shape


def _promoted(**operands: Any) -> dict[str, Any]:
    """All of one complex type, except that a modulus stays real."""
    operands = {name: as_numbers(value, name) for name, value in operands.items()}
    layouts = {name: layout_of(value, name) for name, value in operands.items()}
    dtypes = dict.fromkeys(operands, complex_type(*layouts.values()))
    if "modulus" in operands:
        if layouts["modulus"].dtype in REAL_OF:
            raise TypeError(f"modulus: expected a real type, got {layouts['modulus'].dtype}")
        dtypes["modulus"] = REAL_OF[dtypes["modulus"]]
    return {name: as_type(value, name, dtypes[name]) for name, value in operands.items()}


def _as_gradient(gradient: Result, x_shape: Shape | None) -> Result:
    if x_shape is None:
        return gradient
    return sum_to(gradient, "x_shape", require_shape("x_shape", x_shape))


def filter2(x: ArrayLike, h: ArrayLike, *, out: Out = None) -> Result:
    """ifft2(fft2(x) * h), fused.

    x is (..., rows, columns), and h broadcasts against it. The result is complex, of their common
    shape.

    Raises:
        ValueError: x has fewer than two axes, or h does not broadcast or would enlarge the frames.
    """
    return run(passes.filter2, _promoted(x=x, h=h), False, out=out)


def filter2_backward_data(
    grad_output: ArrayLike, h: ArrayLike, x_shape: Shape | None = None
) -> Result:
    """The gradient of the x of `filter2`.

    It has the shape of grad_output, or x_shape, which is needed only where x was broadcast.

    Raises:
        ValueError: h or x_shape does not broadcast to grad_output.
    """
    return _as_gradient(run(passes.filter2, _promoted(grad_output=grad_output, h=h), True), x_shape)


def filter2_backward_filter(grad_output: ArrayLike, x: ArrayLike, h_shape: Shape) -> Result:
    """The gradient of the h of `filter2`, of h_shape.

    Raises:
        ValueError: x, grad_output and h_shape do not agree.
    """
    inputs = _promoted(x=x, grad_output=grad_output)
    return run(passes.filter2_backward_filter, inputs, require_shape("h_shape", h_shape), False)


def project_modulus2(
    x: ArrayLike, modulus: ArrayLike, *, residual: bool = False, out: Out = None
) -> Result:
    """Gives the spectrum of each frame these moduli: ifft2(sign(fft2(x)) * modulus), fused.

    x is (..., h, w), and modulus broadcasts against it. The result is complex, of their common
    shape. With residual, it is x less that projection.

    Raises:
        ValueError: x has fewer than two axes, or modulus does not broadcast or would enlarge the
            frames.
        TypeError: modulus is complex.
    """
    return run(passes.project_modulus2, _promoted(x=x, modulus=modulus), bool(residual), out=out)


def project_modulus2_backward(
    grad_output: ArrayLike, x: ArrayLike, modulus: ArrayLike, *, residual: bool = False
) -> Result:
    """The gradients of the x and the modulus of `project_modulus2`, each in its own shape.

    Raises:
        ValueError: grad_output does not have the shape of the forward function's result.
        TypeError: modulus is complex.
    """
    inputs = _promoted(grad_output=grad_output, x=x, modulus=modulus)
    gradients = run(passes.project_modulus2_backward, inputs, True, bool(residual))
    return tuple(
        sum_to(gradient, name, layout_of(inputs[name], name).shape)
        for gradient, name in zip(gradients, ("x", "modulus"), strict=True)
    )


def _signals(**operands: Any) -> dict[str, Any]:
    """All of the real floating-point type of the first."""
    operands = {name: as_numbers(value, name) for name, value in operands.items()}
    dtypes = [signal_type(layout_of(value, name)) for name, value in operands.items()]
    return {name: as_type(value, name, dtypes[0]) for name, value in operands.items()}


def _with_spectrum(h: ArrayLike, **signal: Any) -> dict[str, Any]:
    ((name, x),) = _signals(**signal).items()
    return {name: x, "h": as_type(as_numbers(h, "h"), "h", complex_type(layout_of(x, name)))}


def rfilter2(x: ArrayLike, h: ArrayLike, *, out: Out = None) -> Result:
    """irfft2(rfft2(x) * h), fused, with the frames and the type of x.

    x is real (..., rows, columns), and h broadcasts against its half spectra
    (..., rows, columns // 2 + 1).

    Raises:
        ValueError: x has fewer than two axes, or h does not broadcast or would enlarge the frames.
        TypeError: x is complex.
    """
    return run(passes.rfilter2, _with_spectrum(h, x=x), False, out=out)


def rfilter2_backward_data(
    grad_output: ArrayLike, h: ArrayLike, x_shape: Shape | None = None
) -> Result:
    """The gradient of the x of `rfilter2`.

    It has the shape of grad_output, or x_shape, which is needed only where x was broadcast.

    Raises:
        ValueError: h or x_shape does not broadcast to grad_output.
    """
    inputs = _with_spectrum(h, grad_output=grad_output)
    return _as_gradient(run(passes.rfilter2, inputs, True), x_shape)


def rfilter2_backward_filter(grad_output: ArrayLike, x: ArrayLike, h_shape: Shape) -> Result:
    """The gradient of the h of `rfilter2`, of h_shape.

    Raises:
        ValueError: x, grad_output and h_shape do not agree.
    """
    inputs = _signals(x=x, grad_output=grad_output)
    return run(passes.rfilter2_backward_filter, inputs, require_shape("h_shape", h_shape), False)


def _with_kernel(kernel: ArrayLike, **signal: Any) -> dict[str, Any]:
    ((name, x),) = _signals(**signal).items()
    kernel, signal_layout = _signals(kernel=kernel)["kernel"], layout_of(x, name)
    if layout_of(kernel, "kernel").accumulator != signal_layout.accumulator:
        kernel = as_type(kernel, "kernel", signal_layout.accumulator)
    return {name: x, "kernel": kernel}


def fft_conv1d(x: ArrayLike, kernel: ArrayLike, *, out: Out = None) -> Result:
    """The causal convolution y[t] = sum of kernel[j] * x[t - j], with the size and the type of x.

    x is (..., channels, length), and kernel is (channels, taps) or broadcasts in another way. There
    may be any number of taps.

    Raises:
        ValueError: x has no axes, or the leading axes of kernel do not broadcast.
        TypeError: x or kernel is complex.
    """
    return run(passes.fft_conv1d, _with_kernel(kernel, x=x), False, out=out)


def fft_conv1d_backward_data(
    grad_output: ArrayLike, kernel: ArrayLike, x_shape: Shape | None = None
) -> Result:
    """The gradient of the x of `fft_conv1d`.

    It has the shape of grad_output, or x_shape, which is needed only where x was broadcast.

    Raises:
        ValueError: kernel or x_shape does not broadcast to grad_output.
    """
    inputs = _with_kernel(kernel, grad_output=grad_output)
    return _as_gradient(run(passes.fft_conv1d, inputs, True), x_shape)


def fft_conv1d_backward_filter(grad_output: ArrayLike, x: ArrayLike, kernel_shape: Shape) -> Result:
    """The gradient of the kernel of `fft_conv1d`, of kernel_shape.

    It is float32 unless x is float64.

    Raises:
        ValueError: x, grad_output and kernel_shape do not agree.
    """
    inputs, shape = (
        _signals(x=x, grad_output=grad_output),
        require_shape("kernel_shape", kernel_shape),
    )
    return run(passes.fft_conv1d_backward_filter, inputs, shape, False)


def sense_normal(x: ArrayLike, maps: ArrayLike, mask: ArrayLike, *, out: Out = None) -> Result:
    """The sum over coils of conj(maps) * centered_ifft2(mask * centered_fft2(maps * x)), fused.

    x and the result are (..., h, w), and maps is (..., coils, h, w). mask is real or boolean, and
    broadcasts to the shape of x. Both x and mask may instead have an axis for the coils.

    Raises:
        ValueError: maps has fewer than three axes, or the shapes do not agree.
        TypeError: mask is complex.
    """
    inputs = _promoted(x=x, maps=maps) | {"mask": as_numbers(mask, "mask")}
    return run(passes.sense_normal, inputs, out=out)


def sense_normal_backward(
    grad_output: ArrayLike, x: ArrayLike, maps: ArrayLike, mask: ArrayLike
) -> Result:
    """The gradients of the x, the maps and the mask of `sense_normal`, each in its own shape.

    The first alone is cheaper as sense_normal of grad_output.

    Raises:
        ValueError: grad_output does not have the shape of x, or the others do not agree.
        TypeError: mask is complex.
    """
    dy, x, maps = _promoted(grad_output=grad_output, x=x, maps=maps).values()
    image, coils, mask = layout_of(x, "x"), layout_of(maps, "maps").shape, as_numbers(mask, "mask")
    if (found := layout_of(dy, "grad_output").shape) != image.shape:
        raise ValueError(f"grad_output: expected the shape {image.shape}, got {found}")
    dx, given = sense_normal(dy, maps, mask), layout_of(mask, "mask").shape
    shape, mask_shape = passes.with_coil_axis(image.shape, coils, given)
    x, dy = reshaped(x, "x", shape), reshaped(dy, "grad_output", shape)
    mask = reshaped(as_type(mask, "mask", REAL_OF[image.dtype]), "mask", mask_shape)
    of_x, of_dy = centered_fft2(multiply(maps, x)), centered_fft2(multiply(maps, dy))
    terms = [
        multiply(conj(a), centered_ifft2(multiply(b, mask))) for a, b in ((x, of_dy), (dy, of_x))
    ]
    dmask = sum_to(real(multiply(conj(of_x), of_dy)), "mask", tuple(mask_shape))
    return dx, sum_to(add(*terms), "maps", coils), reshaped(dmask, "mask", given)
