"""Getting a graph's kernels ready, and calling them from Inductor's code."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from lamina.torch import _compilers, _private
from lamina.torch._compiler.graphs import Kernel, keep_strides, value
from lamina.torch._operators import kernel_list
from lamina.torch._operators.registry import PASSES

_TERMS = ("scale", "shift", "residual", "grad_other", "moments", "sums")


def prepare(kernel: Kernel) -> None:
    """A GPU's kernels compile side by side, while Inductor compiles its own."""
    keep_strides(kernel.node)
    arguments = dict(value(kernel.arguments()))
    if kernel.is_wrapped:
        arguments |= {name: value(tensor) for name, (tensor, _) in kernel.written().items()}
    first = next(iter(arguments.values()))
    if isinstance(first, Tensor) and first.is_cuda:
        _compilers.start(PASSES[kernel.name].planner(first.device, *arguments.values()))


def _write_call(name: str, node: Any, write_line: Callable[[str], None]) -> None:
    """A launcher takes no keywords, which Inductor gives to the parameters that have defaults."""
    given = {key: repr(default) for key, default in PASSES[name].defaults.items()}
    given |= dict(zip(PASSES[name].types, node.codegen_args(), strict=False))
    given |= dict(keyword.split("=", 1) for keyword in node.codegen_kwargs())
    arguments = ", ".join(given[parameter] for parameter in PASSES[name].types)
    write_line(f"{node.get_name()} = extern_kernels.lamina_{name}({arguments})")


def summary(name: str, given: dict[str, Any]) -> str:
    """The operator and what is fused into it, for the profiler."""
    fused = [term for term in _TERMS if isinstance(given.get(term), Tensor) or given.get(term)]
    if given.get("activation", "none") != "none":
        fused.append(given["activation"])
    kind = f" ({given['kind']})" if "kind" in given else ""
    return " + ".join([f"lamina::{name}{kind}", *fused])


def _launcher(name: str) -> Callable[..., Any]:
    launch, count, is_profiling = (
        PASSES[name].launch_for_graph,
        len(PASSES[name].tensors),
        _private.is_profiling,
    )

    def call(*arguments: Any) -> Any:
        if not is_profiling():
            return launch(arguments)
        given = dict(zip(PASSES[name].types, arguments, strict=False))
        with _private.profiled_as(summary(name, given), arguments[:count]):
            return launch(arguments)

    return call


def _write_list_call(node: Any, write_line: Callable[[str], None]) -> None:
    write_line(f"{node.get_name()} = extern_kernels.lamina_list({', '.join(node.codegen_args())})")


def _run_list(number: int, inputs: list[Tensor]) -> Any:
    return (kernel_list.operator if _private.is_profiling() else kernel_list.run)(number, inputs)


@cache
def install() -> None:
    """The dispatcher would cost each call tens of microseconds."""
    for name in PASSES:
        setattr(_private.extern_kernels, f"lamina_{name}", _launcher(name))
        code = _private.CustomCodegen(python=partial(_write_call, name))
        _private.CUSTOM_CODEGEN[f"torch.ops.lamina.{name}.default"] = code
    _private.extern_kernels.lamina_list = _run_list
    code = _private.CustomCodegen(python=_write_list_call)
    _private.CUSTOM_CODEGEN["torch.ops.lamina.kernel_list.default"] = code
    # For a log, older versions print all the kernels that lead to an operator, once for each path.
    # That is exponential in the depth of a network whose every step is a kernel of ours.
    if torch.__version__ < "2.16":
        _private.OperatorIssue.operator_str = staticmethod(lambda target, *_: f"  target: {target}")
