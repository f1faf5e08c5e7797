"""The effect that Torch7's in-place layers had on other layers.

Such a layer changes its input for every other reader, and networks were trained with that effect.
Here nothing is overwritten. Where a reader came after such a layer, the containers around both are
laid out as one graph, in which that reader gets the value with the layer applied. Where a
write reaches only some part of what is read, the file is refused.
"""

import enum
from collections.abc import Iterator
from dataclasses import dataclass, field

from torch import nn

from lamina.torch._t7.encodings import FormatError
from lamina.torch._t7.formulas import Layer
from lamina.torch._t7.graphs import Graph, Sources, Steps
from lamina.torch._t7.objects import Instance

_MAX_TABLE_NESTING = 64
_MAX_READS = 1_000_000
# The formulas that pass on slices or entries of their input, or give those to their own layers.
_LEND_PARTS = ("split_table", "flatten_table", "narrow_table", "zip_table", "zip_one_to_many")
_APPLY_TO_PARTS = ("map_table", "parallel")


class Effect(enum.Enum):
    """What a layer did with the memory of its input. Most left it alone, and have none."""

    RETURNS_IT = enum.auto()
    OVERWRITES_IT = enum.auto()
    ADDS_TO_ITS_FIRST = enum.auto()
    COPIES_IT = enum.auto()  # For a container, whose layers then cannot reach it.


def _classes(package: str, names: str) -> set[str]:
    return {f"{package}.{name}" for name in names.split()}


_MAY_WORK_IN_PLACE = _classes("cudnn", "ClippedReLU ReLU Sigmoid Tanh") | _classes(
    "nn", "AddConstant Clamp Dropout ELU HardTanh LeakyReLU MulConstant ReLU ReLU6 RReLU Threshold"
)
_RETURN_THEIR_INPUT = _classes(
    "nn",
    "Collapse Contiguous GradientReversal Identity L1Penalty Reshape Squeeze TotalVariation "
    "TVLoss Unsqueeze View ZeroGrad",
)


def effect_of(stored: Instance) -> Effect | None:
    name, in_place = stored.class_name, stored.fields.get("inplace") not in (None, False)
    if name == "w2nn.InplaceClip01" or (in_place and name in _MAY_WORK_IN_PLACE):
        return Effect.OVERWRITES_IT
    if in_place and name == "nn.CAddTable":
        return Effect.ADDS_TO_ITS_FIRST
    if name in ("nn.DataParallel", "nn.DataParallelTable"):
        return Effect.COPIES_IT
    return Effect.RETURNS_IT if name in _RETURN_THEIR_INPUT else None


def followed(model: nn.Module, effects: dict[nn.Module, Effect]) -> nn.Module:
    """The model itself, unless one of its layers read what another had overwritten."""
    if {Effect.OVERWRITES_IT, Effect.ADDS_TO_ITS_FIRST}.isdisjoint(effects.values()):
        return model
    return _Wiring(model, effects, {}).module


@dataclass(eq=False)
class _Loan:
    """Parts of some places, in a layer's output. Each has the number of writes that it had then."""

    layer: Layer
    owners: dict["_Place", int]

    def refusal(self) -> FormatError:
        return FormatError(
            f"{self.layer.class_name} shares parts of a tensor or table that an in-place layer "
            "overwrites and another layer then reads; save the network without `inplace`"
        )


@dataclass(eq=False)
class _Place:
    """A tensor of Torch7's, or a table of unknown length.

    Tensors on the same memory share the list of what has overwritten it: a layer, and the values
    that it took besides. For a table, `entries` has those that were taken out, each with the value
    that the table holds for it. A write through a loan is listed as that loan.
    """

    value: int
    writes: list[tuple[nn.Module, tuple[int, ...]] | _Loan] = field(default_factory=list)
    writes_applied: int = 0
    entries: dict[int | str, tuple["_Place", int]] = field(default_factory=dict)
    loan: _Loan | None = None

    def note(self, write: tuple[nn.Module, tuple[int, ...]] | _Loan) -> None:
        self.writes.append(write)
        if self.loan:
            for owner in self.loan.owners:
                owner.writes.append(self.loan)


_Data = _Place | list["_Data"]


class _Wiring:
    """Passes places through a module instead of tensors."""

    def __init__(
        self, module: nn.Module, effects: dict[nn.Module, Effect], wired: dict[nn.Module, "_Wiring"]
    ) -> None:
        self.effects = effects
        self.wired = wired
        self.steps = Steps()
        self.reads = 0
        self.is_needed = False
        self.input = _Place(0)
        self.output = self._through(module, self.input)
        result = self._read(self.output)
        self.module = self.steps.graph(result) if self.is_needed else module

    def _through(self, module: nn.Module, data: _Data) -> _Data:
        if module in self.effects:
            return self._with_effect(module, data)
        if type(module) is nn.Sequential:
            for child in module:
                data = self._through(child, data)
            return data
        if isinstance(module, Graph):
            return module.run(data, self._through)
        if isinstance(module, Layer):
            return self._through_formula(module, data)
        return self._whole(module, data)

    def _through_formula(self, layer: Layer, data: _Data) -> _Data:
        settings = layer.settings()
        originals = [*settings.get("layers", ())]  # Wiring may replace them.
        match layer.formula:
            case "concat" | "depth_concat":
                joining = Layer(layer.formula, branches=nn.Identity(), axis=settings["axis"])
                return self._add(joining, self._through(settings["branches"], data))
            case "parallel_table":
                children = enumerate(settings["layers"])
                return [self._through(child, self._entry(data, i)) for i, child in children]
            case "entry":
                return self._entry(data, settings["index"])
            case "in_table":
                return [data]
            case "table_of":
                if isinstance(data, _Place) or len(data) != settings["count"]:
                    self._add(layer, data)  # For its check.
                return data
            case "bottle" | "batched" if isinstance(data, _Place):
                # These give their layer a view of the input.
                output, inner = self._whole(layer, data), self._wiring_of(settings["layer"])
                for write in inner.input.writes:
                    if isinstance(write, _Loan) or not write[1]:
                        data.note(write)
                return self._on_memory_of(data, output) if inner.returns_its_input() else output
        output = self._whole(layer, data)
        if layer.formula in _LEND_PARTS:
            output.loan = self._loan(layer, data)
        elif layer.formula in _APPLY_TO_PARTS:
            inners = [*map(self._wiring_of, originals)]
            output.loan = self._loan(layer, data)
            if any(place.writes for inner in inners for place in self._places(inner.input)):
                for owner in output.loan.owners:
                    owner.writes.append(output.loan)
            if layer.formula == "parallel" or not any(map(_Wiring.returns_its_input, inners)):
                output.loan = None
        return output

    def returns_its_input(self) -> bool:
        return isinstance(self.output, _Place) and self.output.writes is self.input.writes

    def _places(self, data: _Data, depth: int = 0) -> Iterator[_Place]:
        """With all that has been taken out of its tables."""
        self._count_read(depth)
        if isinstance(data, _Place):
            yield data
        for each in data if isinstance(data, list) else [one for one, _ in data.entries.values()]:
            yield from self._places(each, depth + 1)

    def _writes_besides(self, loan: _Loan, owner: _Place) -> int:
        self.reads += len(owner.writes)
        return sum(write is not loan for place in self._places(owner) for write in place.writes)

    def _loan(self, layer: Layer, data: _Data) -> _Loan:
        loan = _Loan(layer, {})
        for place in self._places(data):
            for owner in (place, *(place.loan.owners if place.loan else ())):
                loan.owners[owner] = self._writes_besides(loan, owner)
        return loan

    def _require_known(self, place: _Place) -> None:
        """Its value must follow from whole writes to it."""
        for write in place.writes[place.writes_applied :]:
            if isinstance(write, _Loan):
                raise write.refusal()
        if loan := place.loan:
            for owner, writes in loan.owners.items():
                if self._writes_besides(loan, owner) > writes:
                    raise loan.refusal()

    def _with_effect(self, layer: nn.Module, data: _Data) -> _Data:
        effect = self.effects[layer]
        if effect is Effect.RETURNS_IT and type(layer) is nn.Identity:
            return data
        output = self._whole(layer, data)
        if effect is Effect.ADDS_TO_ITS_FIRST and isinstance(data, list) and data:
            data, others = data[0], self.steps.last_sources()[1:]
        elif effect in (Effect.RETURNS_IT, Effect.OVERWRITES_IT):
            others = ()
        else:
            return output
        if isinstance(data, list):
            return output
        if effect is not Effect.RETURNS_IT:
            data.note((layer, others))
        return self._on_memory_of(data, output)

    @staticmethod
    def _on_memory_of(place: _Place, output: _Place) -> _Place:
        return _Place(output.value, place.writes, len(place.writes), loan=place.loan)

    def _whole(self, module: nn.Module, data: _Data) -> _Place:
        """One step for the module. Any layers within it are wired on their own."""
        for name, child in module._modules.items():
            if child is not None:
                module._modules[name] = self._wiring_of(child).module
        return self._add(module, data)

    def _wiring_of(self, module: nn.Module) -> "_Wiring":
        if module not in self.wired:
            self.wired[module] = _Wiring(module, self.effects, self.wired)
        return self.wired[module]

    def _add(self, layer: nn.Module, data: _Data) -> _Place:
        return _Place(self.steps.add(layer, self._read(data)))

    def _entry(self, table: _Data, index: int | str) -> _Data:
        if isinstance(table, list):
            is_there = isinstance(index, int) and -len(table) <= index < len(table)
            return table[int(index)] if is_there else self._add(Layer("entry", index=index), table)
        self._require_known(table)
        if index not in table.entries:
            value = self.steps.add(Layer("entry", index=index), table.value)
            table.entries[index] = _Place(value, loan=table.loan), value
        return table.entries[index][0]

    def _read(self, data: _Data, depth: int = 0) -> Sources:
        if isinstance(data, list):
            return tuple(self._latest(each, depth + 1) for each in data)
        return self._latest(data, depth)

    def _count_read(self, depth: int) -> None:
        self.reads += 1
        if depth > _MAX_TABLE_NESTING or self.reads > _MAX_READS:
            raise FormatError("the tables that the layers pass on are too deep or too long")

    def _latest(self, data: _Data, depth: int) -> int:
        self._count_read(depth)
        if isinstance(data, list):
            return self.steps.add(nn.Identity(), self._read(data, depth))
        self._require_known(data)
        for index, (entry, held) in data.entries.items():
            if (value := self._latest(entry, depth + 1)) != held:
                data.value = self.steps.add(Layer("with_entry", index=index), (data.value, value))
                data.entries[index] = entry, value
        for write in data.writes[data.writes_applied :]:
            assert not isinstance(write, _Loan)
            layer, others = write
            data.value = self.steps.add(layer, (data.value, *others) if others else data.value)
            self.is_needed = True
        data.writes_applied = len(data.writes)
        return data.value
