"""Convolution, transposed convolution and locally connected layers, with their gradients.

The gradient of a bias is `sum` of grad_output over the axes that the bias lacks.
"""

from dataclasses import dataclass
from typing import Any

from lamina import _core
from lamina._array import run
from lamina._functions import ArrayLike, Result
from lamina._functions.epilogue import (
    Epilogue,
    Gate,
    run_backward_data,
    run_forward,
    with_activation,
)
from lamina._passes import conv, fused_conv
from lamina._passes.arguments import PerAxis, per_axis, require_integers, require_shape
from lamina._passes.call import Call, Settings
from lamina._passes.conv import Padding
from lamina._passes.layout import Layout, Shape


def _expect_shape(call: Call, name: str, shape: Shape) -> Call:
    if call.outputs[0].shape != shape:
        raise ValueError(f"{name}: the other arguments need {call.outputs[0].shape}, got {shape}")
    return call


@dataclass(frozen=True)
class _Layer:
    """The three passes of one kind of layer. Its bound methods are the public functions."""

    axes: int
    local: bool = False

    def forward(
        self,
        input: ArrayLike,
        weight: ArrayLike,
        bias: ArrayLike | None = None,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        *,
        activation: str | None = None,
        epilogue: Epilogue | None = None,
        allow_tf32: bool = False,
        allow_winograd: bool = False,
    ) -> Result:
        """Cross-correlates input with weight, and adds bias.

        For conv2d, input is (n, c, h, w) or (c, h, w), weight is (k, c / groups, r, s), and bias is
        (k). The result is (n, k, p, q), where p = (h + 2 * padding - dilation * (r - 1) - 1) //
        stride + 1, and q likewise. conv1d has one spatial axis and conv3d three. padding is
        "valid", "same", a number, or for each axis a number or a pair (before, after).

        local_conv2d has a filter for each output position. Its weight is
        (p, q, k, c / groups, r, s). Its bias is (k, p, q), or (k) beside an epilogue or an
        activation other than "relu".

        activation is a name such as "relu" or "silu", and an `Epilogue` fuses more. The gradient
        functions take the gradient from before the activation, which the next layer's `Gate` gives.
        allow_tf32 lets a CUDA GPU round float32 operands to tf32, and allow_winograd lets the CPU
        use Winograd's 6x6 transforms. Both trade accuracy for speed.

        Raises:
            ValueError: The channels do not agree with weight and groups, the filter does not fit
                the padded input, or padding is "same" with a stride above 1.
            TypeError: An array is not of a real floating-point type, or the types differ.
        """
        geometry = *conv.geometry(self.axes, weight, stride, padding, dilation), groups, self.local
        settings = Settings(allow_tf32, allow_winograd)
        if epilogue is None and activation in (None, "relu"):
            inputs = {"input": input, "weight": weight, "bias": bias}
            describe = conv.forward_relu if activation else conv.forward
            return run(describe, inputs, *geometry, settings=settings)

        def fused(x: Layout, w: Layout, *rest: Any) -> Call:
            plain = conv.forward(x, w, None, *geometry)
            layer = fused_conv.Layer.of(_core.fused_conv_forward, plain, self.axes)
            return layer.with_epilogue(*rest)

        epilogue = with_activation(epilogue, activation)
        return run_forward(fused, input, weight, bias, (), epilogue, settings)

    def backward_data(
        self,
        grad_output: ArrayLike,
        weight: ArrayLike,
        input_shape: Shape,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        *,
        gate: Gate | None = None,
        allow_tf32: bool = False,
        allow_winograd: bool = False,
    ) -> Result:
        """The gradient of the input, of input_shape.

        grad_output has the shape of the forward function's result, and the options are that
        function's. The gradient is channels-last if grad_output or weight is. A `Gate` carries it
        on through the activation before this layer.

        Raises:
            ValueError: A layer with input_shape and these options does not give the shape of
                grad_output.
            TypeError: An array is not of a real floating-point type, or the types differ.
        """
        shape = require_shape("input_shape", input_shape)

        def describe(dy: Layout, w: Layout) -> Call:
            geometry = conv.geometry(self.axes, w, stride, padding, dilation)
            Layout.packed("input_shape", dy.dtype, shape).as_nchw(self.axes)
            size, channels_last = shape[-self.axes :], conv.any_channels_last(dy, w, self.axes)
            call = conv.backward_data(dy, w, size, channels_last, *geometry, groups, self.local)
            return _expect_shape(call, "input_shape", shape)

        def gated(dy: Layout, w: Layout, *rest: Any) -> Call:
            layer = fused_conv.Layer.of(_core.fused_conv_backward_data, describe(dy, w), self.axes)
            return layer.with_gate(*rest)

        settings = Settings(allow_tf32, allow_winograd)
        if gate is not None:
            return run_backward_data(gated, grad_output, weight, (), gate, settings)
        return run(describe, {"grad_output": grad_output, "weight": weight}, settings=settings)

    def backward_filter(
        self,
        grad_output: ArrayLike,
        input: ArrayLike,
        weight_shape: Shape,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        *,
        allow_tf32: bool = False,
        allow_winograd: bool = False,
    ) -> Result:
        """The gradient of the weight, of weight_shape.

        grad_output has the shape of the forward function's result, and the options are that
        function's. A convolution's gradient is channels-last if the input is.

        Raises:
            ValueError: A layer with weight_shape and these options does not give the shape of
                grad_output.
            TypeError: An array is not of a real floating-point type, or the types differ.
        """

        def describe(dy: Layout, x: Layout) -> Call:
            shape = _weight_shape(weight_shape, self.axes + (4 if self.local else 2))
            weight = Layout.packed("weight", x.dtype, shape)
            geometry = conv.geometry(self.axes, weight, stride, padding, dilation)
            return _filter_gradient(x, dy, shape, geometry, groups, self.local)

        settings = Settings(allow_tf32, allow_winograd)
        return run(describe, {"grad_output": grad_output, "input": input}, settings=settings)


def _weight_shape(shape: Shape, rank: int) -> Shape:
    shape = require_shape("weight_shape", shape)
    if len(shape) != rank:
        raise ValueError(f"weight_shape: expected {rank} sizes, got {shape}")
    return shape


def _filter_gradient(
    x: Layout,
    dy: Layout,
    shape: Shape,
    geometry: tuple[Shape, Shape, Shape],
    groups: int,
    local: bool,
) -> Call:
    axes = len(geometry[0])
    strides = x.images("weight", shape, x.is_channels_last(axes), axes).strides
    call = conv.backward_filter(x, dy, shape[-axes:], strides, *geometry, groups, local)
    return _expect_shape(call, "weight_shape", shape)


conv1d = _Layer(1).forward
conv1d_backward_data = _Layer(1).backward_data
conv1d_backward_filter = _Layer(1).backward_filter
conv2d = _Layer(2).forward
conv2d_backward_data = _Layer(2).backward_data
conv2d_backward_filter = _Layer(2).backward_filter
conv3d = _Layer(3).forward
conv3d_backward_data = _Layer(3).backward_data
conv3d_backward_filter = _Layer(3).backward_filter
local_conv2d = _Layer(2, local=True).forward
local_conv2d_backward_data = _Layer(2, local=True).backward_data
local_conv2d_backward_filter = _Layer(2, local=True).backward_filter


def conv2d_backward_filter_tiles(
    grad_output: ArrayLike,
    input: ArrayLike,
    weight_shape: Shape,
    tile: PerAxis,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    allow_tf32: bool = False,
    allow_winograd: bool = False,
) -> Result:
    """The weight's gradient from each tile of output positions.

    grad_output is (n, k, p, q) and input is (n, c, h, w). The result is
    `(rows, columns, *weight_shape)`, with rows and columns of tiles that cover (p, q). The options
    are those of `conv2d`.

    Raises:
        ValueError: tile is under 1, or the layer does not give the shape of grad_output.
        TypeError: An array is not of a real floating-point type, or the types differ.
    """
    inputs = {"grad_output": grad_output, "input": input}
    tiling = conv.tiling(weight_shape, tile, stride, padding, dilation)
    settings = Settings(allow_tf32, allow_winograd)
    return run(conv.filter_tiles, inputs, *tiling, groups, settings=settings)


@dataclass(frozen=True)
class _Transposed:
    """Its bound methods are public functions too."""

    axes: int

    def forward(
        self,
        input: ArrayLike,
        weight: ArrayLike,
        bias: ArrayLike | None = None,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        output_padding: PerAxis = 0,
        groups: int = 1,
        dilation: PerAxis = 1,
        *,
        activation: str | None = None,
        epilogue: Epilogue | None = None,
        allow_tf32: bool = False,
        allow_winograd: bool = False,
    ) -> Result:
        """The transpose of a convolution, which enlarges its input by the stride.

        For conv_transpose2d, input is (n, c, h, w), weight is (c, k / groups, r, s), and bias is
        (k). The result is (n, k, p, q), where p = (h - 1) * stride - 2 * padding + dilation *
        (r - 1) + output_padding + 1, and q likewise. The other two have one spatial axis and three.
        The keywords are those of `conv2d`.

        Raises:
            ValueError: The channels do not agree with weight and groups, padding leaves no output,
                or output_padding is not below the stride or the dilation.
            TypeError: An array is not of a real floating-point type, or the types differ.
        """
        geometry = *self._geometry(stride, padding, output_padding, dilation), groups
        settings = Settings(allow_tf32, allow_winograd)
        if epilogue is None and activation is None:
            inputs = {"input": input, "weight": weight, "bias": bias}
            return run(conv.transposed, inputs, *geometry, settings=settings)
        epilogue = with_activation(epilogue, activation)
        return run_forward(fused_conv.transposed, input, weight, bias, geometry, epilogue, settings)

    def _geometry(
        self, stride: PerAxis, padding: PerAxis, output_padding: PerAxis, dilation: PerAxis
    ) -> tuple[Shape, Shape, Shape, Shape]:
        return (
            per_axis(stride, self.axes, "stride"),
            per_axis(padding, self.axes, "padding"),
            per_axis(output_padding, self.axes, "output_padding"),
            per_axis(dilation, self.axes, "dilation"),
        )

    def _untransposed(
        self, stride: PerAxis, padding: PerAxis, output_padding: PerAxis, dilation: PerAxis
    ) -> tuple[Shape, Shape, Shape]:
        strides, pads, extras, dilations = self._geometry(stride, padding, output_padding, dilation)
        require_integers("padding", pads, 0)
        require_integers("output_padding", extras, 0)
        return strides, conv.transposed_padding(pads, extras), dilations

    def backward_data(
        self,
        grad_output: ArrayLike,
        weight: ArrayLike,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        output_padding: PerAxis = 0,
        groups: int = 1,
        dilation: PerAxis = 1,
        *,
        gate: Gate | None = None,
        allow_tf32: bool = False,
        allow_winograd: bool = False,
    ) -> Result:
        """The gradient of the input, in its shape.

        grad_output has the shape of the forward function's result, and the options are that
        function's.

        Raises:
            ValueError: grad_output does not agree with weight and the options.
            TypeError: An array is not of a real floating-point type, or the types differ.
        """
        settings = Settings(allow_tf32, allow_winograd)
        if gate is not None:
            describe = fused_conv.transposed_backward_data
            layer = *self._geometry(stride, padding, output_padding, dilation), groups
            return run_backward_data(describe, grad_output, weight, layer, gate, settings)
        geometry = self._untransposed(stride, padding, output_padding, dilation)
        inputs = {"grad_output": grad_output, "weight": weight, "bias": None}
        return run(conv.forward, inputs, *geometry, groups, False, settings=settings)

    def backward_filter(
        self,
        grad_output: ArrayLike,
        input: ArrayLike,
        weight_shape: Shape,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        output_padding: PerAxis = 0,
        groups: int = 1,
        dilation: PerAxis = 1,
        *,
        allow_tf32: bool = False,
        allow_winograd: bool = False,
    ) -> Result:
        """The gradient of the weight, of weight_shape.

        grad_output has the shape of the forward function's result, and the options are that
        function's.

        Raises:
            ValueError: A layer with weight_shape and these options does not give the shape of
                grad_output.
            TypeError: An array is not of a real floating-point type, or the types differ.
        """
        return run(
            _filter_gradient,
            {"grad_output": grad_output, "input": input},
            _weight_shape(weight_shape, self.axes + 2),
            self._untransposed(stride, padding, output_padding, dilation),
            groups,
            False,
            settings=Settings(allow_tf32, allow_winograd),
        )


conv_transpose1d = _Transposed(1).forward
conv_transpose1d_backward_data = _Transposed(1).backward_data
conv_transpose1d_backward_filter = _Transposed(1).backward_filter
conv_transpose2d = _Transposed(2).forward
conv_transpose2d_backward_data = _Transposed(2).backward_data
conv_transpose2d_backward_filter = _Transposed(2).backward_filter
conv_transpose3d = _Transposed(3).forward
conv_transpose3d_backward_data = _Transposed(3).backward_data
conv_transpose3d_backward_filter = _Transposed(3).backward_filter
