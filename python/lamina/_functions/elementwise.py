"""Element-wise functions."""

from numbers import Real
from typing import Any

from lamina._array import dtype_name, run, view
from lamina._functions import ArrayLike, Result
from lamina._passes import elementwise


def relu(input: ArrayLike) -> Result:
    """0 where input is negative, and input elsewhere."""
    return run(elementwise.relu, {"input": input})


def relu_backward(grad_output: ArrayLike, output: ArrayLike) -> Result:
    """The gradient of the input. output may be what relu returned or what it took."""
    return run(elementwise.relu_backward, {"grad_output": grad_output, "output": output})


def copy(
    input: ArrayLike,
    dtype: Any = None,
    *,
    out: ArrayLike | None = None,
    alpha: float = 1,
    beta: float = 0,
) -> Result:
    """alpha * input, as a new array of dtype; or out = alpha * input + beta * out, broadcast."""
    for name, value in (("alpha", alpha), ("beta", beta)):
        if not isinstance(value, Real):
            raise TypeError(f"{name}: expected a real number, got {value!r}")
    if out is None:
        if beta != 0:
            raise ValueError("beta: scales out, which is not given")
        wanted = dtype_name(view(input, "input").dtype if dtype is None else dtype)
        return run(elementwise.copy, {"input": input}, wanted, alpha=alpha)
    if dtype is not None:
        raise ValueError("dtype: cannot be given with out, which has a type")
    if not view(out, "out")._writable:
        raise ValueError("out: is read-only, misaligned or in a foreign byte order")
    if hasattr(out, "is_neg") and (out.is_neg() or out.is_conj()):  # type: ignore[attr-defined]
        raise ValueError("out: is a lazily negated or conjugated view")
    run(elementwise.copy_into, {"input": input, "out": out}, alpha=alpha, beta=beta)
    return out
