"""The passes of local response normalisation across channels."""

from typing import Any

from torch import Tensor
from torch.nn.functional import pad

from lamina._passes import lrn
from lamina.torch._operators import from_input
from lamina.torch._operators.rules import Gradients, widened


def _window_sums(values: Tensor, size: int, blocked: bool, extra_above: bool) -> Tensor:
    """Reaching the other way gives the transpose."""
    rows = values.movedim(1, -1)
    channels = rows.shape[-1]
    if blocked:
        blocks = pad(rows, (0, -channels % size)).unflatten(-1, (-1, size))
        sums = blocks.sum(-1, keepdim=True).expand_as(blocks).flatten(-2)[..., :channels]
    else:
        below = (size - 1) // 2 if extra_above else size // 2
        padded = pad(rows, (below, size - 1 - below))
        sums = sum((padded[..., i : i + channels] for i in range(1, size)), padded[..., :channels])
    return sums.movedim(-1, 1)


class _Backward(from_input.Backward):
    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(*arguments[:2])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        """With y = x * d^-beta, these are the gradients of dy times y's derivative along grad."""
        dy, x, grad = widened(*ctx.saved_tensors, grad)
        size, alpha, beta, k, blocked, extra_above = (*ctx.parameters, False, False)[:6]

        def sums(values: Tensor, transposed: bool = False) -> Tensor:
            return alpha / size * _window_sums(values, size, blocked, extra_above != transposed)

        d = k + sums(x * x)
        change = 2 * sums(x * grad)  # of d, along grad
        slope = -beta * d ** (-beta - 1)
        through_change = 2 * grad * sums(dy * x * slope, True)
        through_d = 2 * x * sums(dy * slope * (grad - (beta + 1) * x * change / d), True)
        return (
            grad * d**-beta + x * slope * change,
            dy * slope * change + through_change + through_d,
        )


forward = from_input.define_pair("lrn", lrn.forward, lrn.backward, _Backward)
