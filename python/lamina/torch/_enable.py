"""Running PyTorch's own operators on Lamina's kernels.

Each is taken before autograd and before PyTorch splits it up, so that it runs as our function of
the same name does. Whatever that refuses goes on to the kernel that PyTorch had.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from lamina.torch import _stock_padding
from lamina.torch._operators.registry import needs_dispatcher
from lamina.torch._stand_in import log_hand_over, without_hand_over
from lamina.torch._stock_transforms import SHIFTS, TRANSFORMS, shift, transform

Ints = Sequence[int]


def _convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
) -> Tensor:
    axes = weight.dim() - 2
    if axes not in (2, 3) and (axes != 1 or not weight.is_contiguous()):
        raise ValueError("weight: has too many axes, or gives the result a layout of PyTorch's own")
    if transposed:
        function = without_hand_over(f"conv_transpose{axes}d")
        return function(input, weight, bias, stride, padding, output_padding, groups, dilation)
    return without_hand_over(f"conv{axes}d")(input, weight, bias, stride, padding, dilation, groups)


def _with_running_statistics(name: str) -> Callable[..., Tensor]:
    ours = without_hand_over(name)
    return lambda x, weight, bias, mean, variance, *options: ours(
        x, mean, variance, weight, bias, *options[:3]
    )


def _without_cudnn_flag(name: str) -> Callable[..., Tensor]:
    ours = without_hand_over(name)
    return lambda *arguments: ours(*arguments[:5])


def _interpolation(mode: str) -> Callable[..., Tensor]:
    ours = without_hand_over("interpolate")
    if mode.startswith("nearest"):
        return partial(ours, mode=mode)
    return lambda x, size, align_corners, factors: ours(x, size, factors, mode, align_corners)


def _operators() -> dict[str, Callable[..., Tensor]]:
    pools = [f"{kind}_pool{axes}d" for kind in ("max", "avg", "adaptive_avg") for axes in (1, 2, 3)]
    return {
        "convolution": _convolution,
        **{name: _with_running_statistics(name) for name in ("batch_norm", "instance_norm")},
        **{name: _without_cudnn_flag(name) for name in ("group_norm", "layer_norm")},
        **{name: without_hand_over(name) for name in ("rms_norm", *pools)},
        **{f"upsample_nearest{axes}d.vec": _interpolation("nearest") for axes in (1, 2, 3)},
        **{f"_upsample_nearest_exact{n}d.vec": _interpolation("nearest-exact") for n in (1, 2, 3)},
        "upsample_linear1d.vec": _interpolation("linear"),
        "upsample_bilinear2d.vec": _interpolation("bilinear"),
        "upsample_trilinear3d.vec": _interpolation("trilinear"),
        **{f"fft_{name}": partial(transform, name) for name in TRANSFORMS},
        **{f"fft_{name}": partial(shift, name) for name in SHIFTS},
    }


def _kernel(name: str, ours: Callable[..., Tensor | None], original: Any) -> Callable[..., Tensor]:
    def kernel(keys: Any, *arguments: Any) -> Tensor:
        if not needs_dispatcher(arguments):
            try:
                if (result := ours(*arguments)) is not None:
                    return result
            except (TypeError, ValueError) as refusal:
                log_hand_over(name, refusal)
        return original.call_boxed(keys, *arguments)

    return torch.compiler.disable(kernel)


_libraries: list[torch.library.Library] = []  # one, whose kernels go when it does


def enable() -> None:
    """Runs PyTorch's convolutions, norms, pooling, resizing and transforms on Lamina's kernels.

    That reaches subclasses, functional calls and parametrised layers in every thread.
    """
    if _libraries:
        return
    devices = ["CPU"] if torch.version.hip else ["CPU", "CUDA"]
    takers: list[tuple[str, str, Callable[..., Tensor | None]]] = []
    for device in devices:
        for name, ours in _operators().items():
            # Inference mode skips autograd's key. At the device's, nothing may be recorded.
            takers += [(name, f"Autograd{device}", ours), (name, device, torch.no_grad()(ours))]
        takers.append(("constant_pad_nd", device, _stock_padding.pad))
    kernels = [
        (name, key, _kernel(name, ours, torch.library.get_kernel(f"aten::{name}", key)))
        for name, key, ours in takers
    ]
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for name, key, kernel in kernels:
            library.impl(name, kernel, key, with_keyset=True)
    _libraries.append(library)


def disable() -> None:
    """Gives PyTorch's operators their own kernels back."""
    _libraries.clear()
