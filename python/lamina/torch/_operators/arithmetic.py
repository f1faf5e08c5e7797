"""Element-wise arithmetic on real and complex tensors, as one operator."""

from collections.abc import Callable
from itertools import compress
from typing import Any

import torch
from torch import Tensor

from lamina import _core
from lamina._passes import arithmetic
from lamina._passes.layout import Shape
from lamina.torch._operators import batching, reduce
from lamina.torch._operators.registry import define
from lamina.torch._operators.rules import Gradients, Rules, widened
from lamina.torch._tensors import dtype_of


def _over_modulus(numerator: Tensor, a: Tensor) -> Tensor:
    """numerator / |a|, and 0 where a is."""
    return (numerator / a.abs().masked_fill(a == 0, 1)).masked_fill(a == 0, 0)


def _angle(g: Tensor, a: Tensor, *_: Any) -> Tensor:
    return _over_modulus(1j * g * a.sgn(), a) if a.is_complex() else torch.zeros_like(g)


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
    _core.ANGLE: (_angle,),
    _core.REAL: (_same,),
    _core.IMAG: (lambda g, *_: 1j * widened(g)[0],),
    _core.CONJ: (lambda g, *_: g.conj(),),
    _core.SIGN: (_sign,),
    _core.ADD: (_same, _same),
    _core.SUBTRACT: (_same, lambda g, *_: -g),
    _core.ADD_SCALED: (_same, lambda g, a, b, c, s: g * s.conjugate()),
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
_OF_SEVERAL_STEPS = (_core.DIVIDE, _core.POWER, _core.ADDCMUL, _core.ADDCDIV)

# The operands that each of those rules reads, where not all. A program may overwrite the others.
_READ: dict[int, tuple[str, ...]] = {
    **dict.fromkeys((_core.REAL, _core.IMAG, _core.CONJ), ("",)),
    **dict.fromkeys((_core.ADD, _core.SUBTRACT, _core.ADD_SCALED), ("", "")),
    _core.MULTIPLY: ("b", "a"),
    _core.DIVIDE: ("b", "ab"),
    _core.ADDCMUL: ("", "c", "b"),
    _core.ADDCDIV: ("", "c", "bc"),
    _core.MASKED_FILL: ("b",),
}


def _fitted(grad: Tensor, dtype: torch.dtype, shape: Shape) -> Tensor:
    return reduce.sum_to(grad if dtype.is_complex else grad.real, shape).to(dtype)


class _Apply(Rules):
    @staticmethod
    def save(ctx: Any, arguments: tuple[Any, ...], output: Any) -> None:
        tensors, function, scalar_first = arguments[:3], arguments[3], arguments[-1]
        by_rule = _READ.get(function, ("abc",) * 3)[scalar_first:]
        read = "".join(compress(by_rule, ctx.needs_input_grad))
        named = zip("bac" if scalar_first else "abc", tensors, strict=True)
        ctx.save_for_backward(*[tensor if name in read else None for name, tensor in named])
        ctx.operands = [(one.dtype, one.shape) for one in tensors if one is not None]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        (function, _, real, imag, scalar_first), (a, b, c) = ctx.parameters, ctx.saved_tensors
        scalar, rules = complex(real, imag) if imag else real, _GRADIENTS[function]
        if len(ctx.operands) < len(rules):
            wide = torch.promote_types(grad.dtype, torch.float32)
            b = torch.full((), scalar, dtype=wide, device=grad.device)
        if function in _OF_SEVERAL_STEPS:
            (grad,) = widened(grad)
            a, b, c = (one if one is None else widened(one)[0] for one in (a, b, c))
        if scalar_first:
            rules, a, b = rules[1:], b, a
        return tuple(
            _fitted(rule(grad, a, b, c, scalar), *operand) if needed else None
            for rule, operand, needed in zip(
                rules, ctx.operands, ctx.needs_input_grad, strict=False
            )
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
