"""Batch normalisation's passes. Under vmap, the mapped axis becomes more channels."""

from typing import Any

import torch
from torch import Tensor

from lamina._passes import batch_norm
from lamina.torch._operators import batching
from lamina.torch._operators.registry import define
from lamina.torch._operators.rules import Gradients, Rules, widened


def _folded(size: int, dims: Any, images: Any, vectors: Any) -> list[Tensor | None]:
    def fold(tensor: Tensor | None, dim: int | None, axis: int) -> Tensor | None:
        if tensor is None:
            return None
        return batching.in_front(tensor, dim, size).movedim(0, axis).flatten(axis, axis + 1)

    axes = [1] * len(images) + [0] * len(vectors)
    return list(map(fold, (*images, *vectors), dims, axes))


def _unfolded(size: int, image: Tensor, *vectors: Tensor) -> tuple[Any, Any]:
    """A result that was not wanted has one empty axis."""
    axis, channels = (1, image.shape[1] // size) if image.dim() > 1 else (0, 0)
    results = [one.unflatten(0, (size, len(one) // size)) for one in vectors]
    return (image.unflatten(axis, (size, channels)), *results), (axis, *[0] * len(vectors))


class _Inference(Rules):
    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        x, weight, _, mean, variance, eps = arguments
        ctx.save_for_backward(x, weight, mean, variance)
        ctx.mode = False, eps

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Gradients:
        needed = ctx.needs_input_grad
        if needed[3] or needed[4]:
            raise NotImplementedError("lamina: batch_norm has no derivative for running statistics")
        gradients = backward(dy, *ctx.saved_tensors, *ctx.mode, needed[0], needed[1] or needed[2])
        return tuple(one if needed[i] else None for i, one in enumerate(gradients))

    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, Any]:
        y = operator(*_folded(size, dims, arguments[:1], arguments[1:5]), *arguments[5:])
        return _unfolded(size, y)[0][0], 1


class _Training(_Inference):
    results = "(Tensor, Tensor, Tensor)"
    written = ("running_mean", "running_var")

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(*arguments[:2], *output[1:])
        ctx.mark_non_differentiable(*output[1:])
        ctx.set_materialize_grads(False)
        ctx.mode = True, arguments[-1]

    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, Any]:
        running = [i for i in (3, 4) if arguments[i] is not None]
        if any(dims[i] is None for i in running):
            raise ValueError("running_mean: under vmap, the running statistics must be mapped too")
        folded: list[Any] = _folded(size, dims, arguments[:1], arguments[1:5])
        results = operator(*folded, *arguments[5:])
        for i in running:  # folding may have copied them
            arguments[i].movedim(dims[i], 0).copy_(folded[i].unflatten(0, (size, -1)))
        return _unfolded(size, *results)


class _Backward(Rules):
    results = "(Tensor, Tensor, Tensor)"
    differentiable_results = 3
    linear_in = (0,)

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(*arguments[:5])

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Gradients:
        """The pass gave dx = scale * projected(dy), and the sums of dy * normal and of dy."""
        dy, x, weight, mean, spread = ctx.saved_tensors
        training, eps, for_input, for_parameters = ctx.parameters
        axes, shape = [0, *range(2, x.dim())], (-1, *[1] * (x.dim() - 2))
        dy, x = widened(dy, x)
        # The saved statistics have no derivative, which one of a higher order would need.
        variance, mean = (
            torch.var_mean(x, axes, correction=0) if training else widened(spread, mean)
        )
        inverse_std = (variance + eps).rsqrt().view(shape)
        normal = (x - mean.view(shape)) * inverse_std
        scale = inverse_std if weight is None else inverse_std * weight.view(shape)
        of_dx = grads[0].to(x.dtype) if for_input else torch.zeros_like(x)
        of_dw, of_db = [one.view(shape) for one in grads[1:]] if for_parameters else (0, 0)

        def average(values: Tensor) -> Tensor:
            return values.mean(axes, keepdim=True)

        def projected(values: Tensor) -> Tensor:
            if not training:
                return values
            return values - average(values) - normal * average(values * normal)

        dy_projected, of_dx_projected = projected(dy), projected(of_dx)
        products = of_dx * dy_projected
        for_x = of_dw * inverse_std * dy_projected
        if training:
            through_statistics = (
                normal * average(products)
                + of_dx_projected * average(dy * normal)
                + dy_projected * average(of_dx * normal)
            )
            for_x = for_x - scale * inverse_std * through_statistics
        for_weight = None if weight is None else (products * inverse_std).sum(axes)
        return scale * of_dx_projected + of_dw * normal + of_db, for_x, for_weight

    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, Any]:
        folded = _folded(size, dims, arguments[:2], arguments[2:5])
        return _unfolded(size, *operator(*folded, *arguments[5:]))


training = define("batch_norm", batch_norm.training, _Training)
inference = define("batch_norm_inference", batch_norm.inference, _Inference)
backward = define("batch_norm_backward", batch_norm.backward, _Backward)
