"""Element-wise functions. A result takes the memory order of its input."""

from lamina import _core
from lamina._passes.call import Call
from lamina._passes.layout import Layout


def _call(function: int, y: Layout, a: Layout, b: Layout | None = None) -> Call:
    return Call(_core.elementwise, {"function": function}, dict(a=a, b=b, c=None, y=y), (y,))


def _in_place(call: Call) -> Call:
    return call._replace(outputs=())


def _require_floating(layout: Layout) -> None:
    if "float" not in layout.dtype:
        raise TypeError(f"{layout.name}: expected a real floating-point type, got {layout.dtype}")


def copy(input: Layout, dtype: str) -> Call:
    return _call(_core.COPY, input.similar("output", dtype), input)


def copy_into(input: Layout, out: Layout) -> Call:
    return _in_place(_call(_core.COPY, out, input))


def relu(input: Layout) -> Call:
    _require_floating(input)
    return _call(_core.RELU, input.similar("output"), input)


def relu_in_place(input: Layout) -> Call:
    return _in_place(_call(_core.RELU, input, input))


def relu_backward(grad_output: Layout, output: Layout) -> Call:
    _require_floating(output)
    if grad_output.dtype != output.dtype:
        raise TypeError(
            f"grad_output: expected {output.dtype} like output, got {grad_output.dtype}"
        )
    return _call(_core.RELU_BACKWARD, output.similar("grad_input"), grad_output, output)
