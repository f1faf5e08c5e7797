"""What an operator needs besides its pass: its derivatives, and its part in transforms."""

from collections.abc import Callable
from typing import Any

import torch

from lamina.torch._settings import conv_precision

Gradients = tuple[torch.Tensor | None, ...]


def widened(*tensors: torch.Tensor) -> list[torch.Tensor]:
    """For a derivative in PyTorch's arithmetic, which rounds each step to its operands' type."""
    return [one.to(torch.promote_types(one.dtype, torch.float32)) for one in tensors]


class Rules:
    """By default an operator has no derivative."""

    results = "Tensor"
    differentiable_results = 1  # the leading ones
    written: tuple[str, ...] = ()  # the tensors that the pass changes
    # The places of the tensors that it is linear in, which gives its forward-mode derivative.
    linear_in: tuple[int, ...] = ()
    follows_autocast = False  # and so takes its tensors in the 16-bit type that the user chose
    precision = staticmethod(conv_precision)  # the flag that allows tf32

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        """Keeps what backward needs, besides ctx.parameters: the arguments after the tensors."""

    @classmethod
    def tangent(cls, operator: Any, arguments: list[Any], place: int, tangent: torch.Tensor) -> Any:
        """The results' tangent, from that of one argument."""
        if place not in cls.linear_in:
            raise NotImplementedError(f"{operator.name()} has no forward-mode derivative")
        return operator(*arguments[:place], tangent, *arguments[place + 1 :])

    # Takes ctx and the gradients of those results. Returns the gradients of the leading inputs.
    backward: Callable[..., Gradients] | None = None

    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, Any]:
        """dims has each argument's mapped axis. By default there is one call for each index."""
        mapped = list(zip(arguments, dims, strict=True))
        results = [
            operator(*[one.select(dim, i) if isinstance(dim, int) else one for one, dim in mapped])
            for i in range(size)
        ]
        if isinstance(results[0], torch.Tensor):
            return torch.stack(results), 0
        return tuple(map(torch.stack, zip(*results, strict=True))), 0

    # Takes the shapes of the tensors, the other arguments, and out_shape.
    flops: Callable[..., int] | None = None
