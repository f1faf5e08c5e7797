"""Layers that share their inputs: the branches of a container, and nngraph's graphs.

In Torch7 a layer that works in place changes its input for every other reader, and networks were
trained with that effect. Here nothing is overwritten. A reader that came after such a layer gets
the value with that layer applied.
"""

from dataclasses import dataclass, field
from typing import Any

from torch import nn

from lamina.torch._t7 import objects
from lamina.torch._t7.encodings import FormatError
from lamina.torch._t7.fields import Fields
from lamina.torch._t7.formulas import Layer
from lamina.torch._t7.objects import Instance

# It counts a shared layer each time that it is used, as a forward pass would.
MAX_LAYERS = 10_000

# The number of one value, or of those that form a table.
Sources = int | tuple[int, ...]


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
_FAN_OUT = _classes("nn", "Concat ConcatTable DepthConcat")


class Graph(nn.Module):
    """Value 0 is the input, and value i + 1 is what layers[i] makes of sources[i]."""

    def __init__(self, layers: list[nn.Module], sources: list[Sources], result: Sources) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.sources = sources
        self.result = result
        last_reader = {
            value: step for step, read in enumerate([*sources, result]) for value in _each(read)
        }
        self.last_read = [
            {value for value in _each(read) if last_reader[value] == step}
            for step, read in enumerate(sources)
        ]

    def forward(self, input: Any) -> Any:
        values = [input]
        for layer, sources, finished in zip(self.layers, self.sources, self.last_read, strict=True):
            values.append(layer(_gather(values, sources)))
            for value in finished:
                values[value] = None
        return _gather(values, self.result)

    def extra_repr(self) -> str:
        return f"sources={self.sources}, result={self.result}"


def _each(sources: Sources) -> tuple[int, ...]:
    return (sources,) if isinstance(sources, int) else sources


def _gather(values: list[Any], sources: Sources) -> Any:
    return values[sources] if isinstance(sources, int) else [values[i] for i in sources]


def _works_in_place(stored: Instance) -> bool:
    return stored.fields.get("inplace") not in (None, False)


def _overwrites(stored: Instance) -> tuple[list[Instance], bool]:
    """The layers within that overwrite the input, and whether the output is that same memory."""
    name = stored.class_name
    if name == "w2nn.InplaceClip01" or (name in _MAY_WORK_IN_PLACE and _works_in_place(stored)):
        return [stored], True
    if name != "nn.Sequential" and name not in _FAN_OUT:
        return [], name in _RETURN_THEIR_INPUT
    writers = []
    for child in objects.as_list(stored.fields.get("modules")) or []:
        more, is_same_memory = _overwrites(child)
        writers += more
        if name == "nn.Sequential" and not is_same_memory:
            return writers, False
    return writers, name == "nn.Sequential"


@dataclass
class _Place:
    """A tensor of Torch7's. Those on the same memory share the list of what has overwritten it."""

    value: int
    writes: list[tuple[nn.Module, tuple[int, ...]]] = field(default_factory=list)
    writes_applied: int = 0


class _Wiring:
    def __init__(self, fields: Fields) -> None:
        self.build = fields.build
        self.input = _Place(0)
        self.layers: list[nn.Module] = []
        self.sources: list[Sources] = []

    def add(self, layer: nn.Module, sources: _Place | list[_Place]) -> _Place:
        return _Place(self._step(layer, self._read(sources)))

    def add_stored(self, stored: Any, where: str, sources: _Place | list[_Place]) -> _Place:
        layer = self.build(stored, where)
        output = self.add(layer, sources)
        if isinstance(sources, _Place):
            writers, is_same_memory = _overwrites(stored)
            writes = sources.writes
            writes += [
                (layer if each is stored else self.build(each, where), ()) for each in writers
            ]
            return _Place(output.value, writes, len(writes)) if is_same_memory else output
        if sources and stored.class_name == "nn.CAddTable" and _works_in_place(stored):
            writes = sources[0].writes
            writes.append((layer, _each(self.sources[-1])[1:]))
            return _Place(output.value, writes, len(writes))
        return output

    def finish(self, result: _Place | list[_Place]) -> Graph:
        values = self._read(result)
        return Graph(self.layers, self.sources, values)

    def _read(self, sources: _Place | list[_Place]) -> Sources:
        if isinstance(sources, _Place):
            return self._latest(sources)
        return tuple(map(self._latest, sources))

    def _latest(self, place: _Place) -> int:
        for layer, others in place.writes[place.writes_applied :]:
            place.value = self._step(layer, (place.value, *others) if others else place.value)
        place.writes_applied = len(place.writes)
        return place.value

    def _step(self, layer: nn.Module, sources: Sources) -> int:
        if len(self.layers) == MAX_LAYERS:
            raise FormatError(f"there are more than {MAX_LAYERS} layers, which is the limit")
        self.layers.append(layer)
        self.sources.append(sources)
        return len(self.layers)


def branches(f: Fields) -> Graph:
    """Gives the input to each of a container's modules, and returns the table of their outputs."""
    wiring = _Wiring(f)
    children = enumerate(f.array("modules"))
    return wiring.finish(
        [wiring.add_stored(child, f"[{i}]", wiring.input) for i, child in children]
    )


def nngraph(f: Fields) -> Graph:
    """Nodes are stored in the order in which they run. Each lists the `data` of its sources."""

    def data_of(node: Any, name: str) -> Fields:
        return f.within(f.within(node, name).table.get("data"), f"{name}.data")

    wiring, nodes = _Wiring(f), f.array("forwardnodes")
    first, last = (data_of(f.table.get(name), name).table for name in ("innode", "outnode"))
    places = {id(first): wiring.input}
    for i, node in enumerate(nodes):
        where = f"forwardnodes[{i}]"
        data = data_of(node, where)
        if data.table is first:
            continue
        parents = f.within(data.table.get("mapindex"), f"{where}.mapindex").table
        f.weights.reserve(8 * len(parents))  # Many nodes could name one large table.
        count = next(count for count in range(len(parents) + 1) if count + 1 not in parents)
        if id(data.table) in places or any(id(parents[j + 1]) not in places for j in range(count)):
            raise FormatError(f"{where}: the graph has a cycle, or its nodes are out of order")
        listed = [places[id(parents[j + 1])] for j in range(count)]
        sources = listed[0] if count == 1 else listed
        if "selectindex" in data:
            place = wiring.add(Layer("entry", index=data.position("selectindex")), sources)
        elif "module" in data:
            place = wiring.add_stored(data.table["module"], f".{where}", sources)
        elif "nSplitOutputs" in data:
            place = wiring.add(Layer("table_of", count=data.integer("nSplitOutputs")), sources)
        else:
            place = sources if isinstance(sources, _Place) else wiring.add(nn.Identity(), sources)
        places[id(data.table)] = place
    if id(last) not in places:
        raise FormatError("outnode: is not among forwardnodes")
    return wiring.finish(places[id(last)])
