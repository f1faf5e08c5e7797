"""Convolutions and linear layers, fused with the work that follows them in a network.

A forward pass gives activation(scale * conv + shift + residual), what its gradient needs, and its
moments. The mirror in backward_data gives (conv + grad_other) * activation'(z), and its sums.
save is "", "value" or "mask". moments and sums are "", "channel" or "image".
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from lamina import _core
from lamina._passes import conv
from lamina._passes.arguments import require_integers, require_real
from lamina._passes.call import Call
from lamina._passes.conv import Ints
from lamina._passes.elementwise import activation_code
from lamina._passes.layout import Layout, axis_order


def _require_choice(name: str, value: str, first: str, second: str) -> None:
    if value not in ("", first, second):
        raise ValueError(f"{name}: expected {first!r} or {second!r}, got {value!r}")


class Layer(NamedTuple):
    """One pass of a layer, before it has an epilogue."""

    planner: Callable[..., _core.Plan]
    fields: dict[str, Any]
    source: Layout | None  # as the library takes them
    weight: Layout | None
    result: Layout  # as the caller sees it
    axes: int  # of an image; they follow the channels. A linear layer has none.

    @staticmethod
    def of(planner: Callable[..., _core.Plan], plain: Call, axes: int) -> "Layer":
        source, weight, *_ = plain.operands.values()
        return Layer(planner, plain.fields, source, weight, plain.outputs[0], axes)

    def with_epilogue(
        self,
        scale: Layout | None,
        shift: Layout | None,
        residual: Layout | None,
        activation: str,
        parameter: float,
        save: str,
        moments: str,
    ) -> Call:
        _require_choice("save", save, "value", "mask")
        saved = self.result._replace(name="saved")
        if save == "mask":
            shape = self._mask_shape("save")
            order = axis_order(self.result.shape, self.result.strides)
            saved = Layout.packed("saved", "uint8", shape, order)
        totals = self._totals("moments", moments)
        operands = dict(x=self.source, w=self.weight, scale=scale, shift=shift)
        operands |= dict(residual=self._operand(residual), y=self._operand(self.result))
        operands["saved"] = self._operand(saved, save == "mask") if save else None
        operands["moments"] = totals if moments else None
        outputs = (self.result, saved if save else saved.unwanted(), totals)
        return Call(self.planner, self._fields_with(activation, parameter), operands, outputs)

    def with_gate(
        self,
        grad_other: Layout | None,
        saved: Layout | None,
        norm_input: Layout | None,
        mean: Layout | None,
        inverse_std: Layout | None,
        norm_weight: Layout | None,
        norm_bias: Layout | None,
        activation: str,
        parameter: float,
        sums: str,
    ) -> Call:
        totals = self._totals("sums", sums)
        operands = dict(dy=self.source, w=self.weight, other=self._operand(grad_other))
        operands["saved"] = self._operand(saved, saved is not None and saved.dtype == "uint8")
        operands |= dict(norm_x=self._operand(norm_input), mean=mean, inverse_std=inverse_std)
        operands |= dict(norm_scale=norm_weight, norm_bias=norm_bias)
        operands |= dict(dx=self._operand(self.result), sums=totals if sums else None)
        fields = self._fields_with(activation, parameter)
        return Call(self.planner, fields, operands, (self.result, totals))

    def _fields_with(self, activation: str, parameter: float) -> dict[str, Any]:
        return self.fields | {
            "activation": activation_code(activation),
            "activation_parameter": require_real("parameter", parameter),
        }

    def _channels(self) -> int:
        return self.result.shape[-self.axes - 1]

    def _mask_shape(self, name: str) -> tuple[int, ...]:
        channels = self._channels()
        if channels % 8 != 0:
            raise ValueError(f"{name}: a mask needs a multiple of 8 channels, got {channels}")
        shape = list(self.result.shape)
        shape[-self.axes - 1] = channels // 8
        return tuple(shape)

    def _operand(self, tensor: Layout | None, is_mask: bool = False) -> Layout | None:
        """A tensor of the result's shape, or its mask, with the axes that the library takes."""
        if tensor is None:
            return None
        shape = self._mask_shape(tensor.name) if is_mask else self.result.shape
        if tensor.shape != shape:
            raise ValueError(f"{tensor.name}: expected the shape {shape}, got {tensor.shape}")
        return tensor.as_nchw(self.axes) if self.axes else tensor

    def _totals(self, name: str, kind: str) -> Layout:
        _require_choice(name, kind, "channel", "image")
        if kind == "image" and not self.axes:
            raise ValueError(f"{name}: a linear layer has no images")
        images = self.result.as_nchw(self.axes).shape[:1] if kind == "image" else ()
        # A result must not take the name of an argument, since launchers find both by name.
        totals = Layout.packed(
            f"output_{name}", self.result.accumulator, (2, *images, self._channels())
        )
        return totals if kind else totals.unwanted()


def forward(
    input: Layout,
    weight: Layout,
    scale: Layout | None,
    shift: Layout | None,
    residual: Layout | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    groups: int,
    activation: str,
    parameter: float,
    save: str,
    moments: str,
) -> Call:
    plain = conv.forward(input, weight, None, stride, padding, dilation, groups, False)
    layer = Layer.of(_core.fused_conv_forward, plain, len(stride))
    return layer.with_epilogue(scale, shift, residual, activation, parameter, save, moments)


def backward_data(
    grad_output: Layout,
    weight: Layout,
    grad_other: Layout | None,
    saved: Layout | None,
    norm_input: Layout | None,
    mean: Layout | None,
    inverse_std: Layout | None,
    norm_weight: Layout | None,
    norm_bias: Layout | None,
    input_size: Ints,
    channels_last: bool,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    groups: int,
    activation: str,
    parameter: float,
    sums: str,
) -> Call:
    geometry = stride, padding, dilation, groups
    plain = conv.backward_data(grad_output, weight, input_size, channels_last, *geometry, False)
    layer = Layer.of(_core.fused_conv_backward_data, plain, len(stride))
    norm = norm_input, mean, inverse_std, norm_weight, norm_bias
    return layer.with_gate(grad_other, saved, *norm, activation, parameter, sums)


def transposed(
    input: Layout,
    weight: Layout,
    scale: Layout | None,
    shift: Layout | None,
    residual: Layout | None,
    stride: Ints,
    padding: Ints,
    output_padding: Ints,
    dilation: Ints,
    groups: int,
    activation: str,
    parameter: float,
    save: str,
    moments: str,
) -> Call:
    plain = conv.transposed(input, weight, None, stride, padding, output_padding, dilation, groups)
    layer = Layer.of(_core.fused_conv_transposed_forward, plain, len(stride))
    return layer.with_epilogue(scale, shift, residual, activation, parameter, save, moments)


def transposed_backward_data(
    grad_output: Layout,
    weight: Layout,
    grad_other: Layout | None,
    saved: Layout | None,
    norm_input: Layout | None,
    mean: Layout | None,
    inverse_std: Layout | None,
    norm_weight: Layout | None,
    norm_bias: Layout | None,
    stride: Ints,
    padding: Ints,
    output_padding: Ints,
    dilation: Ints,
    groups: int,
    activation: str,
    parameter: float,
    sums: str,
) -> Call:
    require_integers("padding", padding, 0)
    require_integers("output_padding", output_padding, 0)
    padding = conv.transposed_padding(padding, output_padding)
    plain = conv.forward(grad_output, weight, None, stride, padding, dilation, groups, False)
    layer = Layer.of(_core.fused_conv_transposed_backward_data, plain, len(stride))
    layer = layer._replace(result=layer.result._replace(name="grad_input"))
    norm = norm_input, mean, inverse_std, norm_weight, norm_bias
    return layer.with_gate(grad_other, saved, *norm, activation, parameter, sums)


def _linear_layer(
    planner: Callable[..., _core.Plan], source: Layout, weight: Layout, name: str, axis: int
) -> Layer:
    """axis is that of the weight which counts the result's channels."""
    source.require_floating()
    if weight.rank != 2:
        raise ValueError(f"{weight.name}: expected the shape (k, c), got {weight.shape}")
    if source.shape[-1:] != (weight.shape[1 - axis],):
        raise ValueError(
            f"{source.name}: expected the shape (..., {weight.shape[1 - axis]}) for a "
            f"{weight.name} of {weight.shape}, got {source.shape}"
        )
    result = Layout.packed(name, source.dtype, (*source.shape[:-1], weight.shape[axis]))
    return Layer(planner, {}, source, weight, result, 0)


def linear(
    input: Layout,
    weight: Layout,
    scale: Layout | None,
    shift: Layout | None,
    residual: Layout | None,
    activation: str,
    parameter: float,
    save: str,
    moments: str,
) -> Call:
    layer = _linear_layer(_core.linear_forward, input, weight, "output", 0)
    return layer.with_epilogue(scale, shift, residual, activation, parameter, save, moments)


def linear_backward_data(
    grad_output: Layout,
    weight: Layout,
    grad_other: Layout | None,
    saved: Layout | None,
    norm_input: Layout | None,
    mean: Layout | None,
    inverse_std: Layout | None,
    norm_weight: Layout | None,
    norm_bias: Layout | None,
    activation: str,
    parameter: float,
    sums: str,
) -> Call:
    layer = _linear_layer(_core.linear_backward_data, grad_output, weight, "grad_input", 1)
    norm = norm_input, mean, inverse_std, norm_weight, norm_bias
    return layer.with_gate(grad_other, saved, *norm, activation, parameter, sums)


def linear_backward_filter(input: Layout, grad_output: Layout) -> Call:
    for tensor in (input, grad_output):
        if tensor.rank == 0:
            raise ValueError(f"{tensor.name}: must have at least one axis")
    dw = Layout.packed("grad_weight", input.dtype, (grad_output.shape[-1], input.shape[-1]))
    return Call(_core.linear_backward_filter, {}, dict(x=input, dy=grad_output, dw=dw), (dw,))


def channel_products(first: Layout, second: Layout) -> Call:
    """The unrounded sum over all pixels of each channel of first times each of second."""

    def as_rows(images: Layout) -> Layout:
        (n, c, *size), (step_n, step_c, *steps) = images.shape, images.strides
        return images._replace(shape=(n, *size, c), strides=(step_n, *steps, step_c))

    sums = Layout.packed("products", first.accumulator, (first.shape[1], second.shape[1]))
    operands = dict(x=as_rows(second), dy=as_rows(first), dw=sums)
    return Call(_core.linear_backward_filter, {}, operands, (sums,))
