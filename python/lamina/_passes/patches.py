"""Cutting patches from images and adding them back."""

from collections.abc import Sequence

from lamina import _core
from lamina._passes.arguments import require_shape
from lamina._passes.call import Call
from lamina._passes.fft import require_frames, require_leading_axes
from lamina._passes.layout import Layout, Shape, broadcast, require_broadcast

Ints = Sequence[int]


def _count(corners: Layout) -> int:
    if corners.dtype not in ("int32", "int64"):
        raise TypeError(f"corners: expected int32 or int64, got {corners.dtype}")
    if corners.rank != 2 or corners.shape[1] != 2:
        raise ValueError(f"corners: expected the shape (n, 2), got {corners.shape}")
    return corners.shape[0]


def _check(patches: Layout, corners: Layout, name: str, image: Shape) -> None:
    count = _count(corners)
    if patches.rank < 3 or patches.shape[-3] != count:
        raise ValueError(
            f"{patches.name}: expected the shape (..., {count}, p, q), got {patches.shape}"
        )
    require_frames(name, image)
    require_broadcast(name, image[:-2], patches.shape[:-3])


def gather(image: Layout, corners: Layout, probe: Layout) -> Call:
    require_frames(image.name, image.shape)
    require_frames(probe.name, probe.shape)
    count = _count(corners)
    if probe.rank > 2 and probe.shape[-3] not in (1, count):
        raise ValueError(f"probe: expected the shape (..., {count} or 1, p, q), got {probe.shape}")
    cut = Layout.packed("the patches", image.dtype, (*image.shape[:-2], count, *probe.shape[-2:]))
    require_leading_axes(probe, cut, 3)
    y = Layout.packed("output", image.dtype, broadcast("output", image.dtype, [cut, probe]).shape)
    return Call(
        _core.gather_patches, {}, dict(image=image, corners=corners, probe=probe, patches=y), (y,)
    )


def scatter(patches: Layout, corners: Layout, probe: Layout, shape: Ints) -> Call:
    _check(patches, corners, "shape", require_shape("shape", shape))
    require_broadcast(probe.name, probe.shape, patches.shape)
    y = Layout.packed("output", patches.dtype, shape)
    return Call(
        _core.scatter_patches,
        {},
        dict(patches=patches, corners=corners, probe=probe, image=y),
        (y,),
    )


def backward_probe(image: Layout, corners: Layout, patches: Layout, probe_shape: Ints) -> Call:
    _check(patches, corners, image.name, image.shape)
    require_broadcast("probe_shape", probe_shape, patches.shape)
    y = Layout.packed("grad_probe", image.dtype, probe_shape)
    operands = dict(image=image, corners=corners, patches=patches, dprobe=y)
    return Call(_core.patches_backward_probe, {}, operands, (y,))
