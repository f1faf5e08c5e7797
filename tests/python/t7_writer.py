"""Writes .t7 files as Torch7 does, and ones that it never would."""

import struct
from dataclasses import dataclass

import numpy as np

ELEMENTS = dict(u1="Byte", i1="Char", i2="Short", i4="Int", i8="Long")
ELEMENTS |= dict(f2="Half", f4="Float", f8="Double")


class Instance:
    def __init__(self, class_name, version="V 1", before=(), **fields):
        self.class_name, self.version, self.before, self.fields = (
            class_name,
            version,
            before,
            fields,
        )


@dataclass(eq=False)
class Storage:
    values: np.ndarray
    count: int | None = None  # to state instead of the true one


@dataclass(eq=False)
class View:
    storage: Storage | None
    shape: tuple
    strides: tuple
    offset: int = 0


@dataclass(eq=False)
class Function:
    tag: int
    code: bytes
    upvalues: list


@dataclass(eq=False)
class Collection:
    """A tds.Hash, of a dict or of pairs, or a tds.Vec."""

    class_name: str
    entries: dict | list
    count: int | None = None  # to state instead of the true one


def graph(steps):
    """An nn.gModule of (module, sources). Source 0 is the input, and i + 1 is step i's output."""
    data = [{"mapindex": []} for _ in range(len(steps) + 2)]
    for own, (module, sources) in zip(data[1:], [*steps, (None, [len(steps)])], strict=True):
        own["mapindex"] += [data[source] for source in sources]
        own |= {"module": module} if module else {}
    nodes = [Instance("graph.Node", data=each) for each in data]
    return Instance("nn.gModule", forwardnodes=nodes, innode=nodes[0], outnode=nodes[-1])


def sequential(*modules, **fields):
    return Instance("nn.Sequential", modules=list(modules), **fields)


def sizes(*values):
    return Storage(np.array(values, np.int64))


class Writer:
    def __init__(self, text=False, order="<", long="i8", family="", versions=True):
        self.text, self.order, self.long = text, order, long
        self.family, self.versions = family, versions
        self.parts, self.indices, self.kept = [], {}, []

    def numbers(self, values, dtype):
        values = np.asarray(values, self.long if dtype == "i8" else dtype)
        if not self.text:
            self.parts.append(values.astype(values.dtype.newbyteorder(self.order)).tobytes())
        elif values.size and values.itemsize == 1:
            self.parts.append(values.tobytes() + b"\n")
        elif values.size:
            form = {"f2": "%.9g", "f4": "%.9g", "f8": "%.17g"}.get(dtype, "%d")
            self.parts.append(" ".join(form % value for value in values.tolist()).encode() + b"\n")

    def int(self, value):
        self.parts.append(b"%d\n" % value if self.text else struct.pack(f"{self.order}i", value))

    def string(self, value):
        value = value.encode() if isinstance(value, str) else value
        self.int(len(value))
        self.parts.append(value + b"\n" * bool(self.text and value))

    def is_new(self, tag, value):
        self.kept.append(value)
        is_new = id(value) not in self.indices
        self.int(tag)
        self.int(self.indices.setdefault(id(value), len(self.indices) + 1))
        return is_new

    def name(self, class_name, version="V 1"):
        if self.versions:
            self.string(version)
        self.string(class_name)

    def array_class(self, storage, kind):
        element = ELEMENTS[storage.values.dtype.str[1:]] if storage else "Float"
        if element == "Float":
            return f"torch.{self.family or element}{kind}"
        return f"torch.{self.family if self.family == 'Cuda' else ''}{element}{kind}"

    def write(self, value):
        if isinstance(value, np.ndarray):
            strides = tuple(int(np.prod(value.shape[axis + 1 :])) for axis in range(value.ndim))
            value = View(Storage(value.ravel()), value.shape, strides)
        match value:
            case None:
                self.int(0)
            case bool():
                self.int(5), self.int(value)
            case int() | float():
                self.int(1), self.numbers([value], "f8")
            case str() | bytes():
                self.int(2), self.string(value)
            case list() | dict() if self.is_new(3, value):
                pairs = list(value.items() if isinstance(value, dict) else enumerate(value, 1))
                self.int(len(pairs))
                for key, entry in reversed(pairs):
                    self.write(key), self.write(entry)
            case Function(6):
                self.int(6), self.string(value.code), self.write(value.upvalues)
            case Function() if self.is_new(value.tag, value):
                self.string(value.code), self.write(value.upvalues)
            case Storage() if self.is_new(4, value):
                self.name(self.array_class(value, "Storage"))
                self.numbers([len(value.values) if value.count is None else value.count], "i8")
                self.numbers(value.values, value.values.dtype.str[1:])
            case View() if self.is_new(4, value):
                self.name(self.array_class(value.storage, "Tensor"))
                self.int(len(value.shape) or (-1 if self.family == "Cl" else 0))
                for longs in (value.shape, value.strides, [value.offset + 1]):
                    self.numbers(longs, "i8")
                self.write(value.storage)
            case Collection(class_name, entries, count) if self.is_new(4, value):
                self.name(class_name, "V 0")
                self.numbers([count or len(entries)], "i8")
                for entry in entries.items() if isinstance(entries, dict) else entries:
                    for part in entry if isinstance(entry, tuple) else [entry]:
                        self.write(part)
            case Instance() if self.is_new(4, value):
                self.name(value.class_name, value.version)
                for part in (*value.before, value.fields):
                    self.write(part)


def dumps(value, **encoding):
    writer = Writer(**encoding)
    writer.write(value)
    return b"".join(writer.parts)
