"""Checking at little cost that a frozen model is still the one that was compiled.

Dynamo checks every setting and weight of every layer at each call. Out of cache those thousands of
guards take a third as long as a small network does. Most only ask what some dict holds, so one
guard takes their place, which looks into a dict only if its version has changed.
"""

import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from torch import Tensor
from torch.nn import Module

from lamina.torch import _private

_ABSENT, _KEYS = object(), object()


def _is_constant(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_constant, value))
    return type(value) in (type(None), bool, int, float, str)


def _entry(owner: Any, key: Any) -> Any:
    table = owner if type(owner) is dict else vars(owner)
    return tuple(table) if key is _KEYS else table.get(key, _ABSENT)


def _is_same(one: Any, other: Any) -> bool:
    return one is other or (_is_constant(one) and _is_constant(other) and repr(one) == repr(other))


class _Snapshot:
    """Some entries of modules and of dicts, and the modules' types."""

    def __init__(self, entries: Iterable[tuple[Any, Any]]) -> None:
        owners, self._entries = {}, defaultdict[int, dict[Any, Any]](dict)
        for owner, key in entries:
            owners[id(owner)], self._entries[id(owner)][key] = owner, _entry(owner, key)
        self._modules = [one for one in owners.values() if isinstance(one, Module)]
        self._dicts = [one for one in owners.values() if type(one) is dict]
        self._types, self._versions = [*map(type, self._modules)], self._versions_now()

    def _versions_now(self) -> list[Any]:
        return [*map(_private.dict_version, (*map(vars, self._modules), *self._dicts))]

    def holds(self) -> bool:
        if (versions := self._versions_now()) != self._versions:
            owners = zip((*self._modules, *self._dicts), self._versions, versions, strict=True)
            if not all(
                _is_same(_entry(owner, key), value)
                for owner, before, now in owners
                if before != now
                for key, value in self._entries[id(owner)].items()
            ):
                return False
            self._versions = versions
        return [*map(type, self._modules)] == self._types


class _Snapshots(weakref.WeakKeyDictionary[Callable[[Any], bool], _Snapshot]):
    """By their guards. The model owns them, or they would keep it alive. Its copies get none."""

    def __reduce__(self) -> Any:
        return tuple, ()

    def __deepcopy__(self, _: Any) -> Any:
        return ()


def _follow(model: Module, path: list[str]) -> tuple[Any, list[tuple[Any, Any]]]:
    """The value there, and the entries that lead to it through modules and their own dicts."""
    value, entries = model, list[tuple[Any, Any]]()
    for key in path:
        if not isinstance(value, Module) and not _is_a_modules_dict(value, entries):
            return _ABSENT, []
        entries.append((value, key))
        value = _entry(value, key)
    return value, entries


def _is_a_modules_dict(value: Any, entries: list[tuple[Any, Any]]) -> bool:
    return type(value) is dict and entries[-1][1] in _private.MODULE_DICTS


def condense(source: Any, weights: Iterable[Tensor]) -> None:
    """source gives a model, to which the graph is already tied."""
    model, frozen = _private.value_of(source), set(map(id, weights))
    if not isinstance(model, Module):
        return
    read = {}  # the entries that decide each guard's answer
    for guard, is_fixed in _private.simple_guards().items():
        value, entries = _follow(model, _private.path_to(guard, source) or [])
        if entries and isinstance(value, Module):
            # Even a key of None has the module's type watched.
            read[guard] = [*entries, (value, _private.attribute_denied_by(guard))]
        elif _is_a_modules_dict(value, entries):
            read[guard] = [*entries, (value, _KEYS)]
        elif id(value) in frozen or (is_fixed and _is_constant(value)):
            read[guard] = entries
    snapshot = _Snapshot(entry for entries in read.values() for entry in entries)
    held = weakref.ref(snapshot)

    def is_unchanged(_: Any) -> bool:
        return (alive := held()) is not None and alive.holds()

    if not isinstance(vars(model).get("_lamina_snapshots"), _Snapshots):
        vars(model)["_lamina_snapshots"] = _Snapshots()
    vars(model)["_lamina_snapshots"][is_unchanged] = snapshot
    _private.replace_guards(set(read), source, is_unchanged)
