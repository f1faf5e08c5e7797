"""Resizing and its gradient."""

from collections.abc import Sequence

from lamina._array import run, view
from lamina._functions import ArrayLike, Result
from lamina._functions.pool import gradient
from lamina._passes import resize
from lamina._passes.arguments import PerAxis, require_shape
from lamina._passes.layout import Shape


def interpolate(
    input: ArrayLike,
    size: PerAxis | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Result:
    """Resizes by the mode nearest, nearest-exact or, by the axes, linear, bilinear or trilinear.

    input is (n, c) and then one to three axes, which get the sizes of size, or are multiplied by
    scale_factor and rounded down. The mode bilinear-centered is cuda-convnet2's, and may have both
    size and scale_factor.

    Raises:
        ValueError: The mode is unknown or does not suit the axes, antialias is set, or not exactly
            one of size and scale_factor is given.
        TypeError: input is not of a real floating-point type.
    """
    options = size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
    parameters = resize.parameters(view(input, "input").shape, *options)
    return run(resize.forward, {"input": input}, *parameters)


def interpolate_backward(
    grad_output: ArrayLike,
    input_shape: Shape,
    size: PerAxis | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Result:
    """The gradient of the input of `interpolate`, of input_shape.

    Raises:
        ValueError: Resizing input_shape with these options does not give the shape of grad_output.
        TypeError: grad_output is not of a real floating-point type.
    """
    options = size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
    parameters = resize.parameters(require_shape("input_shape", input_shape), *options)
    found = view(grad_output, "grad_output").shape[2:]
    if found != tuple(parameters[0]):
        raise ValueError(f"grad_output: expected the size {tuple(parameters[0])}, got {found}")
    inputs = {"grad_output": grad_output}
    return gradient(resize.backward, inputs, input_shape, slice(2, None), *parameters)
