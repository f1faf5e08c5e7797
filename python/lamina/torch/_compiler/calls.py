"""Swapping the layers of Dynamo's graph, before PyTorch takes them apart."""

from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.nn import Parameter
from torch.nn import functional as stock

from lamina.torch import functional
from lamina.torch._compile_cache import allow_in_cached_graphs
from lamina.torch._compiler import layer_scales, transforms
from lamina.torch._compiler.graphs import are_equal, example
from lamina.torch._stand_in import admit_to_graphs, call_by_name, call_stock_by_name, log_hand_over

_CONVOLUTIONS = [f"{name}{axes}d" for name in ("conv", "conv_transpose") for axes in (1, 2, 3)]
_POOLS = [f"{kind}_pool{axes}d" for kind in ("max", "avg") for axes in (1, 2, 3)]
_ADAPTIVE_AXES = {f"adaptive_avg_pool{axes}d": axes for axes in (1, 2, 3)}
_BY_ROWS = ("layer_norm", "rms_norm")
_LAYERS = (
    *_CONVOLUTIONS,
    *_BY_ROWS,
    *("linear", "batch_norm", "instance_norm", "group_norm", "local_response_norm"),
    *_POOLS,
    *_ADAPTIVE_AXES,
    "interpolate",
)
_NAMES = {getattr(stock, name): name for name in _LAYERS} | {torch.rms_norm: "rms_norm"}
_REARRANGEMENTS = ("permute", "transpose", "contiguous", "flatten", "view", "reshape")


def _name_of(node: Node) -> str | None:
    """Of the function that the node calls, be it PyTorch's or, in a converted model, ours."""
    if node.op != "call_function":
        return None
    return str(node.args[0]) if node.target is call_by_name else _NAMES.get(node.target)


def _input_of(node: Node) -> Any:
    return node.kwargs.get("input") or node.all_input_nodes[0]


def _source_of(node: Node) -> Node:
    """Of its input, before any rearranging."""
    source = _input_of(node)
    is_rearranged = getattr(source.target, "__name__", source.target) in _REARRANGEMENTS
    return _source_of(source) if is_rearranged and source.all_input_nodes else source


def _is_mean(node: Node, name: str) -> bool:
    """Inductor fuses that, and its gradient, with the element-wise work around them."""
    axes = _ADAPTIVE_AXES.get(name)
    return axes is not None and are_equal(example(node).shape[-axes:], [1] * axes)


def _take(node: Node, name: str, listed: bool) -> bool:
    """Before a layer norm, anything but a convolution is usually a sum, which Inductor fuses with
    it. A list of plans takes it all the same, so as not to be cut in two. So does training on a
    CPU, where Inductor would add up the weights' gradients with many times eager's error."""
    if name not in _BY_ROWS:
        return name in _LAYERS and not _is_mean(node, name)
    trains_on_a_cpu = example(node).is_cpu and example(node).requires_grad
    if listed or trains_on_a_cpu or _name_of(_source_of(node)) in _CONVOLUTIONS:
        return True
    log_hand_over(name, "no convolution comes before it")
    return False


def _restrides_a_mean(node: Node, name: str) -> bool:
    """PyTorch makes it channels-last in place. On a CPU, Inductor 2.11 may then clear the
    gradient after it has written it. Unbatched and empty results keep their strides."""
    return _is_mean(node, name) and example(node).is_cpu and example(node).stride(-1) != 1


def _channels_last_mean(input: Tensor, dtype: torch.dtype) -> Tensor:
    pixels = range(2, input.dim())
    means = input.mean([*pixels], keepdim=True, dtype=dtype)
    return means.view(input.shape[0], *(1 for _ in pixels), -1).movedim(-1, 1)


def _standardises_weights(node: Node, name: str) -> bool:
    has_no_state = name == "layer_norm" or (name == "batch_norm" and node.args[1:3] == (None, None))
    return has_no_state and isinstance(example(_source_of(node)), Parameter)


def _in_float64(name: str, /, input: Tensor, *arguments: Any, **options: Any) -> Tensor:
    """A layer multiplies what rounding leaves of their mean by the sum of its input."""

    def wide(value: Any) -> Any:
        return value.double() if isinstance(value, Tensor) else value

    wide_options = {key: wide(one) for key, one in options.items()}
    return getattr(stock, name)(wide(input), *map(wide, arguments), **wide_options).to(input.dtype)


def swap(module: GraphModule, listed: bool) -> None:
    """A converted model's other layers go back to PyTorch's, so that both compile alike."""
    admit_to_graphs()
    allow_in_cached_graphs(_channels_last_mean)
    for part in module.modules():
        if not isinstance(part, GraphModule):
            continue
        layer_scales.fold(part.graph)
        transforms.take(part.graph)
        for node in part.graph.nodes:
            name = _name_of(node)
            if name is None:
                continue
            if not listed and _restrides_a_mean(node, name):
                node.args = _input_of(node), example(node).dtype
                node.target, node.kwargs = _channels_last_mean, {}
            elif node.target is not call_by_name:
                if listed and _standardises_weights(node, name):  # which freezing does only once
                    node.target, node.args = _in_float64, (name, *node.args)
                elif _take(node, name, listed):
                    node.target, node.args = call_by_name, (name, *node.args)
            elif name in functional.__all__ and not _take(node, name, listed):
                node.target = call_stock_by_name
        part.recompile()
