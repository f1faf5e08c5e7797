"""Recognising activations and their gradients, which the back end keeps from being decomposed."""

from typing import Any, NamedTuple

from torch import Tensor
from torch.fx import Node
from torch.nn import functional

from lamina._passes.elementwise import ACTIVATIONS
from lamina.torch._compiler.graphs import aten, value
from lamina.torch._operators.activation import has_two_slopes

# The name of each operator, and the operator of its gradient.
_FORWARD = {
    aten.relu.default: ("relu", aten.threshold_backward.default),
    aten.hardtanh.default: ("relu6", aten.hardtanh_backward.default),
} | {
    getattr(aten, name).default: (name, getattr(aten, f"{name}_backward").default)
    for name in ACTIVATIONS
    if hasattr(aten, f"{name}_backward")
}
_BACKWARD = {gradient: name for name, gradient in _FORWARD.values()}
FORWARD, BACKWARD = tuple(_FORWARD), tuple(_BACKWARD)
OPERATORS = frozenset(FORWARD + BACKWARD)

# The only values that Lamina has of the operators' further arguments.
_FIXED = dict(threshold=0, min_val=0, max_val=6, scale=1, input_scale=1)


class Activation(NamedTuple):
    name: str
    parameter: float

    @property
    def has_two_slopes(self) -> bool:
        return has_two_slopes(*self)

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(activation=self.name, parameter=self.parameter)

    def apply(self, x: Tensor) -> Tensor:
        """With PyTorch's function."""
        if self.name == "gelu_tanh":
            return functional.gelu(x, approximate="tanh")
        arguments = [self.parameter] if self.name in ("leaky_relu", "elu") else []
        return x if self.name == "none" else getattr(functional, self.name)(x, *arguments)


class Gate(NamedTuple):
    """A node that multiplies a gradient by an activation's derivative."""

    node: Node
    activation: Activation
    from_output: bool  # and not from the activation's input

    @property
    def gradient(self) -> Any:
        return self.node.args[0]

    @property
    def saved(self) -> Node:
        return [one for one in self.node.args if isinstance(one, Node)][-1]


def _options(node: Any) -> dict[str, Any]:
    parameters = node.target._schema.arguments
    defaults = {one.name: one.default_value for one in parameters if one.has_default_value()}
    return (
        defaults
        | dict(zip((one.name for one in parameters), node.args, strict=False))
        | node.kwargs
    )


def _recognise(node: Node, name: str) -> Activation | None:
    options = _options(node)
    parameter = options.get("negative_slope", options.get("alpha", 0))
    if isinstance(parameter, Node) or not value(node).is_floating_point():
        return None
    if any(options.get(option, only) != only for option, only in _FIXED.items()):
        return None
    return Activation("gelu_tanh" if options.get("approximate") == "tanh" else name, parameter)


def as_activation(node: Node) -> Activation | None:
    return _recognise(node, _FORWARD[node.target][0]) if node.target in _FORWARD else None


def as_gate(node: Node) -> Gate | None:
    activation = _recognise(node, _BACKWARD[node.target]) if node.target in _BACKWARD else None
    if activation is None:
        return None
    options = _options(node)
    from_output = "output" in options or options.get("is_result") or options.get("self_is_result")
    return Gate(node, activation, bool(from_output))


def gates_of(node: Node, activation: Activation) -> list[Gate]:
    """Those that read this activation's input or output."""

    def reading(saved: Any, is_output: bool) -> list[Gate]:
        return [
            gate
            for gate in map(as_gate, saved.users)
            if gate and gate.activation == activation and gate.saved is saved
            if gate.gradient is not saved
            if activation.has_two_slopes or gate.from_output == is_output
        ]

    return reading(node.args[0], False) + reading(node, True)
