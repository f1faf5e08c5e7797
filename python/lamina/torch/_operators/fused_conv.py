"""Convolutions and linear layers with an epilogue, and their mirrors in backward_data.

Autograd takes a fused layer's gradient with the plain passes, which have derivatives in turn. Only
the compiler's back end can see enough of a network to use the mirrors.
"""

from typing import Any

from torch import Tensor

from lamina._passes import fused_conv
from lamina._passes.call import Call
from lamina._passes.layout import Layout
from lamina.torch._operators import activation, conv, reduce
from lamina.torch._operators.registry import define
from lamina.torch._operators.rules import Gradients, Rules
from lamina.torch._private import matmul_precision


class _Fused(Rules):
    """A subclass says how the plain layer's gradients are taken."""

    results = "(Tensor, Tensor, Tensor)"
    differentiable_results = 2

    @staticmethod
    def spatial_axes(geometry: Any) -> int:
        return len(geometry[0])

    @staticmethod
    def gradients(dy: Tensor, x: Tensor, w: Tensor, geometry: Any, needed: Any) -> Gradients:
        geometry = *geometry, False
        return (
            conv.data_gradient(dy, w, x, geometry) if needed[0] else None,
            conv.filter_gradient(x, dy, w, geometry) if needed[1] else None,
        )

    @staticmethod
    def plain(x: Tensor, w: Tensor, geometry: Any) -> Tensor:
        return conv.forward(x, w, None, *geometry, False)

    @staticmethod
    def flops(x: Any, w: Any, *others: Any, out_shape: Any) -> int:
        return conv.flops(out_shape[0], w, len(others[3]))

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        name, _, save, _ = arguments[-4:]
        gate = None if name == "none" else output[1 if save else 0]
        ctx.save_for_backward(*arguments[:3], gate)
        ctx.mark_non_differentiable(*output[2 if save else 1 :])
        ctx.set_materialize_grads(False)

    @classmethod
    def backward(cls, ctx: Any, dy: Tensor | None, of_saved: Tensor | None) -> Gradients:
        (x, w, scale, gate), needed = ctx.saved_tensors, ctx.needs_input_grad
        *geometry, name, parameter, _, _ = ctx.parameters
        if dy is not None and gate is not None:
            dy = activation.backward(dy, gate, name, parameter)
        g: Any = of_saved if dy is None else dy if of_saved is None else dy + of_saved
        spatial = cls.spatial_axes(geometry)
        others = [axis for axis in range(g.dim()) if axis != g.dim() - 1 - spatial]
        scaled = g if scale is None else (g * scale.view(-1, *[1] * spatial)).to(g.dtype)
        return (
            *cls.gradients(scaled, x, w, geometry, needed),
            reduce.dot(g, cls.plain(x, w, geometry), others, False, False) if needed[2] else None,
            (reduce.sum(g, others, False) if others else g) if needed[3] else None,
            g if needed[4] else None,
        )


class _Transposed(_Fused):
    @staticmethod
    def gradients(dy: Tensor, x: Tensor, w: Tensor, geometry: Any, needed: Any) -> Gradients:
        return conv.transposed_gradients(dy, x, w, geometry, needed)

    @staticmethod
    def plain(x: Tensor, w: Tensor, geometry: Any) -> Tensor:
        return conv.transposed(x, w, None, *geometry)

    @staticmethod
    def flops(x: Any, w: Any, *others: Any, out_shape: Any) -> int:
        return conv.flops(x, w, len(others[3]))


class _Linear(_Fused):
    precision = staticmethod(matmul_precision)

    @staticmethod
    def spatial_axes(geometry: Any) -> int:
        return 0

    @staticmethod
    def gradients(dy: Tensor, x: Tensor, w: Tensor, geometry: Any, needed: Any) -> Gradients:
        return (
            linear_backward_data(dy, w) if needed[0] else None,
            linear_backward_filter(x, dy) if needed[1] else None,
        )

    @staticmethod
    def plain(x: Tensor, w: Tensor, geometry: Any) -> Tensor:
        return linear(x, w, None, None, None, "none", 0.0, "", "")[0]

    @staticmethod
    def flops(x: Any, w: Any, *others: Any, out_shape: Any) -> int:
        return conv.flops(out_shape[0], w, 0)


class _LinearBackwardData(Rules):
    linear_in = (0, 1)
    precision = staticmethod(matmul_precision)

    @staticmethod
    def flops(dy: Any, w: Any, /, *, out_shape: Any) -> int:
        return conv.flops(dy, w, 0)

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(*arguments)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        dy, w = ctx.saved_tensors
        return _Linear.plain(grad, w, ()), linear_backward_filter(grad, dy)


class _LinearBackwardFilter(_LinearBackwardData):
    @staticmethod
    def flops(x: Any, dy: Any, /, *, out_shape: Any) -> int:
        return conv.flops(dy, out_shape, 0)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        x, dy = ctx.saved_tensors
        return linear_backward_data(dy, grad), _Linear.plain(x, grad, ())


class _Mirror(Rules):
    results = "(Tensor, Tensor)"


class _LinearMirror(_Mirror):
    precision = staticmethod(matmul_precision)


def _plain_linear_backward_data(grad_output: Layout, weight: Layout) -> Call:
    no_gate: Any = (*[None] * 7, "none", 0.0, "")
    call = fused_conv.linear_backward_data(grad_output, weight, *no_gate)
    return call._replace(outputs=call.outputs[:1])


forward = define("fused_conv", fused_conv.forward, _Fused)
transposed = define("fused_conv_transpose", fused_conv.transposed, _Transposed)
linear = define("fused_linear", fused_conv.linear, _Linear)
linear_backward_data = define(
    "linear_backward_data", _plain_linear_backward_data, _LinearBackwardData
)
linear_backward_filter = define(
    "linear_backward_filter", fused_conv.linear_backward_filter, _LinearBackwardFilter
)
define("fused_conv_backward_data", fused_conv.backward_data, _Mirror)
define("fused_conv_transpose_backward_data", fused_conv.transposed_backward_data, _Mirror)
define("fused_linear_backward_data", fused_conv.linear_backward_data, _LinearMirror)
define("conv_channel_products", fused_conv.channel_products, Rules)
