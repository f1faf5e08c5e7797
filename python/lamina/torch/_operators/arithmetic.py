"""Element-wise arithmetic on real and complex tensors, as one operator."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from lamina import _core
from lamina._passes import arithmetic
from lamina.torch._launch import dtype_of
from lamina.torch._operators import batching, reduce
from lamina.torch._operators.registry import Gradients, Rules, define


def _over_modulus(numerator: Tensor, a: Tensor) -> Tensor:
    """numerator / |a|, and 0 where a is."""
    return (numerator / a.abs().masked_fill(a == 0, 1)).masked_fill(a == 0, 0)


def _sign(g: Tensor, a: Tensor, *_: Any) -> Tensor:
    if not a.is_complex():
        return torch.zeros_like(a)
    return _over_modulus(1j * a.sgn() * (a.sgn().conj() * g).imag, a)


def _base(g: Tensor, a: Tensor, b: Tensor, *_: Any) -> Tensor:
    return (g * (b * a.to(g.dtype) ** (b - 1)).conj()).masked_fill(b == 0, 0)


def _exponent(g: Tensor, a: Tensor, b: Tensor, *_: Any) -> Tensor:
    base = a.to(g.dtype)
    return (g * (base**b * base.log()).conj()).masked_fill((a == 0) & (b.real >= 0), 0)


def _same(g: Tensor, *_: Any) -> Tensor:
    return g


# The gradient of each operand, from the result's, the operands a, b and c, and the scalar.
_GRADIENTS: dict[int, tuple[Callable[..., Tensor], ...]] = {
    _core.ABS_SQUARED: (lambda g, a, *_: 2 * g * a,),
    _core.ANGLE: (lambda g, a, *_: _over_modulus(1j * g * a.sgn(), a),),
    _core.REAL: (_same,),
    _core.IMAG: (lambda g, *_: 1j * g,),
    _core.CONJ: (lambda g, *_: g.conj(),),
    _core.SIGN: (_sign,),
    _core.ADD: (_same, _same),
    _core.SUBTRACT: (_same, lambda g, *_: -g),
    _core.MULTIPLY: (lambda g, a, b, *_: g * b.conj(), lambda g, a, *_: g * a.conj()),
    _core.DIVIDE: (lambda g, a, b, *_: g / b.conj(), lambda g, a, b, *_: -g * (a / b / b).conj()),
    _core.POWER: (_base, _exponent),
    _core.POLAR: (
        lambda g, a, b, *_: g * (-1j * b).exp(),
        lambda g, a, b, *_: g * (-1j * a) * (-1j * b).exp(),
    ),
    _core.ADDCMUL: (
        _same,
        lambda g, a, b, c, s: g * (s * c).conj(),
        lambda g, a, b, c, s: g * (s * b).conj(),
    ),
    _core.ADDCDIV: (
        _same,
        lambda g, a, b, c, s: g * (s / c).conj(),
        lambda g, a, b, c, s: -g * (s * b / c / c).conj(),
    ),
    _core.MASKED_FILL: (lambda g, a, b, *_: g.masked_fill(b != 0, 0),),
}


def _fitted(grad: Tensor, operand: Tensor) -> Tensor:
    grad = grad if operand.is_complex() else grad.real
    return reduce.sum_to(grad.to(operand.dtype), operand.shape)


class _Apply(Rules):
    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(*arguments[:3])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        (function, _, real, imag, scalar_first), tensors = ctx.parameters, ctx.saved_tensors
        scalar = complex(real, imag) if imag else real
        rules, (a, b, c) = _GRADIENTS[function], tensors
        if b is None and len(rules) == 2:
            b = torch.full((), scalar, dtype=grad.dtype, device=grad.device)
        if scalar_first:
            rules, a, b = rules[1:], b, a
        return tuple(
            _fitted(rule(grad, a, b, c, scalar), tensor) if needed else None
            for rule, tensor, needed in zip(rules, tensors, ctx.needs_input_grad, strict=False)
        )

    @staticmethod
    def vmap(operator: Any, size: int, dims: Any, *arguments: Any) -> tuple[Any, int]:
        return operator(*batching.aligned(size, dims, *arguments[:3]), *arguments[3:]), 0


operator = define("arithmetic", arithmetic.apply, _Apply)


def apply(
    function: int, tensors: dict[str, Tensor], scalar: Any = 0, scalar_first: bool = False
) -> Tensor:
    """Brings the operands, given by name, to one precision and applies the function."""
    dtypes = {name: dtype_of(name, tensor) for name, tensor in tensors.items()}
    common, result = arithmetic.types(function, dtypes, isinstance(scalar, complex))
    operands = [
        tensor.to(getattr(torch, arithmetic.operand_type(dtypes[name], common)))
        for name, tensor in tensors.items()
    ]
    parts = (scalar.real, scalar.imag) if isinstance(scalar, complex) else (float(scalar), 0.0)
    return operator(*[*operands, None, None][:3], function, result, *parts, scalar_first)
