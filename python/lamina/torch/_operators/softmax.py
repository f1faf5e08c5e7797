"""The passes of softmax and log-softmax."""

from typing import Any

from torch import Tensor

from lamina._passes import softmax
from lamina.torch._operators import batching
from lamina.torch._operators.registry import Rules, define


class _Backward(Rules):
    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, int]:
        *tensors, dim, log = arguments
        tensors = [batching.in_front(one, dims[i], size) for i, one in enumerate(tensors)]
        if tensors[0].dim() == 1:  # each is a scalar
            return operator(*[one.unsqueeze(1) for one in tensors], 1, log).squeeze(1), 0
        return operator(*tensors, dim + 1 if dim >= 0 else dim, log), 0


class _Forward(_Backward):
    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(output)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor]:
        return (backward(dy, *ctx.saved_tensors, *ctx.parameters),)


forward = define("softmax", softmax.forward, _Forward)
backward = define("softmax_backward", softmax.backward, _Backward)
