"""The keywords that fuse further work into a layer, and the same work in PyTorch's functions."""

from collections.abc import Callable
from typing import Any, TypedDict

from torch import Tensor
from torch.nn import functional as stock

from lamina._passes.elementwise import USUAL_PARAMETERS, named_activation


class Fused(TypedDict, total=False):
    """The result becomes activation(result + residual)."""

    residual: Tensor | None
    activation_parameter: float | None  # leaky ReLU's slope, or ELU's alpha


class Scaled(Fused, total=False):
    """A convolution's sums are first multiplied by a value for each channel, before the bias."""

    scale: Tensor | None


def _finish(output: Tensor, residual: Tensor | None, name: str, parameter: float) -> Tensor:
    output = output if residual is None else (output + residual).to(output.dtype)
    if name == "gelu_tanh":
        return stock.gelu(output, approximate="tanh")
    if name == "none":
        return output
    return getattr(stock, name)(output, *[parameter] if name in USUAL_PARAMETERS else [])


def then_fused(layer: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """PyTorch's layer, with the keywords of `Fused`."""

    def call(
        *arguments: Any,
        residual: Tensor | None = None,
        activation: str | None = None,
        activation_parameter: float | None = None,
        **options: Any,
    ) -> Tensor:
        chosen = named_activation(activation, activation_parameter)
        return _finish(layer(*arguments, **options), residual, *chosen)

    return call


def then_scaled(layer: Callable[..., Tensor], spatial_axes: int) -> Callable[..., Tensor]:
    """PyTorch's layer, with the keywords of `Scaled`."""

    def call(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        *arguments: Any,
        scale: Tensor | None = None,
        **options: Any,
    ) -> Tensor:
        if scale is None:
            return layer(input, weight, bias, *arguments, **options)
        sums, shape = layer(input, weight, None, *arguments, **options), (-1, *[1] * spatial_axes)
        scaled = sums * scale.view(shape)
        return (scaled if bias is None else scaled + bias.view(shape)).to(sums.dtype)

    return then_fused(call)
