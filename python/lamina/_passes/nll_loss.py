"""The negative log-likelihood, summed over a batch."""

from lamina import _core
from lamina._passes.arguments import require_integers
from lamina._passes.call import Call
from lamina._passes.layout import Layout, Shape


def _fields(ignore_index: int) -> dict[str, int]:
    require_integers("ignore_index", [ignore_index], -(2**63), 2**63 - 1)
    return {"ignore_label": ignore_index}


def forward(input: Layout, target: Layout, ignore_index: int) -> Call:
    loss = Layout.packed("output", input.dtype, ())
    operands = dict(x=input, labels=target, loss=loss)
    return Call(_core.nll_loss_forward, _fields(ignore_index), operands, (loss,))


def backward(grad_output: Layout, target: Layout, input_shape: Shape, ignore_index: int) -> Call:
    if len(input_shape) != 2:
        raise ValueError(f"input_shape: expected (n, classes), got {input_shape}")
    if "float" not in grad_output.dtype:
        raise TypeError(f"grad_output: expected a floating-point type, got {grad_output.dtype}")
    dx = Layout.packed("grad_input", grad_output.dtype, input_shape)
    operands = dict(labels=target, dloss=grad_output, dx=dx)
    return Call(_core.nll_loss_backward, _fields(ignore_index), operands, (dx,))
