"""Checked access to what a layer stores."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from torch import nn

from lamina.torch._t7 import objects
from lamina.torch._t7.encodings import FormatError
from lamina.torch._t7.objects import describe
from lamina.torch._t7.weights import Shape, Weights

_LARGEST_INT = 2**31 - 1

# Makes the module for a stored layer. The text says where it lies within its parent.
Build = Callable[[Any, str], nn.Module]


class Fields:
    """The fields of one layer. One that is missing or wrong raises a FormatError that names it."""

    def __init__(
        self, table: dict[Any, Any], weights: Weights, build: Build, version: int = 1
    ) -> None:
        self.table = table
        self.weights = weights
        self.build = build
        self.version = version

    def __contains__(self, name: Any) -> bool:
        return self.table.get(name) is not None

    def within(self, table: Any, name: Any) -> "Fields":
        """The fields of a table, or of an object, that the field of this name holds."""
        table = table.fields if isinstance(table, objects.Instance) else table
        if not isinstance(table, dict):
            raise FormatError(f"{name}: expected a table, found {describe(table)}")
        return Fields(table, self.weights, self.build)

    # ---- Numbers and the like

    def flag(self, name: str, default: bool = False) -> bool:
        """Whether Lua would take the field as true."""
        return self.table[name] is not False if name in self else default

    def text(self, name: str, default: str | None = None) -> str:
        value = self.table[name] if name in self else default
        if not isinstance(value, str):
            raise self.wrong(name, "a string")
        return value

    def number(self, name: Any, default: float | None = None) -> float:
        value: Any = self.table[name] if name in self else default
        if type(value) not in (int, float) or math.isnan(value):
            raise self.wrong(name, "a number")
        return value

    def integer(self, name: Any, default: int | None = None, least: int = 1) -> int:
        value = self.number(name, default)
        if not least <= value <= _LARGEST_INT or value != int(value):
            raise self.wrong(name, f"an integer from {least} to {_LARGEST_INT}")
        return int(value)

    def signed(self, name: Any, default: int | None = None) -> int:
        return self.integer(name, default, -_LARGEST_INT)

    def optional(self, name: str) -> int | None:
        """A count that may be absent, such as the rank of an input without a batch."""
        return self.signed(name) if name in self else None

    def position(self, name: Any, default: int | None = None) -> int:
        """An axis or an index that counts from 1, or from the end, as Python would write it."""
        value = self.signed(name, default)
        if value == 0:
            raise self.wrong(name, "a position that counts from 1")
        return value - 1 if value > 0 else value

    def per_axis(self, prefix: str, axes: str, default: int | None = None, least: int = 1) -> Any:
        """With the axes "HW", the fields prefixH and prefixW."""
        return tuple(self.integer(prefix + axis, default, least) for axis in axes)

    # ---- Lists

    def array(self, name: Any) -> list[Any]:
        entries = objects.as_list(self.table.get(name))
        if entries is None:
            raise self.wrong(name, "a list")
        return entries

    def position_pairs(self, name: str) -> list[tuple[int, int]]:
        entries = self.array(name)
        if len(entries) > objects.MAX_RANK:
            raise self.wrong(name, f"a list of at most {objects.MAX_RANK} pairs")
        pairs = (self.within(entry, name) for entry in entries)
        return [(pair.integer(1) - 1, pair.integer(2) - 1) for pair in pairs]

    def sizes(self, name: str) -> Shape:
        storage = self.table.get(name)
        if not isinstance(storage, np.ndarray) or storage.dtype.kind != "i":
            raise self.wrong(name, "a LongStorage")
        sizes = tuple(storage[: objects.MAX_RANK + 1].tolist())
        unknown = [size for size in sizes if size < 1]
        if not 1 <= len(sizes) <= objects.MAX_RANK or unknown not in ([], [-1]):
            raise FormatError(f"{name}: expected positive sizes and at most one -1, found {sizes}")
        return sizes

    # ---- Other layers

    def child(self, name: str) -> nn.Module:
        return self.build(self.table.get(name), f".{name}")

    def children(self) -> list[nn.Module]:
        return [self.build(child, f"[{i}]") for i, child in enumerate(self.array("modules"))]

    def first_child(self) -> nn.Module:
        return self.build(next(iter(self.array("modules")), None), "[0]")

    # ---- Tensors

    def shape(self, name: str, rank: int | None = None) -> Shape:
        shape = self._tensor(name).shape
        if rank not in (None, len(shape)):
            raise FormatError(f"{name}: expected {rank} dimensions, found the shape {shape}")
        return shape

    def parameter(
        self, name: str, shape: Shape | None = None, axes: Shape | None = None
    ) -> nn.Parameter:
        """A tensor of this shape, or with neighbouring axes of it merged; then permuted by axes."""
        tensor = self._tensor(name)
        shape = shape or tensor.shape
        if math.prod(tensor.shape) != math.prod(shape) or not _cuts(tensor.shape) <= _cuts(shape):
            raise FormatError(f"{name}: expected the shape {shape}, found {tensor.shape}")
        return self.weights.copy(tensor, shape, axes)

    def optional_parameter(self, name: str, shape: Shape) -> nn.Parameter | None:
        return self.parameter(name, shape) if name in self else None

    def _tensor(self, name: str) -> objects.Tensor:
        tensor = self.table.get(name)
        if not isinstance(tensor, objects.Tensor):
            raise self.wrong(name, "a tensor")
        if tensor.storage is None or tensor.dtype.kind != "f":
            found = "an empty one" if tensor.storage is None else f"one of {tensor.dtype}"
            raise FormatError(f"{name}: expected a floating-point tensor, found {found}")
        return tensor

    def wrong(self, name: Any, wanted: str) -> FormatError:
        return FormatError(f"{name}: expected {wanted}, found {describe(self.table.get(name))}")


Maker = Callable[[Fields], nn.Module]


def _cuts(shape: Shape) -> set[int]:
    """The number of elements before each boundary between axes."""
    return {math.prod(shape[:axis]) for axis in range(len(shape) + 1)}
