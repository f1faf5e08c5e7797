"""What a convolution or a linear layer does to its sums before it stores them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from lamina._array import run
from lamina._functions import ArrayLike, Result
from lamina._passes.call import Call, Settings
from lamina._passes.elementwise import named_activation


@dataclass(frozen=True, eq=False, kw_only=True)
class Epilogue:
    """Makes a forward pass give activation(scale * sums + bias + residual).

    For a result of (n, k, ...), scale is (k) and residual has the result's shape. activation is a
    name such as "relu" or "silu", and parameter is leaky ReLU's slope or ELU's alpha.

    With save or moments, the pass returns a tuple: the output, then those. save="value" gives the
    value before the activation, and save="mask" a bit for each element, as uint8 (n, k / 8, ...).
    moments="channel" gives the output's mean and variance as (2, k), and moments="image" as
    (2, n, k).

    The pass that takes the epilogue checks it. It raises `ValueError` for a wrong shape, an unknown
    name, or a mask of channels that are not a multiple of 8.
    """

    scale: ArrayLike | None = None
    residual: ArrayLike | None = None
    activation: str | None = None
    parameter: float | None = None
    save: str | None = None
    moments: str | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Gate:
    """Makes backward_data give (sums + grad_other) * activation'(z).

    z is what an `Epilogue` saved, or else the output of the norm before the activation:
    (norm_input - mean) * inverse_std * norm_weight + norm_bias. For a gradient of (n, c, ...),
    grad_other and norm_input have its shape, and norm_weight and norm_bias are (c). mean and
    inverse_std are (c), or (n, groups) for an instance or group norm.

    With sums, the pass returns the gradient and the two sums that the norm's own gradient needs:
    (2, c) for "channel", and (2, n, c) for "image".

    The pass that takes the gate checks it, and raises `ValueError` for a wrong shape or an unknown
    name.
    """

    grad_other: ArrayLike | None = None
    activation: str | None = None
    parameter: float | None = None
    saved: ArrayLike | None = None
    norm_input: ArrayLike | None = None
    mean: ArrayLike | None = None
    inverse_std: ArrayLike | None = None
    norm_weight: ArrayLike | None = None
    norm_bias: ArrayLike | None = None
    sums: str | None = None


def _activation(of: Epilogue | Gate) -> tuple[str, float]:
    return named_activation(of.activation, of.parameter)


def _wanted(results: tuple[Any, ...], *extras: str) -> Result:
    output, *rest = results
    kept = [result for result, kind in zip(rest, extras, strict=True) if kind]
    return (output, *kept) if kept else output


def _choice(value: str | None) -> str:
    return "" if value is None else value


def with_activation(epilogue: Epilogue | None, activation: str | None) -> Epilogue:
    """Joins the two ways in which a caller may name an activation."""
    if epilogue is None:
        return Epilogue(activation=activation)
    if not isinstance(epilogue, Epilogue):
        raise TypeError(f"epilogue: expected an Epilogue, got {type(epilogue).__name__}")
    if activation is not None and epilogue.activation is not None:
        raise ValueError("activation: the epilogue has one already")
    return epilogue if activation is None else replace(epilogue, activation=activation)


def run_forward(
    describe: Callable[..., Call],
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None,
    geometry: tuple[Any, ...],
    epilogue: Epilogue,
    settings: Settings,
) -> Result:
    optional = {"scale": epilogue.scale, "bias": bias, "residual": epilogue.residual}
    extras = _choice(epilogue.save), _choice(epilogue.moments)
    inputs = {"input": input, "weight": weight, **optional}
    parameters = *geometry, *_activation(epilogue), *extras
    results = run(describe, inputs, *parameters, optional=optional, settings=settings)
    return _wanted(results, *extras)


def run_backward_data(
    describe: Callable[..., Call],
    grad_output: ArrayLike,
    weight: ArrayLike,
    geometry: tuple[Any, ...],
    gate: Gate,
    settings: Settings,
) -> Result:
    if not isinstance(gate, Gate):
        raise TypeError(f"gate: expected a Gate, got {type(gate).__name__}")
    names = "grad_other", "saved", "norm_input", "mean", "inverse_std", "norm_weight", "norm_bias"
    inputs = {"grad_output": grad_output, "weight": weight}
    inputs |= {name: getattr(gate, name) for name in names}
    parameters = *geometry, *_activation(gate), _choice(gate.sums)
    results = run(describe, inputs, *parameters, optional=names, settings=settings)
    return _wanted(results, _choice(gate.sums))
