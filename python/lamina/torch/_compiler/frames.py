"""The frames that a causal video layer keeps from one chunk for the next.

The layer reads cat([kept, x]), and keeps a copy of the last frames of x. If that copy is taken from
the concatenation, x has no other reader, and Inductor computes it straight into its slice. The copy
is our own kernel, since Inductor would drop it and hold on to a whole chunk: either this one, or
the next one's concatenation, which it would allocate early to write the frames into.
"""

from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from lamina._passes.layout import NDHWC
from lamina.torch._compiler.graphs import (
    Rules,
    aten,
    erase_if_unused,
    insert,
    is_backward,
    is_call,
    shares_an_input,
    value,
)
from lamina.torch._stand_in import REAL
from lamina.torch._tensors import dtype_of, is_ours

_TIME = 2


def _takes_last_frames(node: Any) -> bool:
    if not is_call(node, aten.slice.Tensor) or len(node.args) != 4:
        return False
    whole, axis, _, end = node.args
    frames = value(whole).shape[axis]
    return axis == _TIME and isinstance(end, int) and isinstance(frames, int) and end >= frames


def _last_part(cat: Any) -> Node | None:
    joins_frames = is_call(cat, aten.cat.default) and cat.args[1:] == (_TIME,)
    return cat.args[0][-1] if joins_frames and value(cat).dim() == 5 else None


def _is_short_first_chunk(chunk: Node, cat: Node) -> bool:
    """A copy costs as much memory as the chunk, and so pays only before a longer one."""
    was_padded = any(
        one < cat and is_call(one, aten.constant_pad_nd.default) for one in chunk.users
    )
    if not was_padded or shares_an_input(chunk):
        return False
    return statically_known_true(2 * value(chunk).numel() < value(cat).numel())


def _earlier_input(kept: Any, cat: Node) -> Node | None:
    """What the layer read the last time, which ends with the kept frames. Some decoders take them
    from that concatenation already, and a first chunk is padded instead."""
    chunk = kept.args[0] if _takes_last_frames(kept) else kept
    if chunk is not kept and _last_part(chunk):
        return chunk
    joined = next((one for one in chunk.users if one < cat and _last_part(one) is chunk), None)
    return joined or (chunk if _is_short_first_chunk(chunk, cat) else None)


def _copy_kept_frames(cat: Node) -> bool:
    if _last_part(cat) is None or is_backward(cat):
        return False
    kept: Any = cat.args[0][0]  # type: ignore[index]
    earlier = _earlier_input(kept, cat)
    if earlier is None or value(earlier).dtype != value(kept).dtype or value(kept).dim() != 5:
        return False
    frames = value(kept).shape[_TIME]
    if not isinstance(frames, int) or frames == 0 or value(kept).dtype not in REAL:
        return False
    if not is_ours(value(kept).device):
        return False
    place, dtype = earlier.next, dtype_of("frames", value(kept))
    last = insert(place, aten.slice.Tensor, earlier, _TIME, -frames, like=earlier)
    copy = insert(place, torch.ops.lamina.copy.default, last, dtype, list(NDHWC), like=earlier)
    cat.replace_input_with(kept, copy)
    erase_if_unused(kept)
    return True


def inductor_settings(graph: Graph) -> dict[str, Any]:
    """Each of its reorderings would hold a chunk for every layer. One delays our copy until it is
    read. The other writes it early, not knowing that this allocates the whole concatenation."""
    copies = graph.find_nodes(op="call_function", target=torch.ops.lamina.copy.default)
    keeps_frames = any(tuple(copy.args[2]) == NDHWC for copy in copies)
    reorderings = ("reorder_for_locality", "reorder_for_peak_memory")
    return dict.fromkeys(reorderings, False) if keeps_frames else {}


RULES: Rules = {aten.cat.default: [_copy_kept_frames]}
