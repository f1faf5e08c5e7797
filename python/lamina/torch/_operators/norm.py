"""The passes of batch, instance, group, layer and RMS normalisation."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from lamina._passes import norm
from lamina._passes.norm import BY_ROWS
from lamina.torch._operators import activation, batching
from lamina.torch._operators.registry import define
from lamina.torch._operators.rules import Gradients, Rules, widened


class Form(NamedTuple):
    """Which values share their statistics, and whether those are the input's own."""

    kind: str
    groups: int = 1
    axes: int = 1
    training: bool = True

    def grouped(self, x: Tensor) -> Tensor:
        if self.kind != "group":
            return x
        return x.reshape(x.shape[0], self.groups, x.shape[1] // self.groups, *x.shape[2:])

    def statistics_axes(self, rank: int) -> list[int]:
        """Of a grouped tensor."""
        if self.kind in BY_ROWS:
            return list(range(rank - self.axes, rank))
        return [0, *range(2, rank)] if self.kind == "batch" else list(range(2, rank))

    def spread_out(self, vector: Tensor, rank: int) -> Tensor:
        """A weight, or the like, that broadcasts with a grouped tensor."""
        if self.kind in BY_ROWS:
            return vector
        channels = vector.view(self.groups, -1) if self.kind == "group" else vector
        return channels.view(*channels.shape, *[1] * (rank - 1 - channels.dim()))


def _over_channels(
    operator: Any, size: int, dims: Any, arguments: Any, axes: list[int], result_axes: list[int]
) -> tuple[Any, Any]:
    """Under vmap, the mapped axis becomes more channels. axes has each tensor's channel axis."""
    kind, groups, *options = arguments[len(axes) :]
    if kind in BY_ROWS:
        return Rules.vmap(operator, size, dims, *arguments)
    folded = [
        one if one is None else batching.fold(one, dim, size, axis)
        for one, dim, axis in zip(arguments, dims, axes, strict=False)
    ]
    results = operator(*folded, kind, groups * size, *options)
    unfolded = [
        batching.unfold(one, size, axis if one.numel() else -1)
        for one, axis in zip(results, result_axes, strict=True)
    ]
    return tuple(zip(*unfolded, strict=True))  # type: ignore[return-value]


def _channel_axis(x: Tensor, dim: int | None) -> int:
    return 1 - x.dim() + (dim is not None)


class _Forward(Rules):
    results = "(Tensor, Tensor, Tensor, Tensor)"

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        x, weight, bias, residual, _, *running = arguments[:7]
        ctx.form, (_, ctx.eps, *ctx.activation) = Form(*arguments[7:11]), arguments[11:15]
        mean, spread = output[1:3] if ctx.form.training else running
        gated = ctx.activation[0] != "none"
        mean = None if ctx.form.kind == "rms" else mean
        bias, residual = (bias, residual) if gated else (None, None)
        ctx.save_for_backward(x, weight, bias, mean, spread, residual)
        ctx.mark_non_differentiable(*output[1:])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Gradients:
        (*saved, residual), needed, form = ctx.saved_tensors, ctx.needs_input_grad, ctx.form
        if needed[5] or needed[6]:
            raise NotImplementedError("lamina: a norm has no derivative for running statistics")
        name, parameter = ctx.activation
        if name != "none" and torch.is_grad_enabled():  # only the separate passes have derivatives
            running = (None, None) if form.training else saved[3:]
            plain = *form, 0.0, ctx.eps, "none", 0.0, "", False
            before = forward(*saved[:3], residual, None, *running, *plain)[0]
            dy = activation.backward(dy.to(before.dtype), before, name, parameter)
            name, residual = "none", None
        wanted = needed[0], needed[1] or needed[2], needed[3] and name != "none"
        *gradients, of_residual = backward(
            dy, *saved, residual, None, None, None, *form, ctx.eps, name, parameter, *wanted
        )
        gradients.append(of_residual if wanted[2] else dy)
        return tuple(one if needed[i] else None for i, one in enumerate(gradients))

    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, Any]:
        c = _channel_axis(arguments[0], dims[0])
        axes = [c, -1, -1, c, -1, -1, -1]
        return _over_channels(operator, size, dims, arguments, axes, [c, -1, -1, c])


class _Updating(_Forward):
    written = ("running_mean", "running_var")


class _Backward(Rules):
    results = "(Tensor, Tensor, Tensor, Tensor)"
    differentiable_results = 3
    linear_in = (0,)

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(*arguments[:3], *arguments[4:6])

    @staticmethod
    def backward(ctx: Any, of_dx: Tensor, of_dw: Tensor, of_db: Tensor) -> Gradients:
        """The pass gave dx = inverse_std * projected(dy * w), and sums of dy * normal and of dy."""
        dy, x, weight, *running = ctx.saved_tensors
        form, (eps, name, _, for_input, for_parameters, _) = (
            Form(*ctx.parameters[:4]),
            ctx.parameters[4:],
        )
        if name != "none":
            raise NotImplementedError("lamina: a gated gradient has no derivative")
        shape, of_dx = x.shape, of_dx if for_input else torch.zeros_like(x)
        dy, x, of_dx = map(form.grouped, widened(dy, x, of_dx))

        def spread_out(vector: Tensor) -> Tensor:
            return form.spread_out(widened(vector)[0], x.dim())

        def average(values: Tensor) -> Tensor:
            return values.mean(form.statistics_axes(x.dim()), keepdim=True)

        def centred(values: Tensor) -> Tensor:
            return values if form.kind == "rms" else values - average(values)

        def projected(values: Tensor) -> Tensor:
            return centred(values) - normal * average(values * normal) if form.training else values

        # The saved statistics have no derivative, which one of a higher order would need.
        offsets = centred(x) if form.training else x - spread_out(running[0])
        variance = average(offsets * offsets) if form.training else spread_out(running[1])
        inverse_std = (variance + eps).rsqrt()
        normal, w = offsets * inverse_std, 1 if weight is None else spread_out(weight)

        through_dx = inverse_std * projected(of_dx)
        for_dy, for_x = w * through_dx, torch.zeros_like(x)
        if for_parameters:
            for_dy = for_dy + spread_out(of_dw) * normal + spread_out(of_db)
            for_x = inverse_std * projected(spread_out(of_dw) * dy)
        if form.training:
            dx = inverse_std * projected(dy * w)
            through_statistics = (
                normal * average(of_dx * dx)
                + through_dx * average(dy * w * normal)
                + dx * average(of_dx * normal)
            )
            for_x = for_x - inverse_std * through_statistics
        for_weight = None
        if weight is not None:
            for_weight = (dy * through_dx).sum_to_size(spread_out(weight).shape).view(weight.shape)
        return for_dy.reshape(shape), for_x.reshape(shape), for_weight

    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, Any]:
        c = _channel_axis(arguments[1], dims[1])
        axes = [c, c, -1, -1, -1, -1, c, c, c, -1]
        return _over_channels(operator, size, dims, arguments, axes, [c, -1, -1, c])


forward = define("normalize", norm.forward, _Forward)
updating = define("normalize_and_update", norm.forward, _Updating)
backward = define("normalize_backward", norm.backward, _Backward)
