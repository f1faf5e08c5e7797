"""Cutting patches from images and adding them back, with the gradients of both."""

from typing import Any

import numpy as np

from lamina._array import as_numbers, as_type, layout_of, run
from lamina._functions import ArrayLike, Out, Result
from lamina._passes import patches as passes
from lamina._passes.arithmetic import common_type
from lamina._passes.call import Call
from lamina._passes.layout import Layout, Shape


def _promoted(corners: ArrayLike, **operands: Any) -> dict[str, Any]:
    """Of one type of at least 32 bits. Integers count as float64, and masks widen nothing."""
    operands = {name: as_numbers(value, name) for name, value in operands.items()}
    dtypes = {name: layout_of(value, name).dtype for name, value in operands.items()}
    counted = {
        name: "float64" if "int" in one else one for name, one in dtypes.items() if one != "uint8"
    }
    dtype = common_type(counted | {"least": "float32"})
    converted = {name: as_type(value, name, dtype) for name, value in operands.items()}
    if isinstance(corners, np.ndarray) and corners.dtype.name in ("uint8", "uint64"):
        # These two would not become signed integers. A corner past this limit misses any image.
        corners = np.minimum(corners, np.uint64(2**32 - 1)).astype(np.uint32)
    return converted | {"corners": as_numbers(corners, "corners")}


def _run(
    describe: Any, operands: dict[str, Any], first: str, second: str, *options: Any, out: Out = None
) -> Result:
    inputs = {name: operands[name] for name in (first, "corners", second)}
    return run(describe, inputs, *options, out=out)


def gather_patches(
    image: ArrayLike, corners: ArrayLike, probe: ArrayLike, *, out: Out = None
) -> Result:
    """Cuts patches of the probe's size from image (..., h, w), and multiplies them by the probe.

    corners is (n, 2): the row and column of each patch's first pixel. Pixels outside the image are
    zero. The result is (..., n, p, q), to which probe broadcasts.

    Raises:
        ValueError: corners is not (n, 2), or probe does not broadcast to the patches.
        TypeError: corners is not of an integer type.
    """
    operands = _promoted(corners, image=image, probe=probe)
    return _run(passes.gather, operands, "image", "probe", out=out)


def gather_patches_backward(
    grad_output: ArrayLike, image: ArrayLike, corners: ArrayLike, probe: ArrayLike
) -> Result:
    """The gradients of the image and the probe of `gather_patches`, each in its own shape.

    Raises:
        ValueError: grad_output does not have the shape of the forward function's result.
        TypeError: corners is not of an integer type.
    """
    operands = _promoted(corners, grad_output=grad_output, image=image, probe=probe)
    image_shape, probe_shape = (
        layout_of(operands[name], name).shape for name in ("image", "probe")
    )
    return (
        _run(passes.scatter, operands, "grad_output", "probe", image_shape),
        _run(passes.backward_probe, operands, "image", "grad_output", probe_shape),
    )


def scatter_patches(
    patches: ArrayLike, corners: ArrayLike, probe: ArrayLike, shape: Shape, *, out: Out = None
) -> Result:
    """The adjoint of gather_patches: adds conj(probe) * patches to zeros, in a fixed order.

    patches is (..., n, p, q) and corners is (n, 2). The result is an image of shape, (..., h, w).
    What lies outside it is dropped.

    Raises:
        ValueError: The shapes of patches, corners and probe do not agree with each other or with
            shape.
        TypeError: corners is not of an integer type.
    """
    operands = _promoted(corners, patches=patches, probe=probe)
    return _run(passes.scatter, operands, "patches", "probe", shape, out=out)


def scatter_patches_backward(
    grad_output: ArrayLike, patches: ArrayLike, corners: ArrayLike, probe: ArrayLike
) -> Result:
    """The gradients of the patches and the probe of `scatter_patches`, each in its own shape.

    grad_output is the gradient of the image, (..., h, w).

    Raises:
        ValueError: The shapes do not agree.
        TypeError: corners is not of an integer type.
    """
    operands = _promoted(corners, grad_output=grad_output, patches=patches, probe=probe)
    whole, probe_shape = (layout_of(operands[name], name).shape for name in ("patches", "probe"))
    dprobe = _run(passes.backward_probe, operands, "grad_output", "patches", probe_shape)

    def gather(image: Layout, corners: Layout, probe: Layout) -> Call:
        return passes.gather(image, corners, probe.expanded(whole))

    return _run(gather, operands, "grad_output", "probe"), dprobe
