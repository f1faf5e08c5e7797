"""The accuracy that convolutions may trade for speed."""

from collections.abc import Callable
from typing import Any

import torch

from lamina import _core
from lamina._passes.call import Settings
from lamina.torch import _private


def conv_precision() -> str:
    """Without cuDNN, PyTorch's convolutions are matrix products, and follow their flag."""
    return _private.conv_precision() if _private.is_cudnn_enabled() else _private.matmul_precision()


if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
    raise ImportError(f"lamina.torch needs PyTorch 2.11 or later, not {torch.__version__}")

# The launchers' view of PyTorch. They keep a plan for each value of the settings that it reads.
bridge = _core.Torch(torch)


def current_settings(device: torch.device, precision: Callable[[], str]) -> Settings:
    return Settings(
        allow_tf32=device.type == "cuda" and precision() == "tf32",
        allow_winograd=bridge.allow_winograd,
    )


class allow_winograd:
    """Lets convolutions on a CPU use Winograd's 6x6 transforms, in every thread.

    They are faster, but let a pixel's rounding error into outputs that do not read that pixel. Call
    it to set the switch, or use it in a `with` statement, which sets it back afterwards.

    Raises:
        TypeError: allowed is not True or False.
    """

    def __init__(self, allowed: bool = True) -> None:
        if not isinstance(allowed, bool):
            raise TypeError(f"allowed: expected True or False, got {allowed!r}")
        self._before, bridge.allow_winograd = bridge.allow_winograd, allowed

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: Any) -> None:
        bridge.allow_winograd = self._before
