"""Giving each layer the operator that can fuse, and dropping the copies between layers."""

from operator import getitem
from typing import Any

import torch
from torch.fx import Node

from lamina.torch._compiler.graphs import Kernel, Rules, aten, insert, is_backward, replace, value
from lamina.torch._compiler.layouts import bypass_copy
from lamina.torch._operators.registry import PASSES

CONVOLUTIONS = ("fused_conv", "fused_conv_transpose")
LAYERS = (*CONVOLUTIONS, "fused_linear")
CONVOLUTION_MIRRORS = tuple(f"{name}_backward_data" for name in CONVOLUTIONS)
MIRRORS = tuple(f"{name}_backward_data" for name in LAYERS)
NORMS = ("normalize", "normalize_and_update")

_NOTHING_FUSED = dict(activation="none", parameter=0.0, save="", moments="", sums="")


def insert_fused(before: Node, name: str, **given: Any) -> Kernel:
    """A call of that operator. It fuses only what is given, and ignores what it does not take."""
    operator = getattr(torch.ops.lamina, name).default
    arguments = map((_NOTHING_FUSED | given).get, PASSES[name].types)
    return Kernel(insert(before, operator, *arguments), operator)


def recast(kernel: Kernel, name: str, **changes: Any) -> bool:
    """Replaces a kernel by one that has the same first result."""
    fused = insert_fused(kernel.node, name, **kernel.arguments() | changes).node
    if isinstance(value(kernel.node), torch.Tensor):
        return replace(kernel.node, insert(kernel.node, getitem, fused, 0))
    return replace(kernel.node, fused)


def _convolution(conv: Kernel) -> bool:
    if conv["local"]:
        return False
    if conv.name == "conv_relu":
        return recast(conv, "fused_conv", shift=conv["bias"], activation="relu")
    axes = len(conv["stride"])
    before, after = conv["padding"][:axes], conv["padding"][axes:]
    numbers = all(isinstance(one, int) for one in (*before, *after))
    if is_backward(conv.node) and conv["bias"] is None and numbers:
        extra = [first - last for first, last in zip(before, after, strict=True)]
        if min(extra) >= 0:  # it is the gradient of a transposed convolution
            changes = dict(grad_output=conv["input"], padding=before, output_padding=extra)
            return recast(conv, "fused_conv_transpose_backward_data", **changes)
    return recast(conv, "fused_conv", shift=conv["bias"])


def _copy(copy: Kernel) -> bool:
    same_type = value(copy.node).dtype == value(copy["input"]).dtype
    images_first = list(copy["order"][:1]) in ([], [0])  # or it is for a local layer
    return same_type and images_first and bypass_copy(copy.node)


def _times_one(node: Node) -> bool:
    """Some blocks divide their result by a factor that is 1 by default."""
    source, factor = node.args
    unchanged = isinstance(source, Node) and value(source).dtype == value(node).dtype
    return unchanged and isinstance(factor, (int, float)) and factor == 1 and bypass_copy(node)


RULES: Rules = {
    "conv": [_convolution],
    "conv_relu": [_convolution],
    "conv_transpose": [lambda conv: recast(conv, "fused_conv_transpose", shift=conv["bias"])],
    "conv_backward_data": [
        lambda conv: not conv["local"] and recast(conv, "fused_conv_backward_data")
    ],
    "linear_backward_data": [lambda layer: recast(layer, "fused_linear_backward_data")],
    "copy": [_copy],
    aten.clone.default: [bypass_copy],
    aten.mul.Tensor: [_times_one],
    aten.div.Tensor: [_times_one],
}
