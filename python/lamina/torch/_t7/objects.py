"""The objects of a .t7 file, as they are stored.

nil is None, and a table is a dict. Objects may form cycles. Arrays are views of the file.
"""

import re
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lamina.torch._t7 import encodings
from lamina.torch._t7.encodings import Encoding, FormatError

# Each node of an nngraph is stored inside its neighbour, several levels down.
MAX_NESTING = 10_000
MAX_OBJECTS = 1_000_000
MAX_RANK = 32

_NIL, _NUMBER, _STRING, _TABLE, _INSTANCE, _BOOLEAN, _UNSHARED_FUNCTION = range(7)
_FUNCTIONS = (7, 8)
_ELEMENTS = dict(Byte="u1", Char="i1", Short="i2", Int="i4", Half="f2", Double="f8")
_ELEMENTS |= dict(Float="f4", Cuda="f4", Cl="f4", ZFloat="c8", ZCuda="c8", ZDouble="c16")
_ARRAY_CLASS = re.compile(rf"torch\.(?:Cuda)?({'|'.join(_ELEMENTS)}|Long)(Tensor|Storage)")
_GENERATOR_BYTES = 5048

# Reads the body of one object. It yields wherever it needs the next object, and is sent that.
_Body = Generator[None, Any, Any]


class Function:
    """Stands for a Lua function. Its bytecode is not kept."""


@dataclass(eq=False)
class Tensor:
    """A view that is known to lie within its storage. An empty one has no storage."""

    dtype: np.dtype
    storage: np.ndarray | None = None
    offset: int = 0
    shape: tuple[int, ...] = (0,)
    strides: tuple[int, ...] = (1,)

    @classmethod
    def of(cls, values: np.ndarray) -> "Tensor":
        packed = np.ascontiguousarray(values)
        strides = tuple(stride // packed.itemsize for stride in packed.strides)
        return cls(packed.dtype.newbyteorder("="), packed.reshape(-1), 0, packed.shape, strides)

    def view(self) -> np.ndarray:
        if self.storage is None:
            return np.empty(0, self.dtype)
        strides = [stride * self.storage.itemsize for stride in self.strides]
        return np.lib.stride_tricks.as_strided(self.storage[self.offset :], self.shape, strides)


@dataclass(eq=False)
class Instance:
    class_name: str
    version: int = 1
    fields: dict[Any, Any] = field(default_factory=dict, repr=False)


@dataclass(eq=False)
class Key:
    """A table as a key, which Python cannot hash, or a boolean, which it takes for a number."""

    value: Any = field(repr=False)


def describe(value: Any) -> str:
    """A few words for a message, however large the value."""
    if isinstance(value, Instance):
        return f"an object of class {value.class_name}"
    if isinstance(value, bool | float):
        return str(value).lower()
    kinds = {str: "a string", dict: "a table", Tensor: "a tensor", Function: "a function"}
    return "nil" if value is None else kinds.get(type(value), "a storage")


def as_list(table: Any) -> list[Any] | None:
    """The entries of a table whose keys are 1, 2, 3 and so on, and else None."""
    if not isinstance(table, dict) or any(i + 1 not in table for i in range(len(table))):
        return None
    return [table[i + 1] for i in range(len(table))]


def read(data: encodings.Data, max_objects: int = MAX_OBJECTS) -> Any:
    """The one object that a file holds."""
    failures = []
    for source in encodings.candidates(data):
        reader = _Reader(source, max_objects)
        try:
            value = reader.read()
            if not source.at_end():
                raise source.error("there is more data after the end of the saved object")
            return value
        except FormatError as error:
            failures.append((reader.arrays, str(error)))
            if not reader.arrays:
                break
    # The encoding that made sense for longest is the file's.
    raise FormatError(max(failures, key=lambda failure: failure[0])[1])


class _Reader:
    def __init__(self, source: Encoding, max_objects: int) -> None:
        self.source = source
        self.max_objects = max_objects
        self.seen: dict[int, Any] = {}
        self.count = 0
        self.arrays = 0  # Only these hold a `long`.

    def read(self) -> Any:
        """Keeps a stack of its own, since objects nest more deeply than Python's calls may."""
        bodies: list[_Body] = []
        while True:
            value = self._begin()
            if isinstance(value, Generator):
                if len(bodies) == MAX_NESTING:
                    raise self.source.error(
                        f"objects nest more than {MAX_NESTING} deep, which is the limit"
                    )
                bodies.append(value)
                value = None
            while bodies:
                try:
                    bodies[-1].send(value)
                    break
                except StopIteration as end:
                    bodies.pop()
                    value = end.value
            else:
                return value

    def _begin(self) -> Any:
        """The next object, or what will read its body."""
        source = self.source
        self._require_room(1)
        self.count += 1

        tag = source.integer()
        if tag == _NIL:
            return None
        if tag == _NUMBER:
            return source.number()
        if tag == _STRING:
            return source.string().decode(errors="surrogateescape")
        if tag == _BOOLEAN:
            return source.integer() == 1
        if tag == _UNSHARED_FUNCTION:
            return self._skip_function(None)
        if tag not in (_TABLE, _INSTANCE, *_FUNCTIONS):
            raise source.error(f"the file is damaged: {tag} is not the tag of an object")

        index = source.integer()
        if index in self.seen:
            return self.seen[index]
        if tag == _TABLE:
            return self._entries(index, source.integer())
        if tag == _INSTANCE:
            return self._torch_object(index)
        return self._skip_function(index)

    def _require_room(self, objects: int) -> None:
        if self.count + objects > self.max_objects:
            raise self.source.error(
                f"there are more than {self.max_objects} objects, which is the limit"
            )

    def _skip_function(self, index: int | None) -> _Body:
        function = Function()
        if index is not None:
            self.seen[index] = function
        self.source.string()
        yield  # Later objects may refer to the upvalues.
        return function

    def _entries(self, index: int, count: int, has_keys: bool = True) -> _Body:
        table: dict[Any, Any] = {}
        self.seen[index] = table
        self.source.require(count, 2 + 2 * has_keys, "table entries")
        self._require_room(count * (1 + has_keys))
        for place in range(count):
            key = (yield) if has_keys else place + 1.0
            value = yield
            table[Key(key) if isinstance(key, bool | dict | np.ndarray) else key] = value
        return table

    def _torch_object(self, index: int) -> Any:
        name, version = self.source.string(), 0
        if numbered := re.fullmatch(rb"V (\d{1,9})", name):
            name, version = self.source.string(), int(numbered[1])
        # The name goes into messages.
        class_name = repr(name[:100])[2:-1]

        if array_class := _ARRAY_CLASS.fullmatch(class_name):
            self.arrays += 1
            element, kind = array_class.groups()
            dtype = self.source.long if element == "Long" else np.dtype(_ELEMENTS[element])
            if kind == "Tensor":
                return self._tensor(index, dtype, has_scalars=element == "Cl")
            self.seen[index] = self._storage(dtype)
            return self.seen[index]

        if class_name in ("tds.Hash", "tds_hash", "tds.Vec", "tds_vec"):
            self.arrays += 1
            return self._entries(index, self._longs(1)[0], class_name.lower().endswith("hash"))
        instance = self.seen[index] = Instance(class_name, version)
        if class_name == "tds.AtomicCounter":
            self.arrays += 1
            instance.fields["value"] = float(self._longs(1)[0])
        elif class_name == "torch.Generator":
            instance.fields["state"] = self.source.array(np.dtype("u1"), _GENERATOR_BYTES)
        elif class_name != "torch.Timer":
            return self._fields(instance)
        return instance

    def _fields(self, instance: Instance) -> _Body:
        name = instance.class_name
        if name == "nn.GPU" or (name == "nn.DataParallelTable" and instance.version >= 2):
            yield  # The devices.
        start = self.source.position
        is_table = self.source.integer() == _TABLE
        self.source.position = start
        fields = (yield) if is_table else None
        if not isinstance(fields, dict):
            raise self.source.error(f"unknown class {name}, with a format of its own")
        instance.fields = fields
        return instance

    def _storage(self, dtype: np.dtype) -> np.ndarray:
        count = self._longs(1)[0]
        if dtype.kind != "c":
            return self.source.array(dtype, count)
        parts = self.source.array(np.dtype(f"f{dtype.itemsize // 2}"), 2 * count)
        return parts.view(dtype.newbyteorder(parts.dtype.byteorder))

    def _tensor(self, index: int, dtype: np.dtype, has_scalars: bool) -> _Body:
        tensor = self.seen[index] = Tensor(dtype)
        rank = self.source.integer()
        empty_rank = -1 if has_scalars else 0
        if not empty_rank <= rank <= MAX_RANK:
            raise self.source.error(f"a tensor has {rank} dimensions; the limit is {MAX_RANK}")
        shape, strides = self._longs(max(rank, 0)), self._longs(max(rank, 0))
        offset = self._longs(1)[0] - 1
        storage = yield

        if storage is not None and not (
            isinstance(storage, np.ndarray) and storage.dtype.newbyteorder("=") == dtype
        ):
            raise self.source.error(f"a tensor of {dtype} has no storage of that type")
        if any(size < 1 for size in shape):
            raise self.source.error(f"a tensor has a size below 1: {shape}")
        if rank == empty_rank:
            return tensor
        reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
        first = offset + sum(reach for reach in reaches if reach < 0)
        last = offset + sum(reach for reach in reaches if reach > 0)
        held = 0 if storage is None else len(storage)
        if first < 0 or last >= held:
            raise self.source.error(
                f"a tensor lies outside its storage: elements {first} to {last} of {held}"
            )
        tensor.storage, tensor.offset, tensor.shape = storage, offset, shape
        tensor.strides = tuple(s if size > 1 else 0 for size, s in zip(shape, strides, strict=True))
        return tensor

    def _longs(self, count: int) -> tuple[int, ...]:
        return tuple(self.source.array(self.source.long, count).tolist())
