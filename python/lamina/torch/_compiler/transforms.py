"""Taking the `torch.fft` calls of Dynamo's graph, and fusing those that make one of our passes.

It is done before autograd, which then gives each fused transform its fused gradient.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import Graph, Node

from lamina._passes import fft as passes
from lamina._passes.arguments import as_tuple
from lamina.torch import _stock_transforms as stock
from lamina.torch import fft
from lamina.torch._compile_cache import allow_in_cached_graphs
from lamina.torch._compiler.graphs import are_equal, example
from lamina.torch._operators import fft as operators
from lamina.torch._stand_in import call_by_name, log_hand_over
from lamina.torch._tensors import why_unreadable

_NAMES = {getattr(torch.fft, name): name for name in (*stock.TRANSFORMS, *stock.SHIFTS)}
_PRODUCTS = (operator.mul, torch.mul, torch.multiply, "mul", "multiply")
_NUMPY_KEYWORDS = {"axis": "dim", "x": "input", "a": "input"}  # which PyTorch also takes


# ---- What the graph calls


def take_transform(name: str, *arguments: Any) -> Tensor:
    try:
        return (stock.shift if name in stock.SHIFTS else stock.transform)(name, *arguments)
    except (TypeError, ValueError) as refusal:
        log_hand_over(name, refusal)
        return getattr(torch.fft, name)(*arguments)


def take_centered(x: Tensor, axes: Any, inverse: bool, norm: int) -> Tensor:
    return operators.transform(x.to(x.dtype.to_complex()), axes, inverse, norm, True, True)


def take_filter(x: Tensor, h: Tensor, real: bool, axes: int) -> Tensor:
    if axes == 1:
        return take_filter(x[..., None, :], torch.atleast_1d(h)[..., None, :], real, 2).squeeze(-2)
    # A factor with no axes would not have widened the spectrum.
    return (fft.rfilter2 if real else fft.filter2)(x, h.to(x.dtype.to_complex()))


def take_convolution(x: Tensor, kernel: Tensor) -> Tensor:
    return fft.fft_conv1d(x, kernel)


# ---- Reading the graph


def _suits(node: Any) -> bool:
    x = example(node)
    if not isinstance(x, Tensor) or x.dtype not in stock.TYPES or why_unreadable(x):
        return False
    return type(x).__name__ == "FakeTensor" and not are_equal(x.numel(), 0) and x.dim() < 8


class _Call(NamedTuple):
    node: Node
    name: str
    input: Node
    lengths: Any
    dim: Any
    norm: Any

    @property
    def axes(self) -> tuple[int, ...]:
        """Counted from the end."""
        shape = example(self.input).shape
        counts_axes = self.dim is None and self.lengths is not None
        lengths = [-1] * len(as_tuple(example(self.lengths))) if counts_axes else None
        axes, _ = passes.axes_and_shape(shape, lengths, self.dim, "s")
        return tuple(axis - len(shape) for axis in axes)


def _call_at(node: Any) -> _Call | None:
    """Of PyTorch's transforms and shifts, or of ours that have their names."""
    if not isinstance(node, Node) or node.op != "call_function":
        return None
    is_ours = node.target is call_by_name
    name, arguments = (
        (node.args[0], node.args[1:]) if is_ours else (_NAMES.get(node.target), node.args)
    )
    if name not in _NAMES.values():
        return None
    is_shift, size = name in stock.SHIFTS, "n" if str(name).endswith("fft") else "s"
    names = ("input", "dim") if is_shift else ("input", size, "dim", "norm")
    given: dict[str, Any] = dict(zip(names, arguments, strict=False))
    given |= {_NUMPY_KEYWORDS.get(key, key): value for key, value in node.kwargs.items()}
    if any(key not in names and value is not None for key, value in given.items()):
        return None
    dim = given.get("dim", None if is_shift else stock.default_dim(str(name)))
    call = _Call(node, str(name), given["input"], given.get(size), dim, given.get("norm"))
    if any(isinstance(one, Node) for one in as_tuple(dim)) or not _suits(call.input):
        return None
    # PyTorch's shifts take an axis twice, and then move it twice.
    axes = [] if dim is None else [one % max(example(call.input).dim(), 1) for one in as_tuple(dim)]
    return call if len(set(axes)) == len(axes) else None


def _sole_call(node: Any, *names: str) -> _Call | None:
    call = _call_at(node)
    return call if call and len(node.users) == 1 and call.name.rstrip("2n") in names else None


def _keeps_sizes(call: _Call, result: Node) -> bool:
    """Whether the result has the sizes of the call's input, along its axes."""
    shapes = example(call.input).shape, example(result).shape
    return all(are_equal(shapes[0][axis], shapes[1][axis]) for axis in call.axes)


def _factors(node: Any) -> list[tuple[Any, Any]]:
    """In both orders, of a product that has one user."""
    if not isinstance(node, Node) or node.target not in _PRODUCTS or len(node.users) > 1:
        return []
    return [node.args, node.args[::-1]] if len(node.args) == 2 and not node.kwargs else []


def _memory_of(node: Any) -> Any:
    x = example(node)
    return x._base if isinstance(x, Tensor) and x._base is not None else x


def _may_write(node: Node) -> bool:
    """Anything that makes no tensor or size may also change a mode, such as autograd's."""
    name, result = getattr(node.target, "__name__", str(node.target)), example(node)
    if node.op in ("placeholder", "output") or isinstance(result, (torch.SymInt, torch.Size, int)):
        return False
    if node.op == "call_module" or name.endswith("_") or not isinstance(result, Tensor):
        return True
    if str(getattr(node.target, "__module__", "")).startswith("torch._ops"):
        return True  # an operator that we know nothing of
    return result._version > 0 and any(result is example(one) for one in node.all_input_nodes)


def _is_overwritten_after(node: Node, source: Node) -> bool:
    step, memory = node.next, _memory_of(source)
    while step.op != "output":
        if _may_write(step) and any(_memory_of(one) is memory for one in step.all_input_nodes):
            return True
        step = step.next
    return False


def _fuse(parts: list[Node], function: Callable[..., Tensor], *arguments: Any) -> bool:
    """Replaces the parts, last first, unless an input may change while it is needed.

    The gradient of a product needs its inputs, where PyTorch's would keep their spectra.
    """
    last = step = parts[0]
    rest = set(parts[1:])
    while rest:
        step = step.prev
        if step not in rest and _may_write(step):
            return False
        rest.discard(step)
    inputs = [one for one in arguments if isinstance(one, Node)]
    keeps_inputs = function in (take_filter, take_convolution) and example(last).requires_grad
    if keeps_inputs and any(_is_overwritten_after(last, one) for one in inputs):
        return False
    last.op, last.target, last.args, last.kwargs = "call_function", function, arguments, {}
    for part in parts[1:]:
        last.graph.erase_node(part)
    return True


# ---- Patterns, each given its last node


def _shifts_as(call: _Call, name: str, axes: Any) -> bool:
    """Along even axes, the two shifts are the same."""
    shape = example(call.input).shape
    is_even = all(isinstance(shape[axis], int) and shape[axis] % 2 == 0 for axis in call.axes)
    return sorted(call.axes) == sorted(axes) and (call.name == name or is_even)


def _fuse_centered(node: Node) -> bool:
    after = _call_at(node)
    middle = after and after.name in stock.SHIFTS and _sole_call(after.input, "fft", "ifft")
    before = middle and _sole_call(middle.input, *stock.SHIFTS)
    if not after or not middle or not before or not _keeps_sizes(middle, middle.node):
        return False
    axes = middle.axes
    if not _shifts_as(before, "ifftshift", axes) or not _shifts_as(after, "fftshift", axes):
        return False
    options = axes, middle.name.startswith("i"), passes.norm_code(middle.norm)
    parts = [node, middle.node, before.node]
    return example(node).is_contiguous() and _fuse(parts, take_centered, before.input, *options)


def _undoes(back: _Call, forth: _Call) -> bool:
    """Whether the two are opposite transforms of the last axis or the last two."""
    norms = {passes.norm_code(call.norm) for call in (back, forth)}
    return back.axes == forth.axes and forth.axes in ((-1,), (-2, -1)) and len(norms) == 1


def _fuse_filter(node: Node) -> bool:
    back = _call_at(node)
    if not back or back.name.rstrip("2n") not in ("ifft", "irfft"):
        return False
    for spectrum, h in _factors(back.input):
        forth = _sole_call(spectrum, back.name[1:].rstrip("2n"))
        if not forth or not _suits(h) or h is spectrum or not _undoes(back, forth):
            continue
        x, bins, real = example(forth.input), example(spectrum), "r" in forth.name
        wanted = [x.shape[axis] for axis in forth.axes]
        given = [
            example(one)
            for one in as_tuple(wanted if forth.lengths is None else example(forth.lengths))
        ]
        count = len(wanted)
        if (
            are_equal(given, wanted)
            and _keeps_sizes(forth, node)
            and are_equal(example(back.input).shape[-count:], bins.shape[-count:])
            and example(back.input).dtype == bins.dtype
            and example(h).device == x.device
            and all(one.is_contiguous() for one in (x, example(h), example(node)))
        ):
            return _fuse([node, back.input, spectrum], take_filter, forth.input, h, real, count)
    return False


def _fuse_convolution(node: Node) -> bool:
    """irfft(rfft(x, n) * rfft(kernel, n), n)[..., :length], where n leaves room for no wrapping."""
    back = node.target is operator.getitem and _sole_call(node.args[0], "irfft")
    index: Any = node.args[1] if back else None
    if not back or back.axes != (-1,) or not isinstance(index, tuple) or len(index) != 2:
        return False
    if index[0] is not ... or not isinstance(index[1], slice) or index[1].start or index[1].step:
        return False
    for factors in _factors(back.input):
        x, kernel = (_sole_call(factor, "rfft") for factor in factors)
        if not x or not kernel or x.node is kernel.node or not _keeps_sizes(x, node):
            continue
        a, b, n = example(x.input), example(kernel.input), example(back.node).shape[-1]
        if (
            all(_undoes(back, one) and one.norm in (None, "backward") for one in (x, kernel))
            and all(
                one.name == "rfft" and one.lengths and are_equal(example(one.lengths), n)
                for one in (x, kernel)
            )
            and a.dtype == b.dtype
            and n >= a.shape[-1] + b.shape[-1] - 1
        ):
            parts = [node, back.node, back.input, x.node, kernel.node]
            return _fuse(parts, take_convolution, x.input, kernel.input)
    return False


def _take(node: Node) -> bool:
    call = _call_at(node)
    if not call or node.target is call_by_name:
        return False
    options = (call.dim,) if call.name in stock.SHIFTS else (call.lengths, call.dim, call.norm)
    return _fuse([node], take_transform, call.name, call.input, *options)


def take(graph: Graph) -> None:
    for function in (take_transform, take_centered, take_filter, take_convolution):
        allow_in_cached_graphs(function)
    for rule in (_fuse_convolution, _fuse_filter, _fuse_centered, _take):
        for node in graph.nodes:
            rule(node)
