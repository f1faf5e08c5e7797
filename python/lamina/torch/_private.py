"""Every private name of PyTorch's that Lamina uses.

PyTorch may rename any of them. One that is missing has a stand-in, so that it costs a feature or
some speed, and never the import.
"""

import pkgutil
import sys
import traceback
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.compiler import is_compiling


def _find(path: str, otherwise: Any = None) -> Any:
    """Without a stand-in, the calls that need the name are refused, and so go to PyTorch."""

    def refuse(*_: Any) -> Any:
        raise ValueError(f"torch: version {torch.__version__} has no {path}")

    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError):
        return refuse if otherwise is None else otherwise


def _perhaps() -> bool:
    return True


# ---- What is watching or transforming a call

is_any_autocast_enabled = _find("torch._C._is_any_autocast_enabled", _perhaps)
is_tracing = _find("torch._C._is_tracing", torch.jit.is_tracing)
is_function_mode_enabled = _find("torch._C._is_torch_function_mode_enabled", _perhaps)
_function_modes = _find("torch.overrides._get_current_function_mode_stack", lambda: [object()])
_saved_tensor_hooks = _find("torch._C._autograd._top_saved_tensors_default_hooks", lambda _: None)
_DeviceContext = _find("torch.utils._device.DeviceContext", ())
_dispatch_modes = _find("torch._C._len_torch_dispatch_stack", _perhaps)
is_transformed = _find("torch._C._are_functorch_transforms_active", _perhaps)
_run_backward = _find("torch.autograd:Variable._execution_engine.run_backward")
_forward_ad = forward_ad if hasattr(forward_ad, "_current_level") else None


def is_forward_mode() -> bool:
    return _forward_ad is None or _forward_ad._current_level >= 0


def is_intercepted() -> bool:
    """Whether anything needs to see a call as an operator."""
    return (
        is_compiling()
        or _dispatch_modes() > 0
        or is_transformed()
        or is_function_mode_enabled()
        or is_tracing()
        or is_forward_mode()
    )


def running_modules() -> list[torch.nn.Module]:
    """Those whose calls this thread is in, from the innermost out."""
    code = getattr(getattr(torch.nn.Module, "_call_impl", None), "__code__", None)
    # A frame that held itself would keep its callers' tensors until the next garbage collection.
    callers = traceback.walk_stack(sys._getframe(1))
    return [frame.f_locals["self"] for frame, _ in callers if frame.f_code is code]


def gradients(result: torch.Tensor, leaves: list[torch.Tensor], grad: torch.Tensor) -> None:
    """As `torch.autograd.grad`, whose check of the shapes takes a second to import SymPy."""
    _run_backward((result,), (grad,), False, False, tuple(leaves), True, False)


def may_override_functions() -> bool:
    """Whether a `TorchFunctionMode` is on, other than the one that sets the default device.

    A checkpoint is run again without the mode, so within one a mode can only be watching.
    """
    if not is_function_mode_enabled():
        return False
    pack = (_saved_tensor_hooks(True) or [None])[0]
    if getattr(pack, "__module__", None) == "torch.utils.checkpoint":
        return False
    return not all(isinstance(mode, _DeviceContext) for mode in _function_modes())


# ---- Tracing

TRACED_TENSORS = (
    _find("torch._subclasses.fake_tensor.FakeTensor", torch.Tensor),
    _find("torch._subclasses.functional_tensor.FunctionalTensor", torch.Tensor),
)


def run_while_tracing(function: Callable[[], Any]) -> Callable[[], Any]:
    """`torch.compiler.assume_constant_result`, which would import the compiler."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


@run_while_tracing
def is_exporting() -> bool:
    """If it saw this call, the compiler of PyTorch 2.11 would take it to be always true."""
    return torch.compiler.is_exporting()


def cacheable_functions() -> dict[str, str]:
    return _find("torch._inductor.config:unsafe_marked_cacheable_functions", {})


tree_leaves = _find("torch.utils._pytree.tree_leaves")

# ---- Which of PyTorch's kernels would take a convolution

_conv_backend = _find("torch._C._select_conv_backend", lambda *_: None)


def gets_slow_kernel(*arguments: Any) -> bool:
    """Whether `torch.convolution` would use no library for these arguments."""
    return "Slow" in str(_conv_backend(*arguments))


# ---- The profiler

is_profiling = _find("torch._C._autograd._profiler_enabled", bool)
profiled_as = _find("torch._C._profiler._RecordFunctionFast", lambda *_: nullcontext())

# ---- Autograd and autocast, one level at a time

SingleLevelFunction = _find("torch.autograd.function._SingleLevelFunction", torch.autograd.Function)
allow_single_level_functions = _find("torch._functorch.utils.enable_single_level_autograd_function")
is_forward_grad_enabled = _find("torch._C._is_fwd_grad_enabled")
set_forward_grad_enabled = _find("torch.autograd.forward_ad._set_fwd_grad_enabled")
below_autograd = _find("torch._C._AutoDispatchBelowAutograd")
keys_after_autograd = _find("torch._C._after_autograd_keyset")
without_autocast = _find("torch._C._DisableAutocast")


def is_view(tensor: torch.Tensor) -> bool:
    return getattr(tensor, "_base", tensor) is not None


# ---- Shortcuts, each several times as fast as the public way


def _precision(name: str, flags: Any) -> Callable[[], str]:
    getter = _find("torch._C._get_fp32_precision_getter", lambda *_: flags.fp32_precision)
    return partial(getter, "cuda", name)


conv_precision = _precision("conv", torch.backends.cudnn.conv)  # type: ignore[attr-defined]
matmul_precision = _precision("matmul", torch.backends.cuda.matmul)
is_cudnn_enabled = _find("torch._C._get_cudnn_enabled", lambda: torch.backends.cudnn.enabled)


def inductor_allocator(device_type: str) -> Callable[..., torch.Tensor] | None:
    """It takes a shape, strides and a type, and skips the dispatcher."""
    return _find(f"torch._C._dynamo.guards._empty_strided_{device_type}", False) or None


# ---- PyTorch's own choices

implicit_softmax_dim = _find("torch.nn.functional._get_softmax_dim")
_batch_norm_backend = _find("torch._C._select_batch_norm_backend")
_has_kernel = _find("torch._C._dispatch_has_kernel_for_dispatch_key", lambda *_: False)
widens_rms_norm = _has_kernel("aten::rms_norm", "AutocastCUDA")


def is_native_batch_norm(
    x: Any, weight: Any, bias: Any, mean: Any, var: Any, *options: Any
) -> bool:
    """Whether PyTorch would not use cuDNN. The options are training and eps.

    PyTorch's function takes no None. cuDNN needs the parameters, but can train without statistics.
    """
    if weight is None or bias is None or (mean is None) != (var is None):
        return True
    running = (weight, weight) if mean is None else (mean, var)
    return _batch_norm_backend(x, weight, bias, *running, *options).name == "Native"


# ---- The compiler. It is slow to import, so each name is found when it is first used.

_OF_THE_COMPILER = {
    "AUTO_FUNCTIONALIZED": "torch._higher_order_ops.auto_functionalize:auto_functionalized_v2",
    "CUSTOM_CODEGEN": "torch._inductor.codegen.custom_extern_kernel_codegen:"
    "CUSTOM_EXTERN_KERNEL_CODEGEN",
    "CustomCodegen": "torch._inductor.codegen.custom_extern_kernel_codegen:CustomCodegen",
    "CustomGraphPass": "torch._inductor.custom_graph_pass:CustomGraphPass",
    "GuardBuilder": "torch._dynamo.guards:GuardBuilder",
    "Inductor": "torch:_TorchCompileInductorWrapper",
    "InstructionTranslator": "torch._dynamo.symbolic_convert:InstructionTranslator",
    "OperatorIssue": "torch._inductor.exc:OperatorIssue",
    "compile_fx": "torch._inductor.compile_fx:compile_fx",
    "compile_graph": "torch._inductor.compile_fx:compile_fx_inner",
    "decompositions": "torch._inductor.decomposition:select_decomp_table",
    "detect_fake_mode": "torch._guards:detect_fake_mode",
    "enable_python_dispatcher": "torch._dispatch.python:enable_python_dispatcher",
    "extern_kernels": "torch._inductor.select_algorithm:extern_kernels",
    "inductor_config": "torch._inductor.config",
    "install_guard": "torch._dynamo.guards:install_guard",
    "reset_cudagraph_trees": "torch._inductor.cudagraph_trees:reset_cudagraph_trees",
    "variables": "torch._dynamo.variables",
}


def __getattr__(name: str) -> Any:
    if name not in _OF_THE_COMPILER:
        raise AttributeError(name)
    return _find(_OF_THE_COMPILER[name])


def source_of_input(placeholder: torch.fx.Node) -> Any:
    """Where Dynamo finds it at each call; None if it comes from another part of a split graph."""
    return getattr(placeholder, "_dynamo_source", None)


def model_on_the_way(source: Any) -> Any:
    """The source of the outermost module through which Dynamo reaches this one, or None."""
    model, step = None, source
    while step := getattr(step, "base", None):
        if type(step).__name__.endswith("NNModuleSource"):
            model = step.base
    return model


def tie_to_graph(module: Any, name: str, source: Any) -> Any:
    """Tells Dynamo that the graph holds what the source gives now, and serves no other tensor.

    It is also tied to the model on the way there, whose source this returns. Dynamo then drops it
    with that model, and does not count other models' graphs towards its limit on recompiling.
    """
    module._param_name_to_source[name] = source
    model = model_on_the_way(source)
    for one in (source, model):
        __getattr__("install_guard")(one.make_guard(__getattr__("GuardBuilder").ID_MATCH))
    return model


# ---- Dynamo's guards on the frame that it is compiling

dict_version = _find("torch._C._dynamo.guards.dict_version", lambda _: object())

_GUARDS_ON_VALUES = ("BOOL_MATCH", "CONSTANT_MATCH", "EQUALS_MATCH", "ID_MATCH", "NONE_MATCH")
_GUARDS_ON_FORMS = (
    *("DICT_CONTAINS", "DICT_KEYS_MATCH", "DICT_NOT_CONTAINS", "NOT_PRESENT_IN_GENERIC_DICT"),
    *("SEQUENCE_LENGTH", "TENSOR_MATCH", "TYPE_MATCH"),
)
MODULE_DICTS = ("_buffers", "_modules", "_parameters")


def _frame() -> Any:
    return __getattr__("InstructionTranslator").current_tx().output


def value_of(source: Any) -> Any:
    first = _frame().root_tx
    return source.get_value({"G": first.f_globals, "L": first.f_locals}, {}, {})


def simple_guards() -> dict[Any, bool]:
    """Those that look at one object, and at nothing in it but a dict's keys or a tuple's elements.
    Each comes with whether some guard fixes that object's value."""
    kinds = {one: one.create_fn_name() for one in _frame().guards}
    fixed = {one.originating_source for one in kinds if kinds[one] in _GUARDS_ON_VALUES}
    simple = (one for one in kinds if kinds[one] in _GUARDS_ON_VALUES + _GUARDS_ON_FORMS)
    return {one: one.originating_source in fixed for one in simple}


def attribute_denied_by(guard: Any) -> str | None:
    """The name that its object must lack."""
    return getattr(guard.create_fn, "keywords", {}).get("attr")


def path_to(guard: Any, start: Any) -> list[str] | None:
    """The attributes and keys that lead from a source to the guard's value, if only those do."""
    path, step = list[str](), guard.originating_source
    while step != start:
        kind = type(step).__name__
        if kind in ("AttrSource", "UnspecializedParamBufferSource"):
            path.insert(0, step.member)
        elif kind == "DictGetItemSource" and isinstance(step.index, str):
            path.insert(0, step.index)
        elif not kind.endswith("NNModuleSource"):
            return None
        step = step.base
    return path


def replace_guards(old: set[Any], source: Any, check: Callable[[Any], bool]) -> None:
    def add(builder: Any, guard: Any) -> None:
        reason = "a layer of the frozen model has changed"
        builder.get_guard_manager(guard).add_lambda_guard(check, [reason], None)

    guards = _frame().guards
    guards.__init__(type(guards.inner)(one for one in guards if one not in old))
    guards.add(source.make_guard(add))
