"""A pass bound to the layouts of its operands."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from lamina import _core
from lamina._passes.layout import Layout, Shape, require_dtype


class Settings(NamedTuple):
    """The accuracy that a caller lets convolutions trade for speed. Other passes have no choice."""

    allow_tf32: bool = False
    allow_winograd: bool = False


STRICT = Settings()

_CONVOLUTIONS = (
    _core.conv_forward,
    _core.conv_backward_data,
    _core.conv_backward_filter,
    _core.fused_conv_forward,
    _core.fused_conv_backward_data,
    _core.fused_conv_transposed_forward,
    _core.fused_conv_transposed_backward_data,
)
_LINEAR_LAYERS = (_core.linear_forward, _core.linear_backward_data, _core.linear_backward_filter)


class Call(NamedTuple):
    planner: Callable[..., _core.Plan]
    fields: dict[str, Any]  # of the descriptor
    operands: Mapping[str, Layout | None]  # under the planner's names, in its order
    outputs: tuple[Layout, ...]  # to be allocated, in the shapes that the caller sees

    def plan(
        self, device: _core.Device, addresses: Mapping[str, int], settings: Settings = STRICT
    ) -> _core.Plan:
        """addresses gives the alignment of operands by their names; others are new memory."""
        operands = [
            layout and _describe(layout, addresses.get(layout.name, 0))
            for layout in self.operands.values()
        ]
        fields = self.fields
        if self.planner in _CONVOLUTIONS:
            fields = fields | {name: int(value) for name, value in settings._asdict().items()}
        elif self.planner in _LINEAR_LAYERS:
            fields = fields | {"allow_tf32": int(settings.allow_tf32)}
        return self.planner(device, fields, operands)

    def into(self, out: Layout) -> "Call":
        """The same call with the caller's memory in place of its only output."""
        (result,) = self.outputs
        if out.dtype != result.dtype:
            raise TypeError(f"{out.name}: expected {result.dtype}, got {out.dtype}")
        if out.shape != result.shape:
            raise ValueError(f"{out.name}: expected the shape {result.shape}, got {out.shape}")
        operands = {
            name: out.viewed_as(layout.shape) if layout and layout.name == result.name else layout
            for name, layout in self.operands.items()
        }
        return self._replace(operands=operands, outputs=())


def _describe(layout: Layout, address: int) -> tuple[str, int, Shape, Shape, int]:
    if layout.rank > _core.MAX_RANK:
        raise ValueError(f"{layout.name}: has {layout.rank} axes; the limit is {_core.MAX_RANK}")
    if math.prod(int(size) or 1 for size in layout.shape) >= 2**56:
        raise MemoryError(f"{layout.name}: the shape {layout.shape} is too large for any memory")
    code = require_dtype(layout.dtype, layout.name).code
    return layout.name, code, layout.shape, layout.strides, address % 16
