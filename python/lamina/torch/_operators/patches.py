"""Gathering and scattering patches. The three passes make one another's gradients."""

from typing import Any

from torch import Tensor

from lamina._passes import patches as passes
from lamina.torch._operators.registry import define
from lamina.torch._operators.rules import Gradients, Rules


class _Product(Rules):
    """Of two tensors with the corners between them. Each is kept only for the other's gradient."""

    linear_in = (0, 2)

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        (first, corners, second), needed = arguments[:3], ctx.needs_input_grad
        ctx.save_for_backward(first if needed[2] else None, corners, second if needed[0] else None)
        ctx.shapes = first.shape, second.shape


class _Gather(_Product):
    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        (image, corners, probe), (image_shape, probe_shape) = ctx.saved_tensors, ctx.shapes
        return (
            None if probe is None else scatter(grad, corners, probe, image_shape),
            None,
            None if image is None else backward_probe(image, corners, grad, probe_shape),
        )


class _Scatter(_Product):
    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        (patches, corners, probe), (patches_shape, probe_shape) = ctx.saved_tensors, ctx.shapes
        return (
            None if probe is None else gather(grad, corners, probe.expand(patches_shape)),
            None,
            None if patches is None else backward_probe(grad, corners, patches, probe_shape),
        )


class _BackwardProbe(_Product):
    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        (image, corners, patches), (image_shape, patches_shape) = ctx.saved_tensors, ctx.shapes
        return (
            None if patches is None else scatter(patches, corners, grad, image_shape),
            None,
            None if image is None else gather(image, corners, grad.expand(patches_shape)),
        )


gather = define("gather_patches", passes.gather, _Gather)
scatter = define("scatter_patches", passes.scatter, _Scatter)
backward_probe = define("patches_backward_probe", passes.backward_probe, _BackwardProbe)
