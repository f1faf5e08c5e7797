"""Moving what follows a layer's backward_data into it.

It gives gate(sums + grad_other) and then the sums for a norm or a bias, in that order.
"""

from functools import partial

import torch
from torch import Tensor
from torch.fx import Node

from lamina.torch._compiler import activations
from lamina.torch._compiler.activations import as_gate
from lamina.torch._compiler.forward import TOTALS, either_way, is_like
from lamina.torch._compiler.graphs import (
    CAST,
    Kernel,
    Rules,
    aten,
    inline,
    is_call,
    replace,
    sole_source,
    source_of,
    value,
)
from lamina.torch._compiler.lowering import CONVOLUTION_MIRRORS, MIRRORS


def _takes_gate(mirror: Kernel) -> bool:
    return mirror["activation"] == "none" and not mirror["sums"]


def _add_other_branch(add: Node) -> bool:
    for own, other in either_way(add):
        mirror = sole_source(own, add, *MIRRORS)
        if not mirror or not _takes_gate(mirror) or mirror["grad_other"] is not None:
            continue
        if is_like(own, other) and mirror.reach(other):
            mirror.update(grad_other=other)
            return replace(add, own)
    return False


def _gate_in_layer(node: Node) -> bool:
    gate = as_gate(node)
    mirror = gate and sole_source(gate.gradient, node, *MIRRORS)
    if not gate or not mirror or not _takes_gate(mirror) or not is_like(gate.gradient, gate.saved):
        return False
    if (gate.from_output and not gate.activation.has_two_slopes) or not mirror.reach(gate.saved):
        return False
    mirror.update(saved=gate.saved, **gate.activation.arguments)
    return replace(node, mirror.result())


def _read_before_widening(norm: Kernel) -> bool:
    wide = norm["grad_output"]
    if not is_call(wide, CAST) or value(wide).dtype != torch.float32 or norm["for_residual"]:
        return False
    if value(wide.args[0]).dtype in (torch.float16, torch.bfloat16):
        norm.update(grad_output=wide.args[0])
    return False


def _sum_in_layer(norm: Kernel) -> bool:
    """The norm's backward pass then reads its two tensors once, and not twice."""
    gradient, totals = norm["grad_output"], TOTALS.get(norm["kind"])
    mirror = sole_source(gradient, norm.node, *CONVOLUTION_MIRRORS)
    if not mirror or not totals or not _takes_gate(mirror) or not is_like(gradient, norm["input"]):
        return False
    if not norm["training"] or norm["residual"] is not None or not mirror.is_batched():
        return False
    gate = dict(saved=norm["mask"] or norm["output"], norm_input=norm["input"], mean=norm["mean"])
    if gate["saved"] is None and norm["activation"] != "none":
        gate |= dict(inverse_std=norm["spread"], norm_weight=norm["weight"], norm_bias=norm["bias"])
    if not all(mirror.reach(one) for one in gate.values() if one is not None):
        return False
    mirror.update(**gate, activation=norm["activation"], parameter=norm["parameter"], sums=totals)
    if norm["for_residual"]:
        replace(norm.result(3), gradient)
    if norm.node.users:
        norm.update(
            activation="none", mask=None, output=None, for_residual=False, sums=mirror.result(1)
        )
    return True


def _sums_all_but(total: Kernel, channel_axis: int) -> bool:
    rank = value(total["input"]).dim()
    others = {axis for axis in range(rank) if axis != channel_axis % rank}
    return not total["keepdims"] and {axis % rank for axis in total["axis"]} == others


def _first_sum(dtype: torch.dtype, sums: Tensor) -> Tensor:
    return sums[0].to(dtype, copy=True)


def _bias_gradient_in_layer(total: Kernel) -> bool:
    mirror = source_of(total["input"], *MIRRORS)
    if not mirror or mirror["sums"] == "image":
        return False
    trailing = len(mirror["stride"]) if mirror.name in CONVOLUTION_MIRRORS else 0
    if not _sums_all_but(total, -trailing - 1):
        return False
    mirror.update(sums="channel")
    first = partial(_first_sum, value(total.node).dtype)
    return replace(total.node, inline(total.node, first, mirror.result(1)))


def _no_gradient_before_centring(total: Kernel) -> bool:
    """A norm that takes away each channel's mean takes away its bias."""
    norm = source_of(total["input"], "normalize_backward")
    if not norm or norm["kind"] not in ("batch", "instance") or not norm["training"]:
        return False
    if not _sums_all_but(total, 1):
        return False
    zeros = inline(
        total.node, lambda gradient: gradient.new_zeros(gradient.shape[1]), norm.result()
    )
    return replace(total.node, zeros)


RULES: Rules = {
    aten.add.Tensor: [_add_other_branch],
    **dict.fromkeys(activations.BACKWARD, (_gate_in_layer,)),
    "normalize_backward": [_read_before_widening, _sum_in_layer],
    "sum": [_no_gradient_before_centring, _bias_gradient_in_layer],
}
