"""A 1 x 1 layer to many more channels, and then a batch norm, without the tensor between them.

That tensor is y = W x, so all that the norm needs of it follows from the mean and the covariance of
the narrow x. With those known first, the layer applies the norm itself. The norm's gradient is
scale (g - mean(g) - slope (y - mean(y))), which is linear in g and x, and so moves into the layer's
two gradients. That spares up to six passes over the wide tensor, for five over the narrow one.
"""

from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import Node

from lamina.torch._compiler.graphs import (
    Kernel,
    Rules,
    are_equal,
    as_kernel,
    in_one_region,
    inline,
    insert,
    maker_of,
    replace,
    source_of,
    value,
)
from lamina.torch._compiler.lowering import CONVOLUTION_MIRRORS, NORMS, insert_fused
from lamina.torch._compiler.statistics import count_of, inverse_std_of, replace_norm
from lamina.torch._operators.rules import widened

_LEAST_BYTES_SAVED = 160 << 20  # which repay a dozen small kernels
_MOST_MATRIX_PRODUCTS = 1 << 24
# After a smoother one, or none, g may be nearly linear in y. Its two terms would then cancel, and
# leave the rounding errors of their filters.
_SHARP_GATES = ("relu", "relu6")


class _Block(NamedTuple):
    layer: Kernel
    norm: Kernel
    gate: Kernel  # the next layer's mirror, which gives g
    norm_gradient: Kernel
    data_gradient: Kernel
    filter_gradient: Kernel | None


# ---- Finding it


def _repays(x: Tensor, y: Tensor) -> bool:
    """The covariance comes from raw products. Their sums lose twice as many bits as x does to its
    mean, which float32 can afford only for the 8 bits of bfloat16."""
    if not x.is_cuda or x.dtype != torch.bfloat16:
        return False
    saved = (4 * y.numel() - 6 * x.numel()) * x.itemsize
    return saved >= _LEAST_BYTES_SAVED and y.shape[1] * x.shape[1] ** 2 <= _MOST_MATRIX_PRODUCTS


def _is_normalised(x: Node) -> bool:
    """So its mean is not far from zero."""
    maker = as_kernel(maker_of(x))
    if maker and maker.name.startswith("max_pool"):
        return _is_normalised(maker["input"])
    return maker is not None and maker.name in NORMS


def _is_bare_and_pointwise(layer: Kernel) -> bool:
    steps = (layer["groups"], *layer["stride"], *value(layer["weight"]).shape[2:])
    terms = layer["scale"], layer["shift"], layer["residual"], layer["activation"] != "none"
    is_pointwise = are_equal(steps, [1] * len(steps)) and not any(layer["padding"])
    return is_pointwise and not any(terms) and layer.is_batched()


def _reader(tensor: Node, name: str, **arguments: Any) -> Kernel | None:
    kernels = filter(None, (as_kernel(user, name) for user in tensor.users))
    return next((one for one in kernels if arguments.items() <= one.arguments().items()), None)


def _only_readers(tensor: Node, *kernels: Kernel | None) -> bool:
    uses = [one for kernel in filter(None, kernels) for one in kernel.arguments().values()]
    return set(tensor.users) == {one.node for one in kernels if one} and (
        uses.count(tensor) == len(tensor.users)
    )


def _block_of(norm: Kernel) -> _Block | None:
    y, layer = norm["input"], source_of(norm["input"], "fused_conv")
    if not layer or not _is_bare_and_pointwise(layer) or not count_of(norm) or norm["dtype"]:
        return None
    if "recompute" in norm.node.meta or not in_one_region(layer.node, norm.node):
        return None
    x, weight = layer["input"], layer["weight"]
    if not _is_normalised(x) or not _repays(value(x), value(y)):
        return None
    ungated = dict(activation="none", for_input=True, for_residual=False)
    gradient = _reader(y, "normalize_backward", input=y, spread=norm.result(2), **ungated)
    if not gradient:
        return None
    gate = source_of(gradient["grad_output"], *CONVOLUTION_MIRRORS)
    if not gate or gate["activation"] not in _SHARP_GATES or gate["sums"] != "channel":
        return None
    dy = gradient.result()
    # The gradient through x takes the place of grad_other. Added to one, it would be rounded away.
    data = _reader(dy, "fused_conv_backward_data", grad_output=dy, weight=weight, grad_other=None)
    filter = _reader(dy, "conv_backward_filter", grad_output=dy, input=x)
    readers = norm, gradient, gate if gate["norm_input"] is y else None
    if data and _only_readers(y, *readers) and _only_readers(dy, data, filter):
        return _Block(layer, norm, gate, gradient, data, filter)
    return None


# ---- Its arithmetic, on vectors and small matrices


def _matrix(weight: Tensor) -> Tensor:
    return widened(weight)[0].flatten(1)


def _product(left: Tensor, right: Tensor) -> Tensor:
    """Of small matrices. Inductor fuses this form, and never rounds it to tf32."""
    return (left[:, :, None] * right).sum(1)


def _as_stored(narrow: Tensor) -> Tensor:
    """Inductor would skip the rounding in a cast to bfloat16 and back."""
    is_narrow = narrow.dtype == torch.bfloat16
    return (narrow.view(torch.int16).int() << 16).view(torch.float32) if is_narrow else narrow


def _moments(count: int, x: Tensor, products: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
    """The mean of x, the covariance of y with x, and the mean and the variance of y.

    Stacking the last two keeps their sums out of the kernel that updates the running statistics,
    which Triton 3.6 would fail to compile.
    """
    x_mean, w = widened(x)[0].mean([0, *range(2, x.dim())]), _matrix(weight)
    covariance = _product(w, products / count - x_mean[:, None] * x_mean)
    mean, variance = torch.stack([(w * x_mean).sum(1), (w * covariance).sum(1)])
    return x_mean, covariance, mean, variance.clamp_min(0)


def _terms(mean: Tensor, inverse_std: Tensor, weight: Any, bias: Any) -> Any:
    scale = inverse_std * (1 if weight is None else weight)
    return scale, (0 if bias is None else bias) - mean * scale


def _through_x(matrix: Tensor, x_mean: Tensor, offset: Tensor, weight: Tensor) -> Any:
    """The filter, scale and shift of a layer that gives matrix (x - x_mean) - offset.

    Rounding the filter errs alike at every pixel, which the sums of the norm before would show.
    So the scale restores its diagonal, and the shift is made for the filter as it is stored.
    """
    filter = matrix.to(weight.dtype)
    stored = _as_stored(filter)
    exact, rounded = (one.flatten()[:: len(one) + 1] for one in (matrix, stored))
    scale = (exact / rounded).where(rounded != 0, 1)
    shift = -scale * (stored * x_mean).sum(1) - offset
    return filter.view(*filter.shape, *weight.shape[2:]), scale, shift


def _gradients(count: int, dtype: torch.dtype, *tensors: Tensor) -> Any:
    """Those of the layer's weight and of the norm's weight and bias. Then the filter for g and the
    layer for x, whose results add up to the gradient of x."""
    weight, x_mean, covariance, inverse_std, scale, (g_sums, _), products = tensors
    w, centred = _matrix(weight), products - g_sums[:, None] * x_mean
    of_scale = (w * centred).sum(1) * inverse_std
    slope = (of_scale * inverse_std / count)[:, None]  # of g against y
    of_filter = scale[:, None] * (centred - slope * count * covariance)
    for_g = (scale[:, None] * w).to(weight.dtype)
    back = _as_stored(for_g).T
    return (
        of_filter.view(weight.shape).to(weight.dtype),
        of_scale.to(dtype),
        g_sums.to(dtype, copy=True),
        for_g.view(weight.shape),
        *_through_x(_product(back, -slope * w), x_mean, (back * g_sums).sum(1) / count, weight),
    )


# ---- Rewriting it


def _products(place: Node, first: Node, second: Node) -> Node:
    return insert(place, torch.ops.lamina.conv_channel_products.default, first, second)


def _apply_norm_in_layer(block: _Block) -> list[Node]:
    """Gives what `_gradients` needs of the forward pass."""
    layer, norm, gate = block[:3]
    x, weight, place = layer["input"], layer["weight"], norm.node
    moments = partial(_moments, count_of(norm))
    x_mean, covariance, mean, variance = inline(place, moments, x, _products(place, x, x), weight)
    inverse_std = inverse_std_of(norm, variance)
    scale, shift = inline(place, _terms, mean, inverse_std, norm["weight"], norm["bias"])

    terms = {name: norm[name] for name in ("residual", "activation", "parameter")}
    terms |= dict(scale=scale, shift=shift, save="mask" if norm["with_mask"] else "", moments="")
    fused = insert_fused(place, "fused_conv", **layer.arguments() | terms)
    if gate["norm_input"] is norm["input"]:  # and not the other branch's
        unread = ("norm_input", "mean", "inverse_std", "norm_weight", "norm_bias")
        gate.update(saved=gate["saved"] or fused.result(), **dict.fromkeys(unread))
    replace_norm(norm, variance, fused.result(), mean, inverse_std, fused.result(1))
    return [weight, x_mean, covariance, inverse_std, scale]


def _skip_wide_tensor(norm: Kernel) -> bool:
    if not (block := _block_of(norm)):
        return False
    layer, _, gate, gradient, data, filter = block
    x, g, place, plain = layer["input"], gradient["grad_output"], gradient.node, layer.arguments()
    formulas = partial(_gradients, count_of(norm), value(place)[1].dtype)
    tensors = *_apply_norm_in_layer(block), gate.result(1), _products(place, g, x)
    of_filter, of_weight, of_bias, for_g, *for_x = inline(place, formulas, *tensors)

    replace(gradient.result(1), of_weight)
    replace(gradient.result(2), of_bias)
    if filter:
        replace(filter.node, of_filter)
    terms = dict(zip(("weight", "scale", "shift"), for_x, strict=True), moments="")
    through_x = insert_fused(data.node, "fused_conv", **plain | terms)
    data.update(grad_output=g, weight=for_g, grad_other=through_x.result())
    return True


RULES: Rules = dict.fromkeys(NORMS, (_skip_wide_tensor,))
