"""Layers that share their inputs: the branches of a container, and nngraph's graphs."""

from collections.abc import Callable
from typing import Any

from torch import nn

from lamina.torch._t7.encodings import FormatError
from lamina.torch._t7.fields import Fields
from lamina.torch._t7.formulas import Layer

# It counts a shared layer each time that it is used, as a forward pass would.
MAX_LAYERS = 10_000

# The number of one value, or of those that form a table.
Sources = int | tuple[int, ...]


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
        return self.run(input, lambda layer, data: layer(data))

    def run(self, input: Any, call: Callable[[nn.Module, Any], Any]) -> Any:
        values = [input]
        for layer, sources, finished in zip(self.layers, self.sources, self.last_read, strict=True):
            values.append(call(layer, _gather(values, sources)))
            for value in finished:
                values[value] = None
        return _gather(values, self.result)

    def extra_repr(self) -> str:
        return f"sources={self.sources}, result={self.result}"


def _each(sources: Sources) -> tuple[int, ...]:
    return (sources,) if isinstance(sources, int) else sources


def _gather(values: list[Any], sources: Sources) -> Any:
    return values[sources] if isinstance(sources, int) else [values[i] for i in sources]


class Steps:
    """A graph that is being made."""

    def __init__(self) -> None:
        self._layers: list[nn.Module] = []
        self._sources: list[Sources] = []

    def add(self, layer: nn.Module, sources: Sources) -> int:
        """Returns the number of the layer's output."""
        if len(self._layers) == MAX_LAYERS:
            raise FormatError(f"there are more than {MAX_LAYERS} layers, which is the limit")
        self._layers.append(layer)
        self._sources.append(sources)
        return len(self._layers)

    def last_sources(self) -> tuple[int, ...]:
        return _each(self._sources[-1])

    def graph(self, result: Sources) -> Graph:
        return Graph(self._layers, self._sources, result)


def branches(f: Fields) -> Graph:
    """Gives the input to each of a container's modules, and returns the table of their outputs."""
    steps = Steps()
    return steps.graph(tuple(steps.add(child, 0) for child in f.children()))


def nngraph(f: Fields) -> Graph:
    """Nodes are stored in the order in which they run. Each lists the `data` of its sources."""

    def data_of(node: Any, name: str) -> Fields:
        return f.within(f.within(node, name).table.get("data"), f"{name}.data")

    steps, nodes = Steps(), f.array("forwardnodes")
    first, last = (data_of(f.table.get(name), name).table for name in ("innode", "outnode"))
    places = {id(first): 0}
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
        listed = tuple(places[id(parents[j + 1])] for j in range(count))
        sources: Sources = listed[0] if count == 1 else listed
        if "selectindex" in data:
            place = steps.add(Layer("entry", index=data.position("selectindex")), sources)
        elif "module" in data:
            place = steps.add(f.build(data.table["module"], f".{where}"), sources)
        elif "nSplitOutputs" in data:
            place = steps.add(Layer("table_of", count=data.integer("nSplitOutputs")), sources)
        else:
            place = listed[0] if count == 1 else steps.add(Layer("table_of", count=count), listed)
        places[id(data.table)] = place
    if id(last) not in places:
        raise FormatError("outnode: is not among forwardnodes")
    return steps.graph(places[id(last)])
