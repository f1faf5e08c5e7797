"""The passes of local response normalisation across channels."""

from typing import Any

from torch import Tensor

from lamina._passes import lrn
from lamina.torch._operators import batching
from lamina.torch._operators.registry import Rules, define


class _Backward(Rules):
    vmap = staticmethod(batching.over_batch)


class _Forward(_Backward):
    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(arguments[0])

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor]:
        return (backward(dy, *ctx.saved_tensors, *ctx.parameters),)


forward = define("lrn", lrn.forward, _Forward)
backward = define("lrn_backward", lrn.backward, _Backward)
