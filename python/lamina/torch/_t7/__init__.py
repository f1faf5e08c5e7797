"""Torch7's saved files.

`encodings` reads the numbers and strings of a file, and `objects` the objects that they form.
`plain` turns those into Python's values. `builder` walks a network, and looks each class up in
the tables of `layers` and `other_packages`, whose entries read checked `fields`. They make a stock
module, one of `modules`, a layer with one of the `formulas`, or one of the `graphs`. Last,
`overwrites` gives in-place layers the effect that they had.
"""

import contextlib
import mmap
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from torch import nn

from lamina.torch._t7 import builder, objects, plain
from lamina.torch._t7.encodings import FormatError
from lamina.torch._t7.weights import Weights


def load_t7(
    path: str | os.PathLike[str],
    *,
    key: str | int | Sequence[str | int] | None = None,
    builders: Mapping[str, builder.UserBuilder] | None = None,
) -> nn.Module:
    """The network in a Torch7 `.t7` file: on the CPU, in eval mode and in the stored precision.

    In a checkpoint with several networks, `key` is the Lua key of one, or a path of such keys.
    `builders` maps a class name to a function that makes a module of a stored layer's fields.
    Nothing in the file is run.

    Raises:
        ValueError: The file is damaged, has an unknown layer, or does not hold one network at
            `key`.
        OSError: The file cannot be read.
    """
    keys = key if isinstance(key, list | tuple) else [] if key is None else [key]
    if not all(isinstance(each, str | int) for each in keys):
        raise TypeError(f"key: expected a string, an integer or a sequence of them, got {key!r}")
    builders = {} if builders is None else builders
    if not isinstance(builders, Mapping) or not all(map(callable, builders.values())):
        raise TypeError("builders: expected a mapping from class names to functions")
    with _opened(path) as data:
        network = builder.only_network(builder.at_key(objects.read(data), keys))
        return builder.build(network, len(data), builders).eval()


def read_t7(path: str | os.PathLike[str], *, max_objects: int = 10_000_000) -> Any:
    """Whatever a `.t7` file holds, as numbers, strings, lists, dicts, tensors and T7Objects.

    Nothing in the file is run.

    Raises:
        ValueError: The file is damaged, or has more than `max_objects` values and keys.
        OSError: The file cannot be read.
    """
    if not isinstance(max_objects, int):
        raise TypeError(f"max_objects: expected an integer, got {type(max_objects).__name__}")
    with _opened(path) as data:
        return plain.Converter(Weights(len(data)))(objects.read(data, max_objects))


@contextlib.contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[mmap.mmap]:
    """Most of a file is often stale activations, which a mapping never has to read."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"path: expected the name of a file, got {type(path).__name__}")
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise FormatError("this is not a regular file")
        if status.st_size == 0:
            raise FormatError("the file is empty")
        with open(path, "rb") as file:
            yield mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except FormatError as error:
        raise ValueError(f"path: {os.fsdecode(path)}: {error}") from None
