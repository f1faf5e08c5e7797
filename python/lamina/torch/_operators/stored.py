"""The names under which exported programs hold batch normalisation."""

import torch
from torch import Tensor

from lamina.torch._operators import norm

_library = torch.library.Library("lamina", "FRAGMENT")
_PLAIN = "none", 0.0, "", False


def _training(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    momentum: float,
    eps: float,
) -> tuple[Tensor, ...]:
    tensors = x, weight, bias, None, None, mean, variance
    return norm.updating(*tensors, *norm.Form("batch"), momentum, eps, *_PLAIN)[:3]


def _inference(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    eps: float,
) -> Tensor:
    tensors = x, weight, bias, None, None, mean, variance
    return norm.forward(*tensors, *norm.Form("batch", training=False), 0.0, eps, *_PLAIN)[0]


_library.define(
    "batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor(a!)? running_mean, "
    "Tensor(b!)? running_var, float momentum, float eps) -> (Tensor, Tensor, Tensor)"
)
_library.define(
    "batch_norm_inference(Tensor input, Tensor? weight, Tensor? bias, Tensor running_mean, "
    "Tensor running_var, float eps) -> Tensor"
)
_library.impl("batch_norm", _training, "CompositeImplicitAutograd")
_library.impl("batch_norm_inference", _inference, "CompositeImplicitAutograd")
