"""Every private name of PyTorch's that Lamina uses.

PyTorch may rename any of them. One that is missing has a stand-in, so that it costs a feature or
some speed, and never the import.
"""

import pkgutil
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
_DeviceContext = _find("torch.utils._device.DeviceContext", ())
_dispatch_modes = _find("torch._C._len_torch_dispatch_stack", _perhaps)
_is_transformed = _find("torch._C._are_functorch_transforms_active", _perhaps)
_forward_ad = forward_ad if hasattr(forward_ad, "_current_level") else None


def is_forward_mode() -> bool:
    return _forward_ad is None or _forward_ad._current_level >= 0


def is_intercepted() -> bool:
    """Whether anything needs to see a call as an operator."""
    return (
        is_compiling()
        or _dispatch_modes() > 0
        or _is_transformed()
        or is_function_mode_enabled()
        or is_tracing()
        or is_forward_mode()
    )


def may_override_functions() -> bool:
    """Whether a `TorchFunctionMode` is on, other than the one that sets the default device."""
    return is_function_mode_enabled() and not all(
        isinstance(mode, _DeviceContext) for mode in _function_modes()
    )


# ---- Tracing

TRACED_TENSORS = (
    _find("torch._subclasses.fake_tensor.FakeTensor", torch.Tensor),
    _find("torch._subclasses.functional_tensor.FunctionalTensor", torch.Tensor),
)


def run_while_tracing(function: Callable[[], None]) -> Callable[[], None]:
    """`torch.compiler.assume_constant_result`, which would import the compiler."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def cacheable_functions() -> dict[str, str]:
    return _find("torch._inductor.config:unsafe_marked_cacheable_functions", {})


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


def is_native_batch_norm(*arguments: Any) -> bool:
    """Whether PyTorch would not use cuDNN. It takes the tensors, then training and eps."""
    return _batch_norm_backend(*arguments).name == "Native"
