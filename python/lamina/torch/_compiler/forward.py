"""Moving what follows a layer or a norm into it.

A layer gives activation(scale * sums + shift + residual) and then the moments, and a norm gives
activation(normalised + residual) in any type. Each takes on work in that order.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from lamina._passes.norm import BY_ROWS
from lamina.torch._compiler import activations
from lamina.torch._compiler.activations import Activation, Gate, as_activation, gates_of
from lamina.torch._compiler.graphs import (
    CAST,
    Kernel,
    Rules,
    are_equal,
    as_kernel,
    aten,
    factor_of,
    in_one_region,
    inline,
    insert,
    inverse_of,
    is_backward,
    is_call,
    replace,
    shares_an_input,
    sole_source,
    source_of,
    value,
)
from lamina.torch._compiler.lowering import CONVOLUTIONS, LAYERS, NORMS
from lamina.torch._operators.rules import widened
from lamina.torch._tensors import dtype_of

TOTALS = {"batch": "channel", "instance": "image", "group": "image"}  # that each kind takes


def _takes_activation(kernel: Kernel) -> bool:
    return kernel["activation"] == "none" and not (kernel.name in LAYERS and kernel["moments"])


def _takes_terms(kernel: Kernel) -> bool:
    return _takes_activation(kernel) and kernel["residual"] is None


def _reaches(kernel: Kernel, *operands: Any) -> bool:
    return all(kernel.reach(one) for one in operands if one is not None)


def either_way(node: Node) -> Iterator[tuple[Any, Any]]:
    """The two tensors of a sum or a product in both orders, first with the later one in front."""
    if not node.kwargs and len(node.all_input_nodes) == 2:
        early, late = sorted(node.all_input_nodes)
        if isinstance(value(early), Tensor) and isinstance(value(late), Tensor):
            yield late, early
            yield early, late


def is_like(first: Node, second: Node) -> bool:
    a, b = value(first), value(second)
    return (a.dtype, a.device) == (b.dtype, b.device) and are_equal(a.shape, b.shape)


def _folded(eps: float, mean: Tensor, variance: Tensor, *others: Tensor | None) -> Any:
    """The scale and shift of a layer and then a norm with fixed statistics."""
    weight, bias, scale, shift = others
    mean, variance = widened(mean, variance)
    factor = (variance + eps).rsqrt() if weight is None else (variance + eps).rsqrt() * weight
    centred = -mean if shift is None else shift - mean
    return (
        factor if scale is None else factor * scale,
        centred * factor if bias is None else centred * factor + bias,
    )


def _fold_fixed_norm(norm: Kernel) -> bool:
    layer = sole_source(norm["input"], norm.node, *CONVOLUTIONS)
    if not layer or norm["training"] or not _takes_terms(layer) or not _takes_terms(norm):
        return False
    vectors = [norm[name] for name in ("running_mean", "running_var", "weight", "bias")]
    if not layer.is_batched() or not _reaches(layer, *vectors):
        return False
    fold = partial(_folded, norm["eps"])
    scale, shift = inline(layer.node, fold, *vectors, layer["scale"], layer["shift"])
    layer.update(scale=scale, shift=shift)
    return replace(norm.result(), layer.result())


def _take_moments(norm: Kernel) -> bool:
    layer, totals = source_of(norm["input"], *CONVOLUTIONS), TOTALS.get(norm["kind"])
    if not layer or not totals or not norm["training"] or not layer.is_batched():
        return False
    if layer["moments"] in ("", totals):
        layer.update(moments=totals)
        norm.update(moments=layer.result(2))
    return True


def _narrow_in_norm(cast: Node) -> bool:
    norm = sole_source(cast.args[0], cast, *NORMS)
    narrow = value(cast).dtype in (torch.float16, torch.bfloat16)
    if not norm or not narrow or value(norm.result()).dtype != torch.float32:
        return False
    norm.update(dtype=dtype_of("output", value(cast)))
    return replace(cast, norm.result())


def _add_residual(add: Node) -> bool:
    for own, other in either_way(add):
        kernel = sole_source(own, add, *LAYERS, *NORMS)
        if kernel and _takes_terms(kernel) and is_like(own, other) and kernel.reach(other):
            kernel.update(residual=other)
            return replace(add, own)
    return False


def _scale_channels(product: Node) -> bool:
    for own, factor in either_way(product):
        layer = sole_source(own, product, *LAYERS)
        if not layer or not _takes_terms(layer) or not is_like(own, product):
            continue
        trailing = len(layer["stride"]) if layer.name in CONVOLUTIONS else 0
        shape, channels = value(factor).shape, value(own).shape[-trailing - 1]
        wanted = (*[1] * (len(shape) - trailing - 1), channels, *[1] * trailing)
        same_type = value(factor).dtype == value(own).dtype
        if are_equal(shape, wanted) and same_type and layer.reach(factor):
            scale, shift = inline(layer.node, _scaled, factor, layer["scale"], layer["shift"])
            layer.update(scale=scale, shift=shift)
            return replace(product, own)
    return False


def _scaled(factor: Tensor, scale: Tensor | None, shift: Tensor | None) -> Any:
    factor = widened(factor)[0].flatten()
    return factor if scale is None else scale * factor, None if shift is None else shift * factor


def _scale_sums(layer: Kernel, number: float) -> None:
    channels = value(layer.result()).shape[-len(layer["stride"]) - 1]

    def scaled(weight: Tensor, scale: Tensor | None) -> Tensor:
        dtype = torch.promote_types(weight.dtype, torch.float32)
        return (
            weight.new_full([channels], number, dtype=dtype)
            if scale is None
            else scale.to(dtype) * number
        )

    layer.update(scale=inline(layer.node, scaled, layer["weight"], layer["scale"]))


def _scale_by_number(product: Node) -> bool:
    """As a residual branch often is."""
    layer, number = sole_source(product.args[0], product, *CONVOLUTIONS), factor_of(product)
    if not layer or not number or not _takes_terms(layer):
        return False
    _scale_sums(layer, number)
    if layer["shift"] is not None:
        layer.update(
            shift=inline(layer.node, lambda shift: widened(shift)[0] * number, layer["shift"])
        )
    return replace(product, layer.result())


def _take_factors_of_input(layer: Kernel) -> bool:
    """Networks without norms scale each activation. A gradient would still read the product, and
    in float16 the unscaled sums could leave the range. The layer stays, for the other rules."""
    if value(layer["input"]).dtype == torch.float16:
        return False
    while number := factor_of(product := layer["input"]):
        if any(map(is_backward, product.users)) or shares_an_input(product.args[0]):
            break
        _scale_sums(layer, number)
        layer.update(input=product.args[0])
    return False


def _activate_in_layer(node: Node) -> bool:
    before: Any = node.args[0]
    layer, activation = source_of(before, *LAYERS), as_activation(node)
    if not layer or not activation or not _takes_activation(layer):
        return False
    if not in_one_region(layer.node, node):
        return False
    if activation.has_two_slopes:
        for gate in gates_of(node, activation):
            gate.node.replace_input_with(before, node)
    others = [user for user in before.users if user is not node]
    layer.update(**activation.arguments, save="value" if others else "")
    for user in others:
        user.replace_input_with(before, layer.result(1))
    return replace(node, before)


def _gradient_after(gate: Gate, norm: Kernel) -> Kernel | None:
    """The norm's own backward pass, if it reads this gate."""
    spread = norm.result(2) if norm["training"] else norm["running_var"]
    for user in gate.node.users:
        gradient = as_kernel(user, "normalize_backward")
        if gradient and gradient["grad_output"] is gate.node and gradient["activation"] == "none":
            same = ("input", "weight", "kind", "training", "eps")
            if gradient["spread"] is spread and all(gradient[one] == norm[one] for one in same):
                return gradient
    return None


def _gate_source(norm: Kernel, activation: Activation) -> dict[str, Any]:
    """The cheapest for the gradient to read. Without a residual it needs only the norm's input."""
    if norm["residual"] is None or not activation.has_two_slopes:
        return {"residual": norm["residual"]}
    if norm["kind"] in BY_ROWS or not are_equal(value(norm["input"]).shape[1] % 16, 0):
        return {"output": norm.result()}
    norm.update(with_mask=True)
    return {"mask": norm.result(3)}


def _gate_in_norm(gate: Gate, norm: Kernel, gradient: Kernel) -> None:
    changes = dict(grad_output=gate.gradient, for_residual=len(gate.node.users) > 1)
    changes |= _gate_source(norm, gate.activation) | {"bias": norm["bias"]}
    for node in (gradient.node, *gradient.node.users):
        gate.node.prepend(node)
    gradient.update(**gate.activation.arguments, **changes)
    if changes["for_residual"]:
        replace(gate.node, gradient.result(3))


def _activate_in_norm(node: Node) -> bool:
    before: Any = node.args[0]
    norm, activation = source_of(before, *NORMS), as_activation(node)
    if not norm or not activation or not _takes_activation(norm):
        return False
    gates = gates_of(node, activation)
    gradient = _gradient_after(gates[0], norm) if len(gates) == 1 else None
    users = set(before.users) - {node, gradient and gates[0].node}
    if users or not in_one_region(norm.node, node):
        return False
    norm.update(**activation.arguments)
    if gradient:
        _gate_in_norm(gates[0], norm, gradient)
    return replace(node, before)


def _before_permuting(node: Node) -> bool:
    """Networks that treat channels as a last axis permute between a layer and what follows it."""
    for place, permute in enumerate(node.args[:2]):
        if not is_call(permute, aten.permute.default) or len(permute.users) > 1:  # type: ignore[union-attr]
            continue
        source, order = permute.args  # type: ignore[union-attr]
        kernel = sole_source(source, node, *LAYERS, *NORMS)
        other = None if node.target is CAST else node.args[1 - place]
        if not kernel or not are_equal(value(node).shape, value(permute).shape):
            continue
        arguments = [source, node.args[1]]
        if other is not None:
            if not isinstance(other, Node) or not isinstance(value(other), Tensor) or node.kwargs:
                continue
            arguments[1] = inline(node, partial(_unpermuted, order), other)
        moved = insert(node, node.target, *arguments)
        replace(node, insert(node, aten.permute.default, moved, order))
        any(rule(moved) for rule in RULES[moved.target])
        return True
    return False


def _unpermuted(order: Any, tensor: Tensor) -> Tensor:
    if tensor.dim() == 0:  # axes would let it widen the other operand
        return tensor
    return tensor[(None,) * (len(order) - tensor.dim())].permute(inverse_of(order))


RULES: Rules = {
    **dict.fromkeys(CONVOLUTIONS, (_take_factors_of_input,)),
    **dict.fromkeys(NORMS, (_fold_fixed_norm, _take_moments)),
    **dict.fromkeys(activations.FORWARD, (_activate_in_layer, _activate_in_norm)),
    aten.add.Tensor: [_add_residual, _before_permuting],
    aten.mul.Tensor: [_scale_channels, _scale_by_number, _before_permuting],
    CAST: [_narrow_in_norm, _before_permuting],
}
