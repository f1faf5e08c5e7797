"""The public operations on arrays. Names, arguments and defaults are PyTorch's."""

from typing import Any, Protocol, TypeAlias


class SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> Any: ...


ArrayLike: TypeAlias = SupportsDLPack
Result: TypeAlias = Any  # a NumPy array if the inputs are, or else a lamina.Array
Out: TypeAlias = ArrayLike | None
