"""Stored objects as Python's own values and PyTorch's tensors."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from lamina.torch._t7 import objects
from lamina.torch._t7.weights import Weights


@dataclass(eq=False)
class T7Object:
    """An object of a Lua class. A function has the class name "function", and no fields."""

    class_name: str
    fields: dict[Any, Any] = field(default_factory=dict, repr=False)
    version: int = 1


def _number(value: float) -> float:
    is_negative_zero = value == 0 and math.copysign(1, value) < 0
    return int(value) if value.is_integer() and not is_negative_zero else value


class Converter:
    """What is shared in the file is shared in the result, and so cycles stay cycles.

    `special` may convert a stored value in another way. It returns None for those it leaves.
    """

    def __init__(self, weights: Weights, special: Callable[[Any], Any] = lambda _: None) -> None:
        self._weights = weights
        self._special = special
        self._converted: dict[int, Any] = {}
        self._unfilled: list[tuple[dict[Any, Any], Any]] = []

    def __call__(self, stored: Any) -> Any:
        result = self._outline(stored)
        while self._unfilled:
            self._fill(*self._unfilled.pop())
        return result

    def _outline(self, stored: Any) -> Any:
        """Tables are filled later, since they may nest more deeply than Python's calls."""
        if isinstance(stored, float):
            return _number(stored)
        if stored is None or isinstance(stored, bool | str):
            return stored
        if id(stored) not in self._converted:
            special = self._special(stored)
            self._converted[id(stored)] = self._new(stored) if special is None else special
        return self._converted[id(stored)]

    def _new(self, stored: Any) -> Any:
        if isinstance(stored, dict):
            table: Any = [] if objects.as_list(stored) else {}
            self._unfilled.append((stored, table))
            return table
        if isinstance(stored, objects.Instance):
            instance = T7Object(stored.class_name, version=stored.version)
            self._unfilled.append((stored.fields, instance.fields))
            self._weights.reserve(len(stored.fields))  # Many objects could name one large table.
            return instance
        if isinstance(stored, np.ndarray):
            return torch.from_numpy(stored.astype(stored.dtype.newbyteorder("=")))
        if isinstance(stored, objects.Tensor):
            return self._tensor(stored)
        return T7Object("function")

    def _tensor(self, stored: objects.Tensor) -> torch.Tensor:
        is_view = stored.storage is not None and min(stored.strides, default=0) >= 0
        if not is_view or math.prod(stored.shape) >= 2**63:
            return self._weights.copy(stored, stored.shape, None).detach()
        return self._outline(stored.storage).as_strided(stored.shape, stored.strides, stored.offset)

    def _fill(self, stored: dict[Any, Any], table: Any) -> None:
        if isinstance(table, list):
            table.extend(self._outline(stored[i + 1]) for i in range(len(stored)))
        else:
            table.update((self._key(key, stored), self._outline(stored[key])) for key in stored)

    def _key(self, key: Any, table: dict[Any, Any]) -> Any:
        """One that Python cannot hash, or would mistake for another, is wrapped in an object."""
        if not isinstance(key, objects.Key):
            return self._outline(key)
        value = self._outline(key.value)
        if isinstance(value, list | dict) or (isinstance(value, bool) and value in table):
            return T7Object("key", {"value": value})
        return value
