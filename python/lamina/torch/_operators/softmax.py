"""The passes of softmax and log-softmax."""

from typing import Any

from torch import Tensor

from lamina._passes import softmax
from lamina._passes.layout import is_channels_last
from lamina.torch._operators import batching
from lamina.torch._operators.registry import define
from lamina.torch._operators.rules import Gradients, Rules


class _AlongAnAxis(Rules):
    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, int]:
        count = sum(isinstance(one, Tensor) for one in arguments)
        tensors = [batching.in_front(arguments[i], dims[i], size) for i in range(count)]
        dim, log = arguments[count : count + 2]
        if tensors[0].dim() == 1:  # each is a scalar
            return operator(*[one.unsqueeze(1) for one in tensors], 1, log).squeeze(1), 0
        return operator(*tensors, dim + 1 if dim >= 0 else dim, log, *arguments[count + 2 :]), 0


class _Forward(_AlongAnAxis):
    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(output)
        ctx.input = arguments[0].shape, arguments[0].stride()

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Gradients:
        dim, log = ctx.parameters[:2]
        return (backward(dy, *ctx.saved_tensors, dim, log, is_channels_last(*ctx.input)),)


class _Backward(_AlongAnAxis):
    linear_in = (0,)

    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(*arguments[:2])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        (dy, y), (dim, log) = ctx.saved_tensors, ctx.parameters[:2]

        def total(values: Tensor) -> Tensor:
            return values.sum(dim, keepdim=True)

        if log:
            weighted = grad * y.exp()
            return grad - total(weighted), -weighted * total(dy)
        return backward(grad, y, dim, False), grad * (dy - total(dy * y)) - dy * total(grad * y)


forward = define("softmax", softmax.forward, _Forward)
backward = define("softmax_backward", softmax.backward, _Backward)
