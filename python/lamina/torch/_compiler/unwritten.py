"""Batch norms whose result need not be written, or kept, since Inductor's kernels can work it out
from the norm's input as they go."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from lamina.torch._compiler.activations import Activation
from lamina.torch._compiler.graphs import (
    Kernel,
    Rules,
    aten,
    inline,
    is_backward,
    is_call,
    is_pointwise,
    value,
)
from lamina.torch._compiler.lowering import NORMS
from lamina.torch._compiler.statistics import count_of, inverse_std_of, replace_norm
from lamina.torch._stand_in import log_hand_over


def _normalised(
    activate: Callable[[Tensor], Tensor], dtype: torch.dtype, x: Tensor, *vectors: Any
) -> Tensor:
    channels = (-1, *[1] * (x.dim() - 2))
    spread: Any = (one if one is None else one.view(channels) for one in vectors)
    mean, inverse_std, weight, bias = spread
    result = (x - mean) * (inverse_std if weight is None else inverse_std * weight)
    return activate(result if bias is None else result + bias).to(dtype)


def _result_again(place: Node, norm: Kernel, mean: Node, inverse_std: Node) -> Node:
    activate = Activation(norm["activation"], norm["parameter"]).apply
    formula = partial(_normalised, activate, value(norm.result()).dtype)
    return inline(place, formula, norm["input"], mean, inverse_std, norm["weight"], norm["bias"])


def _is_plain(norm: Kernel) -> bool:
    return norm["kind"] == "batch" and norm["training"] and norm["residual"] is None


def _apply_in_readers(norm: Kernel) -> bool:
    """A concatenation then has it written straight into its slice. A reduction would lose more by
    the arithmetic than it saves."""
    if not _is_plain(norm) or norm["moments"] is None or not count_of(norm):
        return False
    if not all(is_pointwise(one) or is_call(one, aten.cat.default) for one in norm.result().users):
        return False
    log_hand_over("batch_norm", "only Inductor's kernels read its result")
    mean, variance = inline(norm.node, lambda both: (both[0].clone(), both[1]), norm["moments"])
    inverse_std = inverse_std_of(norm, variance)
    result = _result_again(norm.node, norm, mean, inverse_std)
    return replace_norm(norm, variance, result, mean, inverse_std)


def _recompute_for_gradients(norm: Kernel) -> bool:
    """As for the scales of a squeeze-and-excite block. The norm's input is kept in any case."""
    result = norm.result()
    readers = sorted(filter(is_backward, result.users))
    if is_backward(norm.node) or not _is_plain(norm) or not readers:
        return False
    if all(map(is_pointwise, readers)):
        again = _result_again(readers[0], norm, norm.result(1), norm.result(2))
        result.replace_all_uses_with(again, readers.__contains__)
    return False


RULES: Rules = dict.fromkeys(NORMS, (_apply_in_readers, _recompute_for_gradients))
