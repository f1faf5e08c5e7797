"""Finds the network in a file, and walks it to make the modules."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from torch import nn

from lamina.torch._t7 import formulas, layers, objects, other_packages, overwrites, plain
from lamina.torch._t7.encodings import FormatError
from lamina.torch._t7.fields import Fields, Maker
from lamina.torch._t7.graphs import MAX_LAYERS
from lamina.torch._t7.objects import Instance, describe
from lamina.torch._t7.weights import Weights

MAX_CONTAINER_NESTING = 64
_DEEPEST_SEARCH = 4
_MOST_LISTED = 20

UserBuilder = Callable[[Mapping[Any, Any]], nn.Module]

MAKERS = layers.MAKERS | other_packages.MAKERS


class _Located(FormatError):
    """Its message says which layer is at fault already."""


def _entries(stored: Any) -> dict[Any, Any]:
    if isinstance(stored, Instance):
        return stored.fields
    return stored if isinstance(stored, dict) else {}


def _names(table: Any) -> list[Any]:
    """The keys that a user could write."""
    keys = _entries(table)
    numbers = [int(key) for key in keys if type(key) is float and key.is_integer()]
    return numbers + [key for key in keys if type(key) is str and len(key) <= 64]


def _listed(items: Sequence[Any]) -> str:
    return ", ".join(map(repr, items[:_MOST_LISTED])) + ", ..." * (len(items) > _MOST_LISTED)


def at_key(root: Any, path: Sequence[Any]) -> Any:
    for key in path:
        if key not in _entries(root):
            found = _listed(_names(root))
            raise FormatError(
                f"key: {describe(root)} has no {key!r}" + f", only {found}" * bool(found)
            )
        root = _entries(root)[key]
    return root


def _is_network(stored: Any) -> bool:
    if not isinstance(stored, Instance) or "Criterion" in stored.class_name:
        return False
    return stored.class_name in MAKERS or not stored.fields.keys().isdisjoint(["output", "modules"])


def only_network(root: Any) -> Any:
    """The file's own object, or the one network among the tables of a checkpoint."""
    if isinstance(root, Instance):
        return root
    paths: dict[Instance, tuple[Any, ...]] = {}
    level: list[tuple[tuple[Any, ...], Any]] = [((), root)]
    seen = {id(root)}
    for _ in range(_DEEPEST_SEARCH):
        entries = [((*path, name), table[name]) for path, table in level for name in _names(table)]
        level = []
        for path, value in entries:
            if _is_network(value):
                paths.setdefault(value, path)
            elif isinstance(value, dict) and id(value) not in seen:
                seen.add(id(value))
                level.append((path, value))
    if not paths:
        raise FormatError(f"the file holds {describe(root)}, not a network; read_t7 reads any file")
    if len(paths) > 1:
        keys = sorted((path[0] if len(path) == 1 else path for path in paths.values()), key=repr)
        raise FormatError(f"the file holds several networks; choose one with key: {_listed(keys)}")
    return next(iter(paths))


class _UserFields(Mapping[Any, Any]):
    """What a user's builder gets. A field is converted when it is read, as most are stale."""

    def __init__(self, fields: Fields) -> None:
        self._fields = fields
        self._name = ""
        self._convert = plain.Converter(fields.weights, self._special)

    def __getitem__(self, name: Any) -> Any:
        self._name = name
        return self._convert(self._fields.table[name])

    def __contains__(self, name: Any) -> bool:
        return name in self._fields

    def __iter__(self) -> Iterator[Any]:
        return iter(self._fields.table)

    def __len__(self) -> int:
        return len(self._fields.table)

    def _special(self, stored: Any) -> Any:
        if isinstance(stored, objects.Tensor):
            return self._fields.weights.copy(stored, stored.shape, None)
        return self._fields.build(stored, f".{self._name}") if _is_network(stored) else None


def _as_maker(class_name: str, builder: UserBuilder) -> Maker:
    def make(fields: Fields) -> nn.Module:
        module = builder(_UserFields(fields))
        if not isinstance(module, nn.Module):
            found = type(module).__name__
            raise TypeError(f"builders: the one for {class_name} returned {found}, not a module")
        return module

    return make


def build(root: Any, file_bytes: int, builders: Mapping[str, UserBuilder]) -> nn.Module:
    makers = MAKERS | {name: _as_maker(name, builder) for name, builder in builders.items()}
    walk = _Walk(makers, Weights(file_bytes))
    model = walk.module(root, "model", ())
    if walk.unknown:
        classes = ", ".join(f"{name} (at {place})" for name, place in sorted(walk.unknown.items()))
        raise FormatError(f"unknown layers: {classes}; load_t7 takes builders for such classes")
    return overwrites.followed(model, walk.effects)


class _Walk:
    def __init__(self, makers: dict[str, Maker], weights: Weights) -> None:
        self.makers = makers
        self.weights = weights
        # A container is walked each time that it is used, to count its layers as a pass would.
        self.leaves: dict[Instance, nn.Module] = {}
        self.effects: dict[nn.Module, overwrites.Effect] = {}
        self.count = 0
        self.unknown: dict[str, str] = {}

    def module(self, stored: Any, place: str, outer: tuple[Instance, ...]) -> nn.Module:
        self.count += 1
        if self.count > MAX_LAYERS:
            raise _Located(f"there are more than {MAX_LAYERS} layers, which is the limit")
        if not isinstance(stored, Instance):
            raise _Located(f"{place}: expected a layer, found {describe(stored)}")
        if stored in self.leaves:
            return self.leaves[stored]
        if stored in outer:
            raise _Located(f"{place}: a container contains itself")
        if len(outer) > MAX_CONTAINER_NESTING:
            raise _Located(
                f"containers nest more than {MAX_CONTAINER_NESTING} deep, which is the limit"
            )
        counted = self.count
        layer = self._made(stored, place, (*outer, stored))
        if self.count == counted:
            self.leaves[stored] = layer
        return layer

    def _made(self, stored: Instance, place: str, inner: tuple[Instance, ...]) -> nn.Module:
        def build_child(child: Any, within: str) -> nn.Module:
            return self.module(child, place + within, inner)

        fields = Fields(stored.fields, self.weights, build_child, stored.version)
        if stored.class_name not in self.makers:
            self.unknown.setdefault(stored.class_name, place)
            # It may hold more unknown layers.
            for i, child in enumerate(objects.as_list(stored.fields.get("modules")) or []):
                if isinstance(child, Instance):
                    build_child(child, f"[{i}]")
            return nn.Identity()
        try:
            layer = self.makers[stored.class_name](fields)
        except _Located:
            raise
        except (FormatError, ValueError) as error:
            raise _Located(f"{place}, {stored.class_name}: {error}") from None
        if isinstance(layer, formulas.Layer):
            layer.class_name = stored.class_name
        if effect := overwrites.effect_of(stored):
            self.effects[layer] = effect
        return layer
