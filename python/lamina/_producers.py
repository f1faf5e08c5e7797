"""What other libraries' arrays need, or hold, that their export does not tell.

A library is looked up among the loaded modules, since nobody has its arrays without loading it.
"""

import contextlib
import sys
from typing import Any

import numpy as np


def _is_from(library: str, class_name: str, value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get(library), class_name, ()))


def _is_tensor(value: Any) -> bool:
    return _is_from("torch", "Tensor", value)


def refuse_masks(value: Any, name: str) -> None:
    """np.asarray keeps the values under a mask and drops the mask, also inside a list."""
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        raise TypeError(f"{name}: a masked array would lose its mask; pass its filled(value)")
    if isinstance(value, (list, tuple)) and not set(map(type, value)) <= {int, float, complex}:
        for item in value:
            refuse_masks(item, name)


def is_lazy_view(value: Any) -> bool:
    """DLPack has none: PyTorch refuses a conjugate one, and drops a negative one's sign."""
    return _is_tensor(value) and (value.is_neg() or value.is_conj())


def can_be_exported_twice(value: Any) -> bool:
    """Some other producers hand out one capsule, which the first consumer spends."""
    return (_is_tensor(value) or _is_from("cupy", "ndarray", value)) and not is_lazy_view(value)


def exportable(value: Any, name: str) -> Any:
    """The array, or a copy of it, whose memory holds its values."""
    if _is_tensor(value):
        _require_storage(value, name)
    return value.resolve_conj().resolve_neg() if is_lazy_view(value) else value


def _require_storage(tensor: Any, name: str) -> None:
    """A storage can be freed or shrunk under its views, and PyTorch exports them regardless."""
    if tensor.layout != sys.modules["torch"].strided or tensor.numel() == 0:
        return
    axes = zip(tensor.shape, tensor.stride(), strict=True)
    last = tensor.storage_offset() + sum((size - 1) * stride for size, stride in axes)
    needed, held = (last + 1) * tensor.element_size(), tensor.untyped_storage().nbytes()
    if needed > held:
        raise ValueError(f"{name}: needs {needed} bytes of a storage that has {held}")


def on_its_gpu(value: Any, index: int) -> contextlib.AbstractContextManager[Any]:
    """Makes the array's GPU its library's current one.

    An export waits for the current GPU's stream, wherever the array is. So CuPy's would miss the
    work that writes the array, and PyTorch refuses.
    """
    scope: contextlib.AbstractContextManager[Any] = contextlib.nullcontext()
    if _is_tensor(value):
        scope = sys.modules["torch"].cuda.device(index)
    elif _is_from("cupy", "ndarray", value):
        scope = sys.modules["cupy"].cuda.Device(index)
    return scope
