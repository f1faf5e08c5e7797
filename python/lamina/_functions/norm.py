"""Batch, instance, group, layer and RMS normalisation, and their gradients.

Each gives activation(normalised input * weight + bias + residual). With return_statistics it gives
(output, statistics), and the statistics spare the gradient a pass. So do the moments and sums of
a convolution.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from lamina._array import run, view, writable
from lamina._functions import ArrayLike, Result
from lamina._passes import norm as passes
from lamina._passes.arguments import require_flag, require_real
from lamina._passes.elementwise import named_activation

Optional = ArrayLike | None
Statistics = tuple[ArrayLike, ArrayLike] | None


class _Norm(NamedTuple):
    """What the two passes have in common."""

    kind: str
    input: ArrayLike
    weight: Optional
    bias: Optional
    residual: Optional
    eps: float
    activation: str | None
    activation_parameter: float | None
    groups: int = 1
    axes: int = 1
    training: bool = True
    running_mean: Optional = None
    running_var: Optional = None
    totals: Optional = None  # a convolution's moments or sums

    def form(self) -> tuple[str, int, int, bool]:
        training = require_flag(
            "use_input_stats" if self.kind == "instance" else "training", self.training
        )
        if self.kind == "batch" and training and not require_real("eps", self.eps) > 0:
            raise ValueError(f"eps: must be above 0, got {self.eps}")
        return self.kind, self.groups, self.axes, training

    def fused(self) -> tuple[float, str, float]:
        return self.eps, *named_activation(self.activation, self.activation_parameter)

    def run(self, describe: Any, inputs: dict[str, Any], *parameters: Any) -> Result:
        needed = {"input", "grad_output"}
        if not self.training:
            needed |= {"running_mean", "running_var"}
        return run(describe, inputs, *parameters, optional=inputs.keys() - needed)

    def forward(self, return_statistics: bool, momentum: float = 0) -> Result:
        form = self.form()
        if return_statistics and not self.training:
            raise ValueError("return_statistics: needs training")
        running = {"running_mean": self.running_mean, "running_var": self.running_var}
        for name, value in running.items():
            if self.training and value is not None:
                writable(value, name)
        inputs: dict[str, Any] = {"input": self.input, "weight": self.weight, "bias": self.bias}
        inputs |= {"residual": self.residual, "moments": self.totals, **running}
        output, mean, inverse_std, _ = self.run(
            passes.forward, inputs, *form, momentum, *self.fused(), "", False
        )
        statistics = (None if self.kind == "rms" else mean, inverse_std)
        return (output, statistics) if return_statistics else output

    def is_pair(self, statistics: object) -> bool:
        if not isinstance(statistics, tuple) or len(statistics) != 2:
            return False
        return statistics[1] is not None and (statistics[0] is not None or self.kind == "rms")

    def backward(self, grad_output: ArrayLike, statistics: Statistics) -> Result:
        form = self.form()
        inputs: dict[str, Any] = {"grad_output": grad_output, "input": self.input}
        inputs |= {"weight": self.weight, "bias": self.bias}
        if not self.training:
            inputs |= {"running_mean": self.running_mean, "running_var": self.running_var}
        elif statistics is None or self.is_pair(statistics):
            inputs["statistics[0]"], inputs["statistics[1]"] = statistics or (None, None)
        else:
            raise TypeError(f"statistics: expected the pair that {self.kind}_norm returned")
        gated = self.fused()[1] != "none"
        inputs |= {
            "residual": self.residual if gated else None,
            "output": None,
            "mask": None,
            "sums": self.totals,
        }
        adds = self.residual is not None
        gradients = self.run(passes.backward, inputs, *form, *self.fused(), True, True, adds)
        return gradients if adds else gradients[:3]


def batch_norm(
    input: ArrayLike,
    running_mean: Optional,
    running_var: Optional,
    weight: Optional = None,
    bias: Optional = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    *,
    residual: Optional = None,
    activation: str | None = None,
    activation_parameter: float | None = None,
    moments: Optional = None,
    return_statistics: bool = False,
) -> Result:
    """Normalises each channel of (n, c, ...). Training updates the running statistics in place.

    The weight, the bias and the running statistics are (c). The result has the shape of input, and
    so has residual.

    The result is activation(normalised input * weight + bias + residual), in one pass. activation
    is a name such as "relu" or "silu", and activation_parameter is leaky ReLU's slope or ELU's
    alpha. moments, from the `Epilogue` of the convolution before, spares a pass over input. With
    return_statistics the result is (output, (mean, inverse_std)), and that pair spares the gradient
    a pass.

    Raises:
        ValueError: A shape does not agree with input, or training has one value for each channel or
            an eps of 0.
        TypeError: An array is not of a real floating-point type, or float64 is mixed with another
            type. Or a running statistic is None outside training.
    """
    norm = _Norm("batch", input, weight, bias, residual, eps, activation, activation_parameter)
    norm = norm._replace(
        training=training, running_mean=running_mean, running_var=running_var, totals=moments
    )
    return norm.forward(return_statistics, momentum)


def batch_norm_backward(
    grad_output: ArrayLike,
    input: ArrayLike,
    running_mean: Optional,
    running_var: Optional,
    weight: Optional = None,
    training: bool = False,
    eps: float = 1e-5,
    *,
    bias: Optional = None,
    residual: Optional = None,
    activation: str | None = None,
    activation_parameter: float | None = None,
    sums: Optional = None,
    statistics: Statistics = None,
) -> Result:
    """The gradients of the input, the weight, the bias, and the residual if there is one.

    Each has the shape of its array. The arguments are those that `batch_norm` took, and statistics
    is the pair that it returned. sums comes from the `Gate` of the next convolution, which has then
    applied the activation's derivative.

    Raises:
        ValueError: grad_output does not have the shape of input, or the forward function refuses
            the rest.
        TypeError: An array is not of a real floating-point type, or float64 is mixed with another
            type.
    """
    norm = _Norm("batch", input, weight, bias, residual, eps, activation, activation_parameter)
    norm = norm._replace(
        training=training, running_mean=running_mean, running_var=running_var, totals=sums
    )
    return norm.backward(grad_output, statistics)


def instance_norm(
    input: ArrayLike,
    running_mean: Optional = None,
    running_var: Optional = None,
    weight: Optional = None,
    bias: Optional = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
    *,
    residual: Optional = None,
    activation: str | None = None,
    activation_parameter: float | None = None,
    moments: Optional = None,
    return_statistics: bool = False,
) -> Result:
    """Normalises each channel of each image. Running statistics follow the means over the batch.

    input and the result are (n, c, ...). The weight, the bias and the running statistics are (c).
    The keywords are those of `batch_norm`.

    Raises:
        ValueError: A shape does not agree with input, or an image has only one pixel.
        TypeError: An array is not of a real floating-point type, or float64 is mixed with another
            type.
    """
    norm = _Norm("instance", input, weight, bias, residual, eps, activation, activation_parameter)
    norm = norm._replace(
        training=use_input_stats, running_mean=running_mean, running_var=running_var, totals=moments
    )
    return norm.forward(return_statistics, momentum)


def instance_norm_backward(
    grad_output: ArrayLike,
    input: ArrayLike,
    running_mean: Optional = None,
    running_var: Optional = None,
    weight: Optional = None,
    bias: Optional = None,
    use_input_stats: bool = True,
    eps: float = 1e-5,
    *,
    residual: Optional = None,
    activation: str | None = None,
    activation_parameter: float | None = None,
    sums: Optional = None,
    statistics: Statistics = None,
) -> Result:
    """The gradients of the input, the weight, the bias, and the residual if there is one.

    Each has the shape of its array. The arguments are those that `instance_norm` took, and
    statistics is the pair that it returned. sums comes from the `Gate` of the next convolution,
    which has then applied the activation's derivative.

    Raises:
        ValueError: grad_output does not have the shape of input, or the forward function refuses
            the rest.
        TypeError: An array is not of a real floating-point type, or float64 is mixed with another
            type.
    """
    norm = _Norm("instance", input, weight, bias, residual, eps, activation, activation_parameter)
    norm = norm._replace(
        training=use_input_stats, running_mean=running_mean, running_var=running_var, totals=sums
    )
    return norm.backward(grad_output, statistics)


def group_norm(
    input: ArrayLike,
    num_groups: int,
    weight: Optional = None,
    bias: Optional = None,
    eps: float = 1e-5,
    *,
    residual: Optional = None,
    activation: str | None = None,
    activation_parameter: float | None = None,
    moments: Optional = None,
    return_statistics: bool = False,
) -> Result:
    """Normalises each group of neighbouring channels in each image.

    input and the result are (n, c, ...), and the weight and the bias are (c). The keywords are
    those of `batch_norm`.

    Raises:
        ValueError: num_groups does not divide c, or a shape does not agree with input.
        TypeError: An array is not of a real floating-point type, or float64 is mixed with another
            type.
    """
    norm = _Norm("group", input, weight, bias, residual, eps, activation, activation_parameter)
    norm = norm._replace(groups=num_groups, totals=moments)
    return norm.forward(return_statistics)


def group_norm_backward(
    grad_output: ArrayLike,
    input: ArrayLike,
    num_groups: int,
    weight: Optional = None,
    bias: Optional = None,
    eps: float = 1e-5,
    *,
    residual: Optional = None,
    activation: str | None = None,
    activation_parameter: float | None = None,
    sums: Optional = None,
    statistics: Statistics = None,
) -> Result:
    """The gradients of the input, the weight, the bias, and the residual if there is one.

    Each has the shape of its array. The arguments are those that `group_norm` took, and statistics
    is the pair that it returned. sums comes from the `Gate` of the next convolution, which has then
    applied the activation's derivative.

    Raises:
        ValueError: grad_output does not have the shape of input, or the forward function refuses
            the rest.
        TypeError: An array is not of a real floating-point type, or float64 is mixed with another
            type.
    """
    norm = _Norm("group", input, weight, bias, residual, eps, activation, activation_parameter)
    norm = norm._replace(groups=num_groups, totals=sums)
    return norm.backward(grad_output, statistics)


def layer_norm(
    input: ArrayLike,
    normalized_shape: int | Sequence[int],
    weight: Optional = None,
    bias: Optional = None,
    eps: float = 1e-5,
    *,
    residual: Optional = None,
    activation: str | None = None,
    activation_parameter: float | None = None,
    return_statistics: bool = False,
) -> Result:
    """Normalises over the last axes, whose shape is normalized_shape.

    The weight and the bias have that shape, and the result has the shape of input. The keywords are
    those of `batch_norm`.

    Raises:
        ValueError: normalized_shape is not the end of the shape of input, or a parameter has
            another.
        TypeError: An array is not of a real floating-point type, or float64 is mixed with another
            type.
    """
    norm = _Norm("layer", input, weight, bias, residual, eps, activation, activation_parameter)
    norm = norm._replace(axes=passes.last_axes(view(input, "input").shape, normalized_shape))
    return norm.forward(return_statistics)


def layer_norm_backward(
    grad_output: ArrayLike,
    input: ArrayLike,
    normalized_shape: int | Sequence[int],
    weight: Optional = None,
    bias: Optional = None,
    eps: float = 1e-5,
    *,
    residual: Optional = None,
    activation: str | None = None,
    activation_parameter: float | None = None,
    statistics: Statistics = None,
) -> Result:
    """The gradients of the input, the weight, the bias, and the residual if there is one.

    Each has the shape of its array. The arguments are those that `layer_norm` took, and statistics
    is the pair that it returned.

    Raises:
        ValueError: grad_output does not have the shape of input, or the forward function refuses
            the rest.
        TypeError: An array is not of a real floating-point type, or float64 is mixed with another
            type.
    """
    norm = _Norm("layer", input, weight, bias, residual, eps, activation, activation_parameter)
    norm = norm._replace(axes=passes.last_axes(view(input, "input").shape, normalized_shape))
    return norm.backward(grad_output, statistics)


def rms_norm(
    input: ArrayLike,
    normalized_shape: int | Sequence[int],
    weight: Optional = None,
    eps: float | None = None,
    *,
    residual: Optional = None,
    activation: str | None = None,
    activation_parameter: float | None = None,
    return_statistics: bool = False,
) -> Result:
    """Divides by the root mean square over the last axes, whose shape is normalized_shape.

    The weight has that shape, and the result has the shape of input. The keywords are those of
    `batch_norm`.

    Raises:
        ValueError: normalized_shape is not the end of the shape of input, or a parameter has
            another.
        TypeError: An array is not of a real floating-point type, or float64 is mixed with another
            type.
    """
    eps = passes.rms_eps(view(input, "input").dtype, eps)
    norm = _Norm("rms", input, weight, None, residual, eps, activation, activation_parameter)
    norm = norm._replace(axes=passes.last_axes(view(input, "input").shape, normalized_shape))
    return norm.forward(return_statistics)


def rms_norm_backward(
    grad_output: ArrayLike,
    input: ArrayLike,
    normalized_shape: int | Sequence[int],
    weight: Optional = None,
    eps: float | None = None,
    *,
    residual: Optional = None,
    activation: str | None = None,
    activation_parameter: float | None = None,
    statistics: Statistics = None,
) -> Result:
    """The gradients of the input, the weight, and the residual if there is one.

    Each has the shape of its array. The arguments are those that `rms_norm` took, and statistics is
    the pair that it returned.

    Raises:
        ValueError: grad_output does not have the shape of input, or the forward function refuses
            the rest.
        TypeError: An array is not of a real floating-point type, or float64 is mixed with another
            type.
    """
    eps = passes.rms_eps(view(input, "input").dtype, eps)
    norm = _Norm("rms", input, weight, None, residual, eps, activation, activation_parameter)
    norm = norm._replace(axes=passes.last_axes(view(input, "input").shape, normalized_shape))
    grad_input, grad_weight, _, *grad_residual = norm.backward(grad_output, statistics)
    return grad_input, grad_weight, *grad_residual
